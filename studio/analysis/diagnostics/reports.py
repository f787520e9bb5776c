"""Problems as text for people, and in the formats that CI reads."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import combining, east_asian_width

from studio.project.loading.sources import ConfigSource
from studio.project.problems import CODES, Problem
from studio.project.snapshot import Project
from studio.util.positions import line_end, line_starts

_WIDTH = 120  # of an excerpt
_SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
# A file's text must not move the terminal's cursor, or start a line of its own in a CI log.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NEAR_A_KEY = re.compile("(?i)key|token|secret|password|bearer")


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def as_text(project: Project, problems: Sequence[Problem]) -> str:
    keys = (one for one in problems if one.code in ("key-in-file", "possible-key"))
    hidden = {(one.path, line) for one in keys for line in _lines_of(one)}
    return "".join(
        f"{printable(str(problem))}\n{'' if (problem.path, problem.line) in hidden else _excerpt(project, problem)}"
        for problem in problems
    )


def _lines_of(problem: Problem) -> range:
    return range(problem.line, problem.end_line + 1)


def _excerpt(project: Project, problem: Problem) -> str:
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
    start = max(start, first - _WIDTH // 2) if end - start > _WIDTH else start
    line = printable(source.text[start : min(end, start + _WIDTH)])
    marks = " " * _cells(line[: first - start]) + "^" * max(1, _cells(line[first - start : last - start]))
    return f"{problem.line:5} | {line}\n      | {marks}\n"


def _cells(text: str) -> int:
    return sum(0 if combining(sign) else 2 if east_asian_width(sign) in "WF" else 1 for sign in text)


def as_json(project: Project, problems: Sequence[Problem]) -> str:
    fields = [name for name in Problem.__struct_fields__ if name != "subject"]
    listed = [{name: getattr(problem, name) for name in fields} for problem in problems]
    return json.dumps({"problems": listed}, ensure_ascii=False) + "\n"


def as_sarif(project: Project, problems: Sequence[Problem]) -> str:
    from importlib.metadata import version
    from urllib.parse import quote

    codes = sorted({problem.code for problem in problems})
    rules = [
        {
            "id": code,
            "shortDescription": {"text": CODES[code][1]},
            "defaultConfiguration": {"level": _SARIF_LEVELS[CODES[code][0]]},
        }
        for code in codes
    ]
    results = []
    for problem in problems:
        path = Path(_from_here(project, problem.path))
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


def as_github(project: Project, problems: Sequence[Problem]) -> str:
    lines = []
    for problem in problems:
        place = {"file": _from_here(project, problem.path), "line": problem.line, "endLine": problem.end_line}
        if problem.line == problem.end_line:  # GitHub takes columns on one line only
            place |= {"col": problem.column, "endColumn": problem.end_column}
        properties = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in place.items())
        lines.append(f"::{_GITHUB_LEVELS[problem.severity]} {properties},title={problem.code}::")
        lines.append(f"{_escaped(problem.message)}\n")
    return "".join(lines)


def _escaped(text: str, further: str = "") -> str:
    return text.translate({ord(sign): f"%{ord(sign):02X}" for sign in f"%\r\n{further}"})


def _from_here(project: Project, path: str) -> str:
    """CI runs in the repository's root and looks for files from there, where the project may be a subfolder."""
    full, here = project.root / path, Path.cwd().resolve()
    return (
        full.relative_to(here).as_posix() if project.root.is_relative_to(here) and full.is_relative_to(here) else path
    )


FORMATS = {"text": as_text, "json": as_json, "sarif": as_sarif, "github": as_github}
