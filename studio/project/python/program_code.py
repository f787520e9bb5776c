"""Digests of code outside `Flows/`: a tool that a program defines, and an MCP server's script."""

import ast
import inspect
import logging
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import CodeType

from studio.project.python.flow_code import FlowCode, digest_of, names_in
from studio.project.python.global_names import bound_name
from studio.project.python.imports import read_statements

log = logging.getLogger(__name__)

PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})
_SCALARS = (str, int, float, bool)


def script_digest(script: Path) -> str:
    """Give a digest of a script. That of a Python script also covers the files beside it that it imports."""
    if script.suffix != ".py":
        return digest_of(script.read_bytes())
    return FlowCode.on_disk(script.parent).digest(f"{script.name}:")


def function_digest(function: Callable[..., object]) -> str | None:
    """Give a digest of a function, of what it uses of its file, and of the program's files that this imports.

    The rest of its file does not count, since that also defines and runs the agents. None if it has no source.
    """
    plain = inspect.unwrap(getattr(function, "func", function))
    code = getattr(plain, "__code__", None) or getattr(type(plain).__call__, "__code__", None)
    source_digest = _source_digest(code, code.co_filename, plain.__module__ or "") if code else None
    if source_digest is None:
        return None
    keywords = getattr(function, "keywords", {})  # of a partial
    return digest_of([source_digest, {name: value for name, value in keywords.items() if isinstance(value, _SCALARS)}])


@lru_cache(maxsize=1024)
def _source_digest(code: CodeType, filename: str, module: str) -> str | None:
    """Read the source once. Code from two files can compare equal, so the cache also goes by the file."""
    file = Path(filename).absolute()
    depth = module.count(".") + (file.stem == "__init__")
    root = file.parents[min(depth, len(file.parents) - 1)]  # where the program's imports start
    path = file.relative_to(root).as_posix()
    own_prefix = f"{module.partition('.')[0]}/" if root.name in PACKAGE_FOLDERS else ""

    def read(other: str) -> bytes | None:
        return (root / other).read_bytes() if other == path or other.startswith(own_prefix) else None

    statements = read_statements(read, path)
    if statements is None:
        log.debug("The source of %s cannot be read, so it has no digest.", code.co_qualname)
        return None
    return FlowCode(read).digest_from(path, _used_from_line(code.co_firstlineno, statements))


def _used_from_line(line: int, module: list[ast.stmt]) -> list[ast.stmt]:
    """Keep the statement at that line, and each statement that sets a name which a kept one uses.

    From the line of `pay`, this keeps all but the last statement:

        RATE = 100
        def cents(amount): return amount * RATE
        def pay(amount): return bank.send(cents(amount))
        agent = Agent(tools=[pay])
    """
    kept = [statement for statement in module if (statement.end_lineno or 0) >= line][:1]
    while True:
        used = names_in(kept)
        more = [statement for statement in module if statement not in kept and _names_set_by(statement) & used]
        if not more:
            return [statement for statement in module if statement in kept]
        kept += more


def _names_set_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        match node:
            case ast.alias():
                names.add(bound_name(node))
            case ast.Name(id=name, ctx=ast.Store()) | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
    return names
