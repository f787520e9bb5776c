"""Silences warnings and infos by code: on one line by a comment, or for the project in studio.yaml."""

import io
import re
import tokenize
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product

from studio.project.loading.sources import ConfigSource, MarkdownSource, ScriptSource, Source, YamlSource
from studio.project.problems import CODES, Problem, problem_at
from studio.project.snapshot import Project
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, follow
from studio.util.positions import line_and_column, line_end, line_starts
from studio.util.spelling import did_you_mean

_MARK = "studio:"
_CODE = re.compile(r"\w+(?:-\w+)*")
_COMMENT = re.compile(rf"(#|<!--)[ \t]*studio:[ \t]*ignore\b:?((?:[ \t,]+{_CODE.pattern})*)")
_NO_CONTENT = re.compile(r"\s*(#|<!--|@|---|$)")
_KEY = "ignore_problems"
_YAML = (YamlSource, ScriptSource)


def check_codes(source: Source) -> Iterator[Problem]:
    spans = [(item.start, item.end, item.value) for item in _listed(source)]
    for comment in _comments(source):
        codes = [(*found.span(), found[0]) for found in _CODE.finditer(source.text, *comment.span(2))]
        spans += codes or [(*comment.span(), "")]
    for start, end, name in spans:
        if name not in CODES:
            advice = did_you_mean(name, CODES) or " Write the code that the Problem shows; put a reason after ` -- `."
            message = f"There is no Problem code `{name[:80]}`." if name else "This silences nothing."
            yield problem_at(source.path, source.text, start, end, "unknown-code", message + advice)
        elif CODES[name][0] == "error":
            message = f"`{name}` is an error, and errors cannot be silenced. Mend its cause."
            yield problem_at(source.path, source.text, start, end, "cannot-silence", message)


def unsilenced(project: Project, problems: Iterable[Problem]) -> Iterator[Problem]:
    everywhere = {item.value for source in project.config_sources for item in _listed(source)}
    lines: dict[str, set[tuple[int, str]]] = {}
    for problem in problems:
        if problem.severity != "error":
            if problem.path not in lines:
                source = project.sources.get(problem.path)
                lines[problem.path] = set(_silenced_lines(source)) if source else set()
            if problem.code in everywhere or (problem.line, problem.code) in lines[problem.path]:
                continue
        yield problem


def _listed(source: Source) -> list[Scalar]:
    items = map(follow, source.document.items([_KEY])) if isinstance(source, ConfigSource) else ()
    return [item for item in items if isinstance(item, Scalar) and not item.unset]


def _silenced_lines(source: Source) -> Iterator[tuple[int, str]]:
    """A comment covers its line or, standing alone, the next line of content. A text of many lines counts as one."""
    if not (comments := _comments(source)):
        return
    text, lines = source.text, source.text.split("\n")
    ends = {line_and_column(text, one.start)[0]: line_and_column(text, one.end - 1)[0] for one in _scalars(source)}
    content = [number for number, line in enumerate(lines, 1) if not _NO_CONTENT.match(line)] or [len(lines)]
    for comment in comments:
        own = line_and_column(text, comment.start())[0]
        first = content[min(bisect_left(content, own), len(content) - 1)]
        covered = [own, *range(first, ends.get(first, first) + 1)]
        # A Problem with the whole file stands on line 1, where the file may need something else.
        if own <= content[0] or isinstance(source, MarkdownSource):
            covered.append(1)
        yield from product(covered, _CODE.findall(comment[2]))


def _comments(source: Source) -> list[re.Match[str]]:
    """Without look-alikes inside a prompt or a Python string."""
    text = source.text
    found = list(_COMMENT.finditer(text)) if _MARK in text else []
    if not found or not (isinstance(source, _YAML) or source.path.endswith(".py")):
        return []
    spans = sorted(_text_spans(source))
    body = source.front_matter_end if isinstance(source, MarkdownSource) else len(text)

    def is_comment(match: re.Match[str]) -> bool:
        at = bisect_right(spans, (match.start(), len(text)))
        return (match[1] == "#") == (match.start() < body) and not (at and match.start() < spans[at - 1][1])

    return list(filter(is_comment, found))


def _text_spans(source: Source) -> Iterator[tuple[int, int]]:
    text = source.text
    for scalar in _scalars(source):
        is_block = scalar.style in ("|", ">")  # its header may hold a comment
        yield (line_end(text, scalar.start) if is_block else scalar.start), scalar.end
    if not isinstance(source, _YAML):
        starts = line_starts(text)
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(text).readline):
                if token.type != tokenize.COMMENT and _MARK in token.string:
                    yield starts[token.start[0] - 1] + token.start[1], starts[token.end[0] - 1] + token.end[1]


def _scalars(source: Source) -> Iterator[Scalar]:
    waiting: list[Node | None] = [source.document.root] if isinstance(source, _YAML) else []
    while waiting:
        if isinstance(node := waiting.pop(), Mapping | Sequence):
            waiting += reversed(node.items)
        elif isinstance(node, Scalar) and node.start < node.end:
            yield node
