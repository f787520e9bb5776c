"""Tells from a flow file's text which parameters can have no JSON Schema. In doubt, a type passes."""

import ast
import builtins
from collections.abc import Iterator
from functools import cached_property

from studio.project.python.global_names import GlobalName, global_names

_NOT_DATA = (
    "typing.Callable", "collections.abc.Callable", "typing.IO", "typing.TextIO", "typing.BinaryIO", "io.BytesIO",
    "io.StringIO", "sqlite3.Connection", "sqlite3.Cursor", "socket.socket", "pandas.DataFrame", "pandas.Series",
    "numpy.ndarray", "studio.Context",
)  # fmt: skip
_CONTAINERS = ("list", "dict", "set", "frozenset", "tuple", "optional", "union", "sequence", "mapping")


class Annotations:
    """Judges the annotations of one module."""

    def __init__(self, module: ast.Module) -> None:
        self._module = module

    def why_no_schema(self, annotation: ast.expr) -> str | None:
        """Say why a type can have no schema, in words that follow the parameter's name. None when it may have one."""
        for dotted in _types_in(annotation):
            first, dot, rest = dotted.partition(".")
            if hasattr(builtins, first):
                continue
            name = self._names.get(first)
            if name is None:
                if "*" in self._names:
                    continue
                return f"has the type `{dotted}`, which is not defined when the file runs. Import it."
            origin = f"{name.imported_from}{dot}{rest}" if name.imported_from else None
            if origin == "studio.Context":
                return "is a `Context`, which only a parameter named `context` gets. Rename it."
            if origin in _NOT_DATA or (name.class_node and not rest and _is_plain_class(name.class_node)):
                return f"has the type `{dotted}`, which JSON cannot express. Use plain data or a dataclass."
        return None

    @cached_property
    def _names(self) -> dict[str, GlobalName]:
        return global_names(self._module)


def _is_plain_class(node: ast.ClassDef) -> bool:
    """Whether nothing could give the class a schema: no base, no decorator and no hook for pydantic."""
    has_hook = any(getattr(statement, "name", "").startswith("__get_") for statement in node.body)
    return not (node.bases or node.keywords or node.decorator_list or has_hook)


def _types_in(node: ast.expr) -> Iterator[str]:
    """Name the types in an annotation: `list[shop.Order] | None` gives `list` and `shop.Order`."""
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
