"""Checks that an `output_schema` can be used."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from studio.util.json_refs import pointed_at

Steps = list[str | int]
_DATA_KEYWORDS = ("const", "enum", "default", "examples")  # a `$ref` inside these is no reference


class InvalidSchema(NamedTuple):
    """What is wrong with a schema, and where in it."""

    steps: Steps
    message: str


def find_schema_error(schema: dict[str, Any] | None) -> InvalidSchema | None:
    """Find the first error in a JSON Schema, which includes a `$ref` that leads out of it."""
    if schema is None:
        return None
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        if isinstance(schema.get("$schema"), str):
            validator_for(schema, Draft202012Validator).check_schema(schema)
        else:
            Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        steps = list(error.absolute_path)
        message = f"`output_schema` is not a valid JSON Schema: {error.message[:200]}."
        if "type" in steps[-2:]:
            message += ' The types are string, number, integer, boolean, object, array and "null".'
        return InvalidSchema(steps, message)
    except RecursionError:
        return InvalidSchema([], "`output_schema` is nested too deeply. Simplify it.")
    for steps, target in _references(schema, []):
        is_anchor = target.startswith("#") and not target.startswith("#/")
        if not is_anchor and pointed_at(schema, target) is None:
            message = f"`$ref` must point into this schema, as `#/$defs/name` does. `{target}` does not."
            return InvalidSchema(steps, message)
    return None


def _references(part: Any, steps: Steps) -> Iterator[tuple[Steps, str]]:
    """Give the path and the target of each `$ref`."""
    if not isinstance(part, dict | list):
        return
    children = part.items() if isinstance(part, dict) else enumerate(part)
    for step, inner in children:
        if step == "$ref" and isinstance(inner, str):
            yield [*steps, step], inner
        elif step not in _DATA_KEYWORDS:
            yield from _references(inner, [*steps, step])
