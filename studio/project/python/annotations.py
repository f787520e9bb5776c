"""Tells from a flow file's text which parameters can have no JSON Schema. In doubt, a type passes."""

import ast
import builtins
from collections.abc import Iterator
from functools import cached_property

_NOT_DATA = (
    "typing.Callable", "collections.abc.Callable", "typing.IO", "typing.TextIO", "typing.BinaryIO", "io.BytesIO",
    "io.StringIO", "sqlite3.Connection", "sqlite3.Cursor", "socket.socket", "pandas.DataFrame", "pandas.Series",
    "numpy.ndarray", "studio.Context",
)  # fmt: skip


class Annotations:
    def __init__(self, module: ast.Module) -> None:
        self.module = module

    def fault(self, annotation: ast.expr) -> str | None:
        """Words to follow the parameter's name."""
        for dotted in _types_in(annotation):
            first, dot, rest = dotted.partition(".")
            if hasattr(builtins, first):
                continue
            if first not in self.bound:
                if "*" not in self.bound:
                    return f"has the type `{dotted}`, which is not defined when the file runs. Import it."
            elif (origin := self.bound[first] + dot + rest) == "studio.Context":
                return "is a `Context`, which only a parameter named `context` gets. Rename it."
            elif origin in _NOT_DATA or origin == "class":
                return f"has the type `{dotted}`, which JSON cannot express. Use plain data or a dataclass."
        return None

    @cached_property
    def bound(self) -> dict[str, str]:
        """Each global name: what it was imported as, `class` for a plain class, and otherwise nothing."""
        names: dict[str, str] = {}
        waiting: list[ast.AST] = list(self.module.body)
        for node in waiting:
            match node:
                case ast.Import():
                    for alias in node.names:
                        top = alias.name.partition(".")[0]
                        names[alias.asname or top] = alias.name if alias.asname else top
                case ast.ImportFrom():
                    names.update({alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names})
                case ast.ClassDef():
                    hooked = any(getattr(part, "name", "").startswith("__get_") for part in node.body)
                    names[node.name] = "" if node.bases or node.keywords or node.decorator_list or hooked else "class"
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    names[node.name] = ""
                case ast.Name(ctx=ast.Store()):
                    names[node.id] = ""
                case ast.If() if ast.unparse(node.test).endswith("TYPE_CHECKING"):
                    waiting += node.orelse
                case _:
                    waiting += ast.iter_child_nodes(node)
        return names


def _types_in(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Name():
            yield node.id
        case ast.Attribute() if all(part.isidentifier() for part in ast.unparse(node).split(".")):
            yield ast.unparse(node)
        case ast.Constant(value=str(text)) if text.isidentifier():
            yield text
        case ast.BinOp():
            yield from _types_in(node.left)
            yield from _types_in(node.right)
        case ast.Tuple():
            for item in node.elts:
                yield from _types_in(item)
        case ast.Subscript():
            yield from _types_in(node.value)
            # Other brackets may hold values or notes, as those of `Literal` and `Annotated` do.
            if ast.unparse(node.value).rpartition(".")[2].lower() in _CONTAINERS:
                yield from _types_in(node.slice)


_CONTAINERS = ("list", "dict", "set", "frozenset", "tuple", "optional", "union", "sequence", "mapping")
