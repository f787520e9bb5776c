"""Whether an `output_schema` can be used."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Steps = list[str | int]


def schema_fault(schema: dict[str, Any] | None) -> tuple[Steps, str] | None:
    """The path of the first fault, and a message."""
    if schema is None:
        return None
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        dialect = (
            validator_for(schema, Draft202012Validator)
            if isinstance(schema.get("$schema"), str)
            else Draft202012Validator
        )
        dialect.check_schema(schema)
    except SchemaError as error:
        steps = list(error.absolute_path)
        advice = (
            ' The types are string, number, integer, boolean, object, array and "null".' if "type" in steps[-2:] else ""
        )
        return steps, f"`output_schema` is not a valid JSON Schema: {error.message[:200]}.{advice}"
    except RecursionError:
        return [], "`output_schema` is nested too deeply. Simplify it."
    for steps, target in _references(schema, []):
        if not _leads_somewhere(schema, target):
            return steps, f"`$ref` must point into this schema, as `#/$defs/name` does. `{target}` does not."
    return None


def _references(part: Any, steps: Steps) -> Iterator[tuple[Steps, str]]:
    if isinstance(part, dict | list):
        for step, inner in part.items() if isinstance(part, dict) else enumerate(part):
            if step == "$ref" and isinstance(inner, str):
                yield [*steps, step], inner
            elif step not in ("const", "enum", "default", "examples"):
                yield from _references(inner, [*steps, step])


def _leads_somewhere(schema: Any, target: str) -> bool:
    if not target.startswith("#/"):
        return target.startswith("#")  # the schema itself, or an `$anchor`
    try:
        for step in unquote(target[2:]).split("/"):
            schema = schema[int(step) if isinstance(schema, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return False
    return True
