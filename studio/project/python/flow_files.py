"""Flow files, read with `ast` and never run."""

import ast
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from studio.project.definitions import FlowDef, Parameter
from studio.project.loading.sources import Source
from studio.project.problems import Problem, UnknownName, problem_at
from studio.project.python.annotations import Annotations
from studio.project.python.imports import NOT_PYTHON, parse
from studio.project.python.names import undefined_names
from studio.util.positions import line_end, line_starts

_DEFINITION = re.compile(r"^(?:async[ \t]+)?def[ \t]+([^\W_]\w*)", re.MULTILINE)
_HEADER = re.compile(r".*?\)[ \t]*(->[^:]*)?:", re.DOTALL)
_LONGEST_HEADER = 2000
_MOST_UNDEFINED = 20
MAX_TOKENS = 200_000  # Python's parser takes up to a kilobyte for each
_TOKEN = re.compile(r"\w+|[^\w \t]")


class TopLevelImport(Struct, frozen=True):
    module: str  # the top-level name
    start: int
    end: int


class FromImport(Struct, frozen=True):
    """One name of `from module import name`."""

    module: str
    name: str
    start: int


class FlowSource(Source, kw_only=True):
    flows: list[FlowDef]  # in order, with any duplicates
    imports: list[TopLevelImport]  # those that always run when the file is imported
    # By flow: what keeps it from being a good tool, each with the parameter that it concerns, if any.
    tool_problems: dict[str, list[tuple[str, Problem]]]
    from_imports: tuple[FromImport, ...] = ()  # at the top level, from what may be a file beside it
    decorated: frozenset[str] = frozenset()  # the flows whose parameters may not be those that are written

    def problem(self, flow: FlowDef, code: str, message: str, subject: str = "") -> Problem:
        """A Problem on the flow's name."""
        return _at_name(self.path, self.text, flow.line, code, message, subject)


def read_flows(path: str, text: str) -> FlowSource:
    if is_too_long(text):
        message = f"The file has over {MAX_TOKENS:,} words, signs and line ends. Split it, or move data to a file."
        problem = problem_at(path, text, 0, 0, "limit-exceeded", message)
        return FlowSource(path, text, [problem], flows=[], imports=[], tool_problems={})
    try:
        return _read_module(path, text, parse_python(path, text))
    except NOT_PYTHON as error:
        folder, starts = posixpath.dirname(path), line_starts(text)
        # The names that can still be made out resolve, so that their users are not blamed.
        names = {found[1]: line for line, start in enumerate(starts, 1) if (found := _DEFINITION.match(text, start))}
        flows = [
            FlowDef(name, path, line, folder, "", _header_parameters(text, starts[line - 1]))
            for name, line in names.items()
        ]
        return FlowSource(path, text, [syntax_problem(path, text, error)], flows=flows, imports=[], tool_problems={})


def is_too_long(text: str) -> bool:
    return len(text) > MAX_TOKENS and any(islice(_TOKEN.finditer(text), MAX_TOKENS, None))


def parse_python(path: str, text: str) -> ast.Module:
    """Raises one of NOT_PYTHON."""
    return parse(text, compile_as=path)


def _header_parameters(text: str, start: int) -> tuple[Parameter, ...]:
    """Of one function in a broken file, so that a half-typed line elsewhere changes no agent's inputs."""
    header = _HEADER.match(text, start, start + _LONGEST_HEADER)
    with suppress(*NOT_PYTHON):
        if header and isinstance(node := parse(f"{header[0]} ...").body[0], ast.FunctionDef | ast.AsyncFunctionDef):
            return _parameters(node.args)
    return ()


