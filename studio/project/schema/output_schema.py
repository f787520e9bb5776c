"""Whether an `output_schema` can be used."""

from collections.abc import Iterator
from typing import Any

from studio.util.json_refs import pointed_at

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
        is_anchor = target.startswith("#") and not target.startswith("#/")
        if not is_anchor and pointed_at(schema, target) is None:
            return steps, f"`$ref` must point into this schema, as `#/$defs/name` does. `{target}` does not."
    return None


def _references(part: Any, steps: Steps) -> Iterator[tuple[Steps, str]]:
    if isinstance(part, dict | list):
        for step, inner in part.items() if isinstance(part, dict) else enumerate(part):
            if step == "$ref" and isinstance(inner, str):
                yield [*steps, step], inner
            elif step not in ("const", "enum", "default", "examples"):
                yield from _references(inner, [*steps, step])
