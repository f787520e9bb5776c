"""The parser's errors, in words that say what to do."""

import re

import yaml

from studio.util.lazy import lazy_pattern
from studio.util.positions import line_end

_QUOTE = "If this is text, put it in quotes."
_INDENT = "Line it up with the entries beside it."
_ADVICE = {
    "mapping values are not allowed": "A `: ` cannot stand here. Put the text in quotes, or mend the indentation.",
    "could not find expected ':'": "This line has no `: ` after its key. Add one, or indent it to continue a text.",
    "did not find expected key": f"A key was expected here. {_INDENT} Text that starts with a quote must end with it.",
    "did not find expected '-'": f"A list item, starting with `- `, was expected here. {_INDENT}",
    "did not find expected ',' or ']'": f"This `[` is not closed, or a comma is missing. {_QUOTE}",
    "did not find expected ',' or '}'": f"This `{{` is not closed, or a comma is missing. {_QUOTE}",
    "did not find expected node content": "A value is missing here, or a `[` or `{` above is not closed.",
    "found unexpected end of stream": "This quote is never closed. Close it.",
    "found unexpected document indicator": "This quote is not closed before the next `---`. Close it.",
    "found unknown escape": "In double quotes, `\\` starts an escape. Write `\\\\`, or use single quotes.",
    "found character that cannot start": f"A value cannot start with this character. {_QUOTE}",
    "block sequence entries are not allowed": f"A list must start on a line of its own. {_QUOTE}",
    "did not find expected alphabetic": f"`*` and `&` start an alias and an anchor. {_QUOTE}",
    "did not find expected comment or line break": "The text of a `|` or `>` block must start on the next line.",
}
# These are noticed long after the place that is wrong.
_BLAME_THE_START = ("could not find expected ':'", "did not find expected ','", "found unexpected")
_PASTED = {
    r"^```": "This is a Markdown code fence, not YAML. Remove it, and the one that closes it.",
    r"^ *(?:-|(?:- +)?[\w-]+:)?\xa0": "This line has a no-break space, as pasted text can. Type an ordinary one.",
}
_CONFLICT = lazy_pattern(r"^<{7} ", re.MULTILINE)


def explain(error: yaml.YAMLError, text: str, data: bytes) -> tuple[int, str]:
    """Give the offset at which to show a parser's error, and the message. `data` is the text as it was parsed."""
    if conflict := _CONFLICT.search(text):
        return conflict.start(), "The file holds a merge conflict. Keep one side and remove the markers."
    if isinstance(error, yaml.reader.ReaderError):
        offset = len(data[: error.position].decode(errors="ignore"))
        character = text[offset : offset + 1] or " "
        return offset, f"YAML does not allow the character U+{ord(character):04X}. Delete it."
    assert isinstance(error, yaml.MarkedYAMLError)
    problem = error.problem or "it cannot be read"
    mark = error.context_mark if problem.startswith(_BLAME_THE_START) else error.problem_mark
    offset = min(mark.index if mark else 0, len(text.rstrip()))
    # Such a line is noticed on the spot, or on the next that is not blank.
    lines_above = text[: max(text.rfind("\n", 0, offset), 0)]
    previous_line = lines_above.rstrip(" \n").rfind("\n") + 1
    for pattern, message in _PASTED.items():
        if found := re.compile(pattern, re.MULTILINE).search(text, previous_line, line_end(text, offset)):
            return found.start(), message
    if "tab character" in problem or text[offset : offset + 1] == "\t":
        return offset, "YAML cannot be indented with tabs. Use spaces."
    advice = next((advice for start, advice in _ADVICE.items() if problem.startswith(start)), None)
    return offset, advice or f"This is not valid YAML: {problem}. {_QUOTE}"
