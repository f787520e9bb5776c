"""Flow files, read with `ast` and never run."""

import ast
import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from studio.project.definitions import FlowDef, Parameter
from studio.project.loading.sources import Source
from studio.project.problems import Problem, UnknownName, problem_at
from studio.project.python.annotations import Annotations
from studio.project.python.imports import NOT_PYTHON, parse
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_end, line_starts

_DEFINITION = lazy_pattern(r"^(?:async[ \t]+)?def[ \t]+([^\W_]\w*)", re.MULTILINE)
_HEADER = lazy_pattern(r".*?\)[ \t]*(->[^:]*)?:", re.DOTALL)
_MAX_HEADER_LENGTH = 2000
_MAX_UNDEFINED_NAMES = 20
MAX_TOKENS = 200_000  # Python's parser takes up to a kilobyte for each
_TOKEN = lazy_pattern(r"\w+|[^\w \t]")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class TopLevelImport(Struct, frozen=True):
    """An absolute import that always runs when its file is imported."""

    module: str  # the top-level name
    start: int
    end: int


class FromImport(Struct, frozen=True):
    """One name of `from module import name`."""

    module: str
    name: str
    start: int


# What keeps a flow from being a good tool, after the name of the parameter that it concerns, if any.
ToolProblem = tuple[str, Problem]


class FlowSource(Source, kw_only=True):
    """A Python file at the top of a Flows/ folder."""

    flows: list[FlowDef]  # in order, with any duplicates
    imports: list[TopLevelImport]
    tool_problems: dict[str, list[ToolProblem]]  # by flow
    from_imports: tuple[FromImport, ...] = ()  # at the top level, from what may be a file beside it
    decorated: frozenset[str] = frozenset()  # the flows whose parameters may not be those that are written

    def problem(self, flow: FlowDef, code: str, message: str, subject: str = "") -> Problem:
        """Make a Problem on the flow's name."""
        return _at_name(self.path, self.text, flow.line, code, message, subject)


def read_flows(path: str, text: str) -> FlowSource:
    """Find the flows, imports and Problems of a flow file, which may be broken."""
    if is_too_long(text):
        message = f"The file has over {MAX_TOKENS:,} words, signs and line ends. Split it, or move data to a file."
        problem = problem_at(path, text, 0, 0, "limit-exceeded", message)
        return FlowSource(path, text, [problem], flows=[], imports=[], tool_problems={})
    try:
        return _read_module(path, text, parse_python(path, text))
    except NOT_PYTHON as error:
        problem = syntax_problem(path, text, error)
        return FlowSource(path, text, [problem], flows=_flows_of_broken_file(path, text), imports=[], tool_problems={})


def is_too_long(text: str) -> bool:
    """Whether parsing the text would take too much memory."""
    return len(text) > MAX_TOKENS and any(islice(_TOKEN.finditer(text), MAX_TOKENS, None))


def parse_python(path: str, text: str) -> ast.Module:
    """Parse a file, and check that it compiles. Raises one of NOT_PYTHON."""
    return parse(text, compile_as=path)


def offset_of(text: str, node: ast.arg | ast.alias | ast.Name) -> int:
    """Give the offset in characters at which a node starts. `ast` counts columns in bytes."""
    start = line_starts(text)[node.lineno - 1]
    bytes_before = text[start : start + node.col_offset].encode()[: node.col_offset]
    return start + len(bytes_before.decode(errors="ignore"))


def _flows_of_broken_file(path: str, text: str) -> list[FlowDef]:
    """Make out what flows it can, so that a half-typed line gives their users no Problem and changes no inputs."""
    flows = {}
    for line, start in enumerate(line_starts(text), 1):
        if definition := _DEFINITION.match(text, start):
            name = definition[1]
            flows[name] = FlowDef(name, path, line, posixpath.dirname(path), "", _header_parameters(text, start))
    return list(flows.values())


def _header_parameters(text: str, start: int) -> tuple[Parameter, ...]:
    """Read the parameters of the `def` at `start` from its header alone. Empty when that is broken too."""
    header = _HEADER.match(text, start, start + _MAX_HEADER_LENGTH)
    if header is None:
        return ()
    try:
        node = parse(f"{header[0]} ...").body[0]
        return _parameters(node.args) if isinstance(node, _Function) else ()
    except NOT_PYTHON:
        return ()


