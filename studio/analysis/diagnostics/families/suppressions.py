"""Silences warnings and infos by code: on one line by a comment, or for the project in studio.yaml."""

import io
import logging
import re
import tokenize
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from studio.analysis.diagnostics.locations import name_problem
from studio.analysis.diagnostics.quick_fixes import remove_entry, use_suggestion
from studio.analysis.diagnostics.registry import file_check, fix, yaml_fix
from studio.project.loading.sources import ConfigSource, MarkdownSource, ScriptSource, Source, YamlSource
from studio.project.problems import CODES, Problem, UnknownName, define_code
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, follow
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_and_column, line_end, line_starts

logger = logging.getLogger(__name__)

UNKNOWN_CODE = define_code(
    "unknown-code", "warning", "A comment or `ignore_problems` names a code that does not exist."
)
CANNOT_SILENCE = define_code("cannot-silence", "warning", "A comment or `ignore_problems` names the code of an error.")

fix(UNKNOWN_CODE)(use_suggestion)
yaml_fix(UNKNOWN_CODE, CANNOT_SILENCE)(remove_entry)

_RETIRED_CODES = ("reference-front-matter",)  # projects may still silence these
_MARKER = "studio:"
_CODE = lazy_pattern(r"\w+(?:-\w+)*")
_COMMENT = lazy_pattern(rf"(?P<opener>#|<!--)[ \t]*studio:[ \t]*ignore\b:?(?P<codes>(?:[ \t,]+{_CODE.pattern})*)")
_NO_CONTENT = lazy_pattern(r"\s*(#|<!--|@|---|$)")
_YAML_SOURCES = (YamlSource, ScriptSource)


@file_check
def check_suppressed_codes(source: Source) -> Iterator[Problem]:
    """Report a suppression of a code that does not exist, or of an error."""
    codes = _ignored_everywhere(source)
    for comment in _comments(source):
        found = _CODE.finditer(source.text, *comment.span("codes"))
        codes += [SpannedStr(code[0], *code.span()) for code in found] or [SpannedStr("", *comment.span())]
    for code in codes:
        if code.text in _RETIRED_CODES:
            continue
        if code.text not in CODES:
            unknown = UnknownName.among(code.text, CODES)
            message = f"There is no Problem code `{code.text[:80]}`." if code.text else "This silences nothing."
            message += unknown.hint or " Write the code that the Problem shows; put a reason after ` -- `."
            yield name_problem(source, code, UNKNOWN_CODE, message).with_data(unknown)
        elif CODES[code.text].severity == "error":
            message = f"`{code.text}` is an error, and errors cannot be silenced. Mend its cause."
            yield name_problem(source, code, CANNOT_SILENCE, message)


def without_suppressed(project: ProjectSnapshot, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Leave out the warnings and infos that a comment or `ignore_problems` silences."""
    everywhere: set[str] = set()
    for config in project.config_sources:
        everywhere.update(code.text for code in _ignored_everywhere(config))
    by_path: dict[str, dict[int, set[str]]] = {}
    for problem in problems:
        if problem.severity != "error":
            if problem.path not in by_path:
                source = project.sources.get(problem.path)
                by_path[problem.path] = _suppressed_by_line(source) if source else {}
            if problem.code in everywhere or problem.code in by_path[problem.path].get(problem.line, ()):
                continue
        yield problem


def _ignored_everywhere(source: Source) -> list[SpannedStr]:
    if not isinstance(source, ConfigSource):
        return []
    items = map(follow, source.document.items(["ignore_problems"]))
    scalars = (item for item in items if isinstance(item, Scalar) and not item.unset)
    return [SpannedStr(item.value, item.start, item.end) for item in scalars]


def _suppressed_by_line(source: Source) -> dict[int, set[str]]:
    """Map line numbers to the codes that comments silence there.

    A comment covers its own line or, standing alone, the next line of content. A text of many lines counts as one, so
    this comment covers lines 2 to 4:

        1  description: Front desk
        2  # studio: ignore prompt-names-muted
        3  system_prompt: |
        4    Ask `billing`.
    """
    comments = _comments(source)
    if not comments:
        return {}

    def line_at(offset: int) -> int:
        line, _ = line_and_column(source.text, offset)
        return line

    lines = source.text.split("\n")
    last_line_of_value = {line_at(scalar.start): line_at(scalar.end - 1) for scalar in _scalars(source)}
    content_lines = [number for number, line in enumerate(lines, 1) if not _NO_CONTENT.match(line)] or [len(lines)]
    suppressed: dict[int, set[str]] = {}
    for comment in comments:
        own = line_at(comment.start())
        first = content_lines[min(bisect_left(content_lines, own), len(content_lines) - 1)]
        covered = [own, *range(first, last_line_of_value.get(first, first) + 1)]
        # A Problem with the whole file stands on line 1, where the file may need something else.
        if own <= content_lines[0] or isinstance(source, MarkdownSource):
            covered.append(1)
        for number in covered:
            suppressed.setdefault(number, set()).update(_CODE.findall(comment["codes"]))
    return suppressed


def _comments(source: Source) -> list[re.Match[str]]:
    """Find the `studio: ignore` comments, without look-alikes inside a prompt or a Python string."""
    text = source.text
    if _MARKER not in text or not (isinstance(source, _YAML_SOURCES) or source.path.endswith(".py")):
        return []
    candidates = list(_COMMENT.finditer(text))
    if not candidates:
        return []
    strings = sorted(_string_spans(source))
    markdown_start = source.front_matter_end if isinstance(source, MarkdownSource) else len(text)

    def is_comment(match: re.Match[str]) -> bool:
        opener = "#" if match.start() < markdown_start else "<!--"
        if match["opener"] != opener:
            return False
        strings_before = bisect_right(strings, (match.start(), len(text)))
        if strings_before == 0:
            return True
        _, string_end = strings[strings_before - 1]
        return string_end <= match.start()

    return list(filter(is_comment, candidates))


def _string_spans(source: Source) -> Iterator[tuple[int, int]]:
    """Give the start and end of each YAML value or Python string that could hold a look-alike."""
    text = source.text
    if isinstance(source, _YAML_SOURCES):
        for scalar in _scalars(source):
            is_block = scalar.style in ("|", ">")  # its header may hold a comment
            start = line_end(text, scalar.start) if is_block else scalar.start
            yield start, scalar.end
        return
    starts = line_starts(text)
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type != tokenize.COMMENT and _MARKER in token.string:
                start_line, start_column = token.start
                end_line, end_column = token.end
                yield starts[start_line - 1] + start_column, starts[end_line - 1] + end_column
    except (tokenize.TokenError, SyntaxError):
        logger.debug("%s cannot be tokenized to its end", source.path)


def _scalars(source: Source) -> Iterator[Scalar]:
    if not isinstance(source, _YAML_SOURCES):
        return
    stack: list[Node | None] = [source.document.root]
    while stack:
        node = stack.pop()
        if isinstance(node, Mapping | Sequence):
            stack += reversed(node.items)
        elif isinstance(node, Scalar) and node.start < node.end:
            yield node
