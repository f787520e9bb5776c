"""Carries an edit of a text that a model was sent back into the files that the text came from."""

import ast
import inspect
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby

from msgspec import Struct

from studio.analysis.edits.changes import Change, TextEdit, edited
from studio.analysis.edits.passages import Origin, Passage, listed_rules
from studio.analysis.edits.values import edits_between, remove_value, set_value
from studio.errors import StudioError
from studio.project.loading.sources import YamlSource, front_matter
from studio.project.snapshot import ProjectSnapshot
from studio.util.diffs import diff_blocks
from studio.util.positions import line_and_column, line_starts

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Rewrite(Struct, frozen=True):
    """New text for one origin, as a model would be sent it."""

    origin: Origin
    text: str


class Division(Struct):
    """An edited text, divided among its passages."""

    rewrites: list[Rewrite]
    refusals: list[str]  # why the other changes cannot go into a file
    text: str  # the original, with only the rewrites made


def divide(passages: Sequence[Passage], text: str) -> Division:
    """Find what became of each passage in an edited text."""
    original = "".join(passage.text for passage in passages)
    try:
        new_texts = _new_texts(passages, original, text)
    except StudioError as error:
        return Division([], [str(error)], original)
    division = Division([], [], "")
    for passage, new_text in zip(passages, new_texts, strict=True):
        origin = passage.origin
        if new_text == passage.text:
            pass
        elif origin is None:
            division.refusals.append(passage.refusal)
            new_text = passage.text
        elif origin.form == "line" and "\n" in new_text.strip():
            division.refusals.append("A description is sent as one line, and Studio writes the list around it.")
            new_text = passage.text
        else:
            if not passage.text[:1].isspace():
                new_text = new_text.lstrip()  # a stray space would turn a YAML block into one quoted line
            division.rewrites.append(Rewrite(origin, new_text))
            new_text = _as_sent(origin, new_text)
            if not passage.text and len(passages) > 1:
                new_text += "\n\n"
        division.text += new_text
    return division


def _as_sent(origin: Origin, text: str) -> str:
    """Give the form that a rewrite takes on its way back from the file to a model."""
    if origin.form == "line":
        return " ".join(text.split())
    if origin.form == "docstring":
        return inspect.cleandoc(text.strip())
    if origin.form == "rules":
        return listed_rules(_rules(text, ()))
    return text.strip("\n").rstrip()


def _new_texts(passages: Sequence[Passage], original: str, text: str) -> list[str]:
    """Find the anchors in the edited text. What lies between two of them is the passage that lay there before."""
    moved = _OffsetMap(original, text)
    texts: list[str] = []
    old_position = 0
    position = 0
    is_open = False  # the last of `texts` ends where the next anchor starts
    for is_anchor, group in groupby(passages, key=lambda passage: passage.is_anchor):
        run = list(group)
        old_text = "".join(passage.text for passage in run)
        if is_anchor:
            expected = moved.offset(old_position + len(old_text)) - len(old_text)
            start = _nearest(text, old_text, position, expected)
            if old_text.isspace() and start != expected:  # any other line break would do as well
                raise StudioError("Two files' texts meet where you edited, and cannot be told apart. Edit the files.")
            is_last = old_position + len(old_text) == len(original)
            if start is None or (start and not texts) or (is_last and start + len(old_text) < len(text)):
                refusal = next((passage.refusal for passage in run if passage.changed_path), run[0].refusal)
                raise StudioError(f"{refusal} Take that change back to apply any other of this text.")
            if is_open:
                texts[-1] = text[position:start]
            texts += [passage.text for passage in run]
            position = start + len(old_text)
        else:
            texts.append(text[position:])
        is_open = not is_anchor
        old_position += len(old_text)
    return texts


class _OffsetMap:
    """Tells roughly where an offset of a text lies in its edited form, by the lines that both have."""

    def __init__(self, old: str, new: str) -> None:
        old_lines = old.splitlines(keepends=True)
        new_lines = new.splitlines(keepends=True)
        self._blocks = diff_blocks(old_lines, new_lines)
        self._old_starts = [0, *accumulate(map(len, old_lines))]
        self._new_starts = [0, *accumulate(map(len, new_lines))]

    def offset(self, old_offset: int) -> int:
        """Give the offset in the same column of the corresponding line. Inserted lines lie before it."""
        line = bisect_right(self._old_starts, old_offset) - 1
        for block in self._blocks:
            from_end = block.old_start + len(block.old) - line
            if from_end > 0:
                index = 0 if line == block.old_start else max(len(block.new) - from_end, 0)
                return self._new_starts[block.new_start + index] + old_offset - self._old_starts[line]
        return self._new_starts[-1]


def _nearest(text: str, wanted: str, earliest: int, near: int) -> int | None:
    near = max(near, earliest)
    found = (text.rfind(wanted, earliest, near + len(wanted)), text.find(wanted, near))
    return min((start for start in found if start >= 0), key=lambda start: abs(start - near), default=None)


def change_for(project: ProjectSnapshot, rewrites: Sequence[Rewrite]) -> Change:
    """Make one change of all the rewrites. Raises StudioError if a file cannot take one."""
    by_place: dict[tuple[str, tuple[str, ...]], Rewrite] = {}
    for rewrite in rewrites:
        origin = rewrite.origin
        if by_place.setdefault((origin.path, origin.keys), rewrite).text.split() != rewrite.text.split():
            raise StudioError(f"One text of {origin.path} is sent twice, and was edited in two ways. Make them agree.")
    texts: dict[str, str] = {}
    for rewrite in by_place.values():
        path = rewrite.origin.path
        texts[path] = _rewritten(project, texts.get(path, project.sources[path].text), rewrite)
    edits: list[TextEdit] = []
    for path, text in texts.items():
        edits += edits_between(path, project.sources[path].text, text)
    return Change("Apply the playground's edits", tuple(edits))