def _read_module(path: str, text: str, module: ast.Module) -> FlowSource:
    folder = posixpath.dirname(path)
    annotations = Annotations(module)
    flows = []
    tool_problems = {}
    decorated = set()
    for node in module.body:
        if not isinstance(node, _Function) or node.name.startswith("_") or any(map(_is_overload, node.decorator_list)):
            continue
        docstring = ast.get_docstring(node) or ""
        flows.append(FlowDef(node.name, path, node.lineno, folder, docstring, _parameters(node.args)))
        if problems := list(_tool_problems(path, text, node, annotations)):
            tool_problems[node.name] = problems
        if node.decorator_list:
            decorated.add(node.name)
    return FlowSource(
        path,
        text,
        list(_undefined_name_problems(path, text, module)),
        flows=flows,
        imports=list(_top_level_imports(text, module)),
        tool_problems=tool_problems,
        from_imports=tuple(_from_imports(text, module)),
        decorated=frozenset(decorated),
    )


def _top_level_imports(text: str, module: ast.Module) -> Iterator[TopLevelImport]:
    for node in module.body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield _locate_import(alias.name, text, alias.lineno)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield _locate_import(node.module, text, node.lineno)


def _from_imports(text: str, module: ast.Module) -> Iterator[FromImport]:
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and node.module and node.level <= 1:
            for alias in node.names:
                yield FromImport(node.module, alias.name, offset_of(text, alias))


def _undefined_name_problems(path: str, text: str, module: ast.Module) -> Iterator[Problem]:
    from studio.project.python.names import undefined_names  # pyflakes is slow to import

    for use, is_defined_elsewhere, in_reach in islice(undefined_names(module), _MAX_UNDEFINED_NAMES):
        start = offset_of(text, use)
        unknown = UnknownName(use.id, in_reach.suggestions(use.id))
        where = "here" if is_defined_elsewhere else "in this file"
        message = f"`{use.id}` is not defined {where}, so this line will fail.{unknown.hint}"
        yield problem_at(path, text, start, start + len(use.id), "undefined-name", message).with_data(unknown)


def _tool_problems(path: str, text: str, node: _Function, annotations: Annotations) -> Iterator[ToolProblem]:
    if not (ast.get_docstring(node, clean=False) or "").strip():
        message = f"`{node.name}` has no docstring, so the model is not told what this tool does. Add one."
        yield "", _at_name(path, text, node.lineno, "no-docstring", message)
    for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        name = argument.arg
        if name == "context":
            continue
        if argument.annotation is None:
            code = "untyped-parameter"
            message = f"`{name}` has no type, so the model may send anything. Annotate it."
        elif reason := annotations.why_no_schema(argument.annotation):
            code = "no-schema"
            message = f"`{name}` {reason}"
        else:
            continue
        start = offset_of(text, argument)
        yield name, problem_at(path, text, start, start + len(name), code, message)


def _at_name(path: str, text: str, line: int, code: str, message: str, subject: str = "") -> Problem:
    """Make a Problem on the name of the function that is defined on that line."""
    start = end = line_starts(text)[line - 1]
    if definition := _DEFINITION.match(text, start):
        start, end = definition.span(1)
    return problem_at(path, text, start, end, code, message, subject)


def _is_overload(decorator: ast.expr) -> bool:
    match decorator:
        case ast.Name(id="overload") | ast.Attribute(attr="overload"):
            return True
    return False


def _locate_import(dotted: str, text: str, line: int) -> TopLevelImport:
    module = dotted.partition(".")[0]
    start = end = line_starts(text)[line - 1]
    if written := re.compile(rf"\b{re.escape(module)}\b").search(text, start):
        start, end = written.span()
    return TopLevelImport(module, start, end)


def _parameters(arguments: ast.arguments) -> tuple[Parameter, ...]:
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    parameters = []
    for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
        annotation = ast.unparse(argument.annotation) if argument.annotation else ""
        parameters.append(Parameter(argument.arg, annotation, required=default is None))
    return tuple(parameters)


def syntax_problem(path: str, text: str, error: Exception) -> Problem:
    """Make a Problem of what `parse_python` raised."""
    if not isinstance(error, SyntaxError):
        cause = "it holds a character that is not text" if isinstance(error, ValueError) else "it is nested too deeply"
        return problem_at(path, text, 0, 0, "flow-syntax", f"Python cannot read this file: {cause}.")
    starts = line_starts(text)
    line_start = starts[min(error.lineno or 1, len(starts)) - 1]
    end = line_end(text, line_start)
    start = min(line_start + max(error.offset or 1, 1) - 1, end)
    return problem_at(path, text, start, end, "flow-syntax", f"This is not valid Python: {error.msg.rstrip('.?')}.")
