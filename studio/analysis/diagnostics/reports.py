"""Problems as text for people, and in the formats that CI reads."""

import json
from collections.abc import Sequence
from pathlib import Path
from unicodedata import combining, east_asian_width

from studio.analysis.diagnostics.families.hardcoded_secrets import KEY_IN_FILE, POSSIBLE_KEY
from studio.project.loading.sources import ConfigSource
from studio.project.problems import CODES, Problem
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_end, line_starts

_JSON_FIELDS = ("path", "line", "column", "end_line", "end_column", "severity", "code", "message")
_WIDTH = 120  # of an excerpt
_SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
# A file's text must not move the terminal's cursor, or start a line of its own in a CI log.
_CONTROLS = lazy_pattern("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NEAR_A_KEY = lazy_pattern("(?i)key|token|secret|password|bearer")


def printable(text: str) -> str:
    """Replace control characters and line breaks with spaces."""
    return _CONTROLS.sub(" ", text)


def as_text(project: ProjectSnapshot, problems: Sequence[Problem]) -> str:
    """List the Problems, each with the line that it marks, unless that line holds a key."""
    hidden_lines: set[tuple[str, int]] = set()
    for problem in problems:
        if problem.code in (KEY_IN_FILE, POSSIBLE_KEY):
            hidden_lines.update((problem.path, line) for line in range(problem.line, problem.end_line + 1))
    parts = []
    for problem in problems:
        parts.append(f"{printable(str(problem))}\n")
        if (problem.path, problem.line) not in hidden_lines:
            parts.append(_excerpt(project, problem))
    return "".join(parts)


def _excerpt(project: ProjectSnapshot, problem: Problem) -> str:
    """Quote the Problem's first line, with `^` under what it marks."""
    source = project.sources.get(problem.path)
    if not source or not source.text or (problem.end_line, problem.end_column) == (1, 1):
        return ""
    start = line_starts(source.text)[problem.line - 1]
    end = line_end(source.text, start)
    # A key in the wrong field, or in a file that does not parse, is not known for what it is.
    if isinstance(source, ConfigSource) and _NEAR_A_KEY.search(source.text, start, end):
        return ""
    first = start + problem.column - 1
    last = start + problem.end_column - 1 if problem.end_line == problem.line else end
    if end - start > _WIDTH:
        start = max(start, first - _WIDTH // 2)
    line = printable(source.text[start : min(end, start + _WIDTH)])
    indent = _cells(line[: first - start])
    width = max(1, _cells(line[first - start : last - start]))
    marks = " " * indent + "^" * width
    return f"{problem.line:5} | {line}\n      | {marks}\n"


def _cells(text: str) -> int:
    """Count the terminal cells that the text fills."""
    widths = (east_asian_width(character) for character in text if not combining(character))
    return sum(2 if width in ("W", "F") else 1 for width in widths)


def as_json(project: ProjectSnapshot, problems: Sequence[Problem]) -> str:
    listed = [{name: getattr(problem, name) for name in _JSON_FIELDS} for problem in problems]
    return json.dumps({"problems": listed}, ensure_ascii=False) + "\n"


def as_sarif(project: ProjectSnapshot, problems: Sequence[Problem]) -> str:
    from importlib.metadata import version
    from urllib.parse import quote

    codes = sorted({problem.code for problem in problems})
    rules = [
        {
            "id": code,
            "shortDescription": {"text": CODES[code].explanation},
            "defaultConfiguration": {"level": _SARIF_LEVELS[CODES[code].severity]},
        }
        for code in codes
    ]
    results = []
    for problem in problems:
        path = Path(_path_for_ci(project, problem.path))
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
        region = {"startLine": problem.line, "startColumn": problem.column}
        region |= {"endLine": problem.end_line, "endColumn": problem.end_column}
        results.append(
            {
                "ruleId": problem.code,
                "ruleIndex": codes.index(problem.code),
                "level": _SARIF_LEVELS[problem.severity],
                "message": {"text": problem.message},
                "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
            }
        )
    driver = {"name": "Subagent Studio", "version": version("subagent-studio"), "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, ensure_ascii=False) + "\n"


def as_github(project: ProjectSnapshot, problems: Sequence[Problem]) -> str:
    lines = []
    for problem in problems:
        place = {"file": _path_for_ci(project, problem.path), "line": problem.line, "endLine": problem.end_line}
        if problem.line == problem.end_line:  # GitHub takes columns on one line only
            place |= {"col": problem.column, "endColumn": problem.end_column}
        properties = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in place.items())
        lines.append(f"::{_GITHUB_LEVELS[problem.severity]} {properties},title={problem.code}::")
        lines.append(f"{_escaped(problem.message)}\n")
    return "".join(lines)


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in f"%\r\n{also}"})


def _path_for_ci(project: ProjectSnapshot, path: str) -> str:
    """Give the path from the working folder, if that holds the project. CI looks for files from there."""
    full = project.root / path
    here = Path.cwd().resolve()
    if project.root.is_relative_to(here) and full.is_relative_to(here):
        return full.relative_to(here).as_posix()
    return path


FORMATS = {"text": as_text, "json": as_json, "sarif": as_sarif, "github": as_github}
