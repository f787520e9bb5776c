"""Which Python files import a given one, for renaming and deleting it."""

import ast
import os
import posixpath
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import PurePosixPath
from typing import NamedTuple

from studio.errors import StudioError
from studio.project.python.flow_files import parse_python, syntax_problem
from studio.project.python.imports import NOT_PYTHON, ImportGraph, imports_in
from studio.project.snapshot import ProjectSnapshot


class Importer(NamedTuple):
    """A Python file that imports another one."""

    path: str
    text: str
    module: ast.Module
    imports: list["ImportOfFile"]


class ImportOfFile(NamedTuple):
    """One name of an import statement that reaches the file in question."""

    alias: ast.alias
    is_member: bool  # `from file import name`, not `import file`


def parse_or_raise(path: str, text: str) -> ast.Module:
    """Parse a Python file. Raises StudioError for a syntax error, since the file may hide a use of the name."""
    try:
        return parse_python(path, text)
    except NOT_PYTHON as error:
        problem = syntax_problem(path, text, error)
        raise StudioError(f"Nothing was changed. Mend line {problem.line} of {path} first: {problem.message}") from None


def importers_of(project: ProjectSnapshot, path: str, word: str) -> Iterator[Importer]:
    """The files in and below a Python file's folder that import it and hold the word.

    Raises StudioError if one that might do so cannot be decoded or parsed.
    """
    graph = ImportGraph.on_disk(project.root, posixpath.dirname(path))
    for other in graph.paths:
        if other == path:
            continue
        text = _text_holding(project, other, (word, PurePosixPath(path).stem))
        if text is None:
            continue
        module = parse_or_raise(other, text)
        imports = []
        for imported in imports_in(module.body):
            target = graph.resolve(other, imported)
            if target and path in (target.module_file, target.member_file):
                is_member = imported.member is not None and target.module_file == path
                imports.append(ImportOfFile(imported.alias, is_member))
        if imports:
            yield Importer(other, text, module, imports)


def _text_holding(project: ProjectSnapshot, path: str, words: tuple[str, ...]) -> str | None:
    """A Python file's text, or None if it lacks one of the words. Only a file that holds them has to decode."""
    if path in project.sources:
        text = project.sources[path].text
        return text if all(word in text for word in words) else None
    data = (project.root / path).read_bytes()
    if not all(os.fsencode(word) in data for word in words):
        return None
    try:
        return decode_source(data)  # as Python does: UTF-8, unless the file declares another encoding
    except (SyntaxError, UnicodeError):
        raise StudioError(f"Nothing was changed, because {path} is not UTF-8. Save it as UTF-8 first.") from None