def _read_module(path: str, text: str, module: ast.Module) -> FlowSource:
    folder, starts = posixpath.dirname(path), line_starts(text)
    flows, imports, from_imports = [], [], []
    tool_problems, decorated = {}, set()
    annotations = Annotations(module)
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if not node.name.startswith("_") and not any(map(_is_overload, node.decorator_list)):
                docstring = ast.get_docstring(node) or ""
                flows.append(FlowDef(node.name, path, node.lineno, folder, docstring, _parameters(node.args)))
                if faults := list(_tool_faults(path, text, node, annotations)):
                    tool_problems[node.name] = faults
                if node.decorator_list:
                    decorated.add(node.name)
        elif isinstance(node, ast.Import):
            imports += [_import(alias.name, text, starts[alias.lineno - 1]) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and node.level <= 1:
            if not node.level:
                imports.append(_import(node.module, text, starts[node.lineno - 1]))
            from_imports += [FromImport(node.module, alias.name, offset_of(text, alias)) for alias in node.names]
    problems = []
    for use, defined in islice(undefined_names(module), _MOST_UNDEFINED):
        start = offset_of(text, use)
        unknown = UnknownName.among(use.id, defined)
        message = f"`{use.id}` is not defined in this file, so this line will fail.{unknown.hint}"
        problems.append(
            problem_at(path, text, start, start + len(use.id), "undefined-name", message).with_data(unknown)
        )
    return FlowSource(
        path,
        text,
        problems,
        flows=flows,
        imports=imports,
        tool_problems=tool_problems,
        from_imports=tuple(from_imports),
        decorated=frozenset(decorated),
    )


def offset_of(text: str, node: ast.arg | ast.alias | ast.Name) -> int:
    """`ast` counts columns in bytes."""
    start = line_starts(text)[node.lineno - 1]
    return start + len(text[start : start + node.col_offset].encode()[: node.col_offset].decode(errors="ignore"))


def _tool_faults(
    path: str, text: str, node: ast.FunctionDef | ast.AsyncFunctionDef, annotations: Annotations
) -> Iterator[tuple[str, Problem]]:
    if not (ast.get_docstring(node, clean=False) or "").strip():
        message = f"`{node.name}` has no docstring, so the model is not told what this tool does. Add one."
        yield "", _at_name(path, text, node.lineno, "no-docstring", message)
    for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        name = argument.arg
        if name == "context":
            continue
        if argument.annotation is None:
            code, fault = "untyped-parameter", "has no type, so the model may send anything. Annotate it."
        else:
            code, fault = "no-schema", annotations.fault(argument.annotation) or ""
        if fault:
            start = offset_of(text, argument)
            yield name, problem_at(path, text, start, start + len(name), code, f"`{name}` {fault}")


def _at_name(path: str, text: str, line: int, code: str, message: str, subject: str = "") -> Problem:
    start = line_starts(text)[line - 1]
    found = _DEFINITION.match(text, start)
    return problem_at(path, text, *(found.span(1) if found else (start, start)), code, message, subject)


def _is_overload(decorator: ast.expr) -> bool:
    return getattr(decorator, "id", getattr(decorator, "attr", None)) == "overload"


def _import(dotted: str, text: str, line_start: int) -> TopLevelImport:
    module = dotted.partition(".")[0]
    found = re.compile(rf"\b{re.escape(module)}\b").search(text, line_start)
    return TopLevelImport(module, *(found.span() if found else (line_start, line_start)))


def _parameters(arguments: ast.arguments) -> tuple[Parameter, ...]:
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    return tuple(
        Parameter(argument.arg, ast.unparse(argument.annotation) if argument.annotation else "", default is None)
        for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True)
    )


def syntax_problem(path: str, text: str, error: Exception) -> Problem:
    if not isinstance(error, SyntaxError):
        cause = "it holds a character that is not text" if isinstance(error, ValueError) else "it is nested too deeply"
        return problem_at(path, text, 0, 0, "flow-syntax", f"Python cannot read this file: {cause}.")
    starts = line_starts(text)
    line_start = starts[min(error.lineno or 1, len(starts)) - 1]
    end = line_end(text, line_start)
    start = min(line_start + max(error.offset or 1, 1) - 1, end)
    return problem_at(path, text, start, end, "flow-syntax", f"This is not valid Python: {error.msg.rstrip('.?')}.")