def line_of(project: ProjectSnapshot, origin: Origin) -> int:
    """Find the line at which an origin's text starts."""
    source = project.sources[origin.path]
    if origin.form == "docstring":
        flows = (flow for product in project.products for flow in product.flows)
        return next((flow.line for flow in flows if (flow.path, (flow.name,)) == (origin.path, origin.keys)), 1)
    node = source.document.find(origin.keys) if origin.keys and isinstance(source, YamlSource) else None
    line, _ = line_and_column(source.text, node.start if node else 0)
    return line


def _rewritten(project: ProjectSnapshot, file_text: str, rewrite: Rewrite) -> str:
    origin = rewrite.origin
    if origin.form == "file":
        return _in_place_of(file_text, rewrite.text)
    if origin.form == "body":
        _, closing = front_matter(file_text)
        start = closing.end() if closing else 0
        return file_text[:start] + _in_place_of(file_text[start:], rewrite.text)
    if origin.form == "docstring":
        return _with_docstring(origin, file_text, rewrite.text)
    old = _written_value(project, origin)
    value: object
    if origin.form == "rules":
        value = _written_rules(old, rewrite.text)
    elif origin.form == "line":
        value = _with_line_breaks_of(str(old), rewrite.text)
    else:
        value = _in_place_of(str(old), rewrite.text)
    if not value:
        return edited(file_text, remove_value(file_text, origin.keys, origin.path))
    return edited(file_text, set_value(file_text, origin.keys, value, origin.path))


def _written_value(project: ProjectSnapshot, origin: Origin) -> str | list[str]:
    source = project.sources[origin.path]
    values = source.values if isinstance(source, YamlSource) else {}
    for key in origin.keys[:-1]:
        values = values[key]
    return values.get(origin.keys[-1]) or ""


def _in_place_of(old: str, new: str) -> str:
    """Give the new text the blank space that stands around the old one, which a model is not sent."""
    if not old.strip():
        return new.strip()
    return old[: len(old) - len(old.lstrip("\n"))] + new.strip("\n").rstrip() + old[len(old.rstrip()) :]


def _with_line_breaks_of(old: str, new: str) -> str:
    """Write the new words, with the old spacing around those that have stayed."""
    gaps = [gap or " " for gap in re.split(r"\S+", old.strip())[1:]]  # the one after each word
    text = ""
    for block in diff_blocks(old.split(), new.split()):
        old_gaps = gaps[block.old_start : block.old_start + len(block.old)]
        if not block.changed:
            text += "".join(word + gap for word, gap in zip(block.new, old_gaps, strict=True))
        elif block.new:
            text += " ".join(block.new) + (old_gaps[-1] if old_gaps else " ")
    return _in_place_of(old, text)


def _written_rules(old: str | list[str], text: str) -> str | list[str]:
    """Give the value of `constraints` for an edited list. One that was written as text stays text."""
    if isinstance(old, list):
        by_text = {rule.strip(): rule for rule in old}
        return [by_text.get(rule, rule) for rule in _rules(text, list(by_text))]
    text = text.strip()
    if "\n" in text and "\n" not in old.strip():
        return _rules(text, ())
    return _in_place_of(old, text if "\n" in text else text.removeprefix("- "))


def _rules(text: str, known: Sequence[str]) -> list[str]:
    """Read the rules back from their list. Each dash starts one, except inside a known rule of several lines."""
    rules = []
    rest = text.strip()
    while rest:
        rule = next((rule for rule in known if "\n" in rule and f"{rest}\n".startswith(f"{rule}\n")), None)
        rule = rule or rest.partition("\n- ")[0]
        rest = rest[len(rule) :].lstrip()
        rule = rule.strip()
        rules.append(rule if "\n" in rule else rule.removeprefix("- "))
    return rules


def _with_docstring(origin: Origin, source: str, text: str) -> str:
    """Put a docstring into a flow, and check that Python reads it back as the same text."""
    wanted = inspect.cleandoc(text.strip())
    starts = line_starts(source)

    def offset(line: int, utf8_column: int) -> int:
        start = starts[line - 1]
        return start + len(source[start : start + utf8_column].encode()[:utf8_column].decode())

    try:
        function = _flow_in(source, origin)
        first = function.body[0]
        start = offset(first.lineno, first.col_offset)
        indent = source[starts[first.lineno - 1] : start]
        literal = _docstring_literal(wanted, indent if indent.isspace() else "    ")
        if ast.get_docstring(function) is None:
            new_source = f"{source[:start]}{literal}\n{indent}{source[start:]}"
        else:
            new_source = source[:start] + literal + source[offset(first.end_lineno or 0, first.end_col_offset or 0) :]
        if ast.get_docstring(_flow_in(new_source, origin)) == wanted:
            return new_source
    except (SyntaxError, ValueError) as error:
        raise StudioError(f"That text cannot be put into {origin.path} as a docstring. Edit it there.") from error
    raise StudioError(f"A docstring in {origin.path} would not read as that text. Edit it there.")


def _flow_in(source: str, origin: Origin) -> ast.FunctionDef | ast.AsyncFunctionDef:
    (name,) = origin.keys
    *_, function = (node for node in ast.parse(source).body if isinstance(node, _Function) and node.name == name)
    return function


def _docstring_literal(text: str, indent: str) -> str:
    escaped = re.sub(r'"(?=""|\Z)', r'\\"', text.replace("\\", "\\\\"))
    first, *others = escaped.split("\n")
    if not others:
        return f'"""{first}"""'
    lines = [first, *(indent + line if line else "" for line in others), indent]
    return '"""' + "\n".join(lines) + '"""'
