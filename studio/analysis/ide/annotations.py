"""The type that an annotation spells, worked out without running the flow's file."""

import ast
import datetime
import decimal
import logging
import typing
import uuid
from collections import abc
from functools import lru_cache
from typing import Any

log = logging.getLogger(__name__)

_KNOWN_TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in (str, int, float, bool, bytes, list, dict, tuple, set, frozenset)},
    **{kind.__name__: kind for kind in (datetime.date, datetime.datetime, datetime.time, decimal.Decimal, uuid.UUID)},
    **{kind.__name__: kind for kind in (abc.Sequence, abc.Mapping)},
    **{name: getattr(typing, name) for name in ("Any", "Optional", "Union", "Literal", "Annotated", "List", "Dict")},
}


@lru_cache(maxsize=1024)
def type_of(annotation: str) -> Any:
    """The type that an annotation spells. None for one that only the file can tell, such as an enum or a dataclass."""
    try:
        return _evaluate(ast.parse(annotation or "Any", mode="eval").body)
    except (KeyError, SyntaxError, TypeError, ValueError, RecursionError) as error:
        log.debug("An annotation is not a known type: %s", type(error).__name__)
        return None


def _evaluate(node: ast.expr) -> Any:
    match node:
        case (
            ast.Name(id=name) | ast.Attribute(value=ast.Name(id="typing" | "datetime" | "decimal" | "uuid"), attr=name)
        ):
            return _KNOWN_TYPES[name]
        case ast.Constant(value=str(text)):
            return _evaluate(ast.parse(text, mode="eval").body)
        case ast.BinOp(op=ast.BitOr()):
            return _evaluate(node.left) | _evaluate(node.right)
        case ast.Subscript():
            generic = _evaluate(node.value)
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            # The leading arguments are types. The rest are values, as in `Literal["a"]` and `Annotated[int, "a"]`.
            if generic is typing.Literal:
                type_count = 0
            elif generic is typing.Annotated:
                type_count = 1
            else:
                type_count = len(parts)
            arguments = (*map(_evaluate, parts[:type_count]), *map(ast.literal_eval, parts[type_count:]))
            return generic[arguments if len(arguments) > 1 else arguments[0]]
    return ast.literal_eval(node)
