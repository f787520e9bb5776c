"""What the Python files of one `Flows/` folder import from each other."""

import ast
import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from studio.errors import StudioError
from studio.project.python.flow_files import parse_python, syntax_problem
from studio.project.python.imports import NOT_PYTHON
from studio.project.snapshot import Project


def parsed(path: str, text: str) -> ast.Module:
    try:
        return parse_python(path, text)
    except NOT_PYTHON as error:
        problem = syntax_problem(path, text, error)
        raise StudioError(f"Nothing was changed. Mend line {problem.line} of {path} first: {problem.message}") from None


def python_beside(project: Project, path: str, word: str) -> Iterator[tuple[str, str, ast.Module]]:
    """The path, text and tree of each other file in and below its folder that holds the word and names this file."""
    for file in sorted((project.root / posixpath.dirname(path)).rglob("*.py")):
        other = file.relative_to(project.root).as_posix()
        if other != path and file.is_file():
            text = project.sources[other].text if other in project.sources else file.read_text("utf-8-sig", "replace")
            if word in text and PurePosixPath(path).stem in text:
                yield other, text, parsed(other, text)


def taken_from(module: ast.Module, path: str) -> Iterator[tuple[ast.alias, bool]]:
    """Each import of that file, and whether it takes a name from inside it."""
    stem = PurePosixPath(path).stem
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and node.module == stem:
            yield from ((alias, True) for alias in node.names)
        elif isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.module):
            yield from ((alias, False) for alias in node.names if alias.name == stem)
