"""The type that an annotation spells, worked out without running the flow's file."""

import ast
import datetime
import decimal
import typing
import uuid
from collections import abc
from functools import lru_cache
from typing import Any

_KNOWN: dict[str, Any] = {
    **{kind.__name__: kind for kind in (str, int, float, bool, bytes, list, dict, tuple, set, frozenset)},
    **{kind.__name__: kind for kind in (datetime.date, datetime.datetime, datetime.time, decimal.Decimal, uuid.UUID)},
    **{kind.__name__: kind for kind in (abc.Sequence, abc.Mapping)},
    **{name: getattr(typing, name) for name in ("Any", "Optional", "Union", "Literal", "Annotated", "List", "Dict")},
}


@lru_cache(maxsize=1024)
def type_of(annotation: str) -> Any:
    """None for a type that only the file itself can tell, such as an enum or a dataclass."""
    try:
        return _type(ast.parse(annotation or "Any", mode="eval").body)
    except (KeyError, SyntaxError, TypeError, ValueError, RecursionError):
        return None


def _type(node: ast.expr) -> Any:
    match node:
        case (
            ast.Name(id=name) | ast.Attribute(value=ast.Name(id="typing" | "datetime" | "decimal" | "uuid"), attr=name)
        ):
            return _KNOWN[name]
        case ast.Constant(value=str(text)):
            return _type(ast.parse(text, mode="eval").body)
        case ast.BinOp(op=ast.BitOr()):
            return _type(node.left) | _type(node.right)
        case ast.Subscript():
            generic = _type(node.value)
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            typed = {id(typing.Literal): 0, id(typing.Annotated): 1}.get(id(generic), len(parts))
            arguments = (*map(_type, parts[:typed]), *map(ast.literal_eval, parts[typed:]))
            return generic[arguments if len(arguments) > 1 else arguments[0]]
    return ast.literal_eval(node)
