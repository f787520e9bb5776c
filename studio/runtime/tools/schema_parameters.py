"""The arguments of an MCP or API tool: those that the model sends, and those that are filled from inputs."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json

from studio.agents.arguments import ArgumentError
from studio.core.failures import Failure
from studio.runtime.agent.schemas import validation_error
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Call
from studio.util.json_refs import inline_refs


class SchemaParameters:
    """The parameters of one tool, as a JSON Schema describes them."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._original = schema
        self._inlined: dict[str, Any] = {"properties": {}, **inline_refs(schema), "type": "object"}
        self.properties: dict[str, Any] = self._inlined["properties"]
        self.required: list[str] = self._inlined.get("required") or []

    def schema_without(self, bound: Collection[str]) -> dict[str, Any]:
        """Give the schema that the model sees, which lacks the parameters that inputs fill."""
        if not bound:
            return self._inlined
        return self._inlined | {
            "properties": {name: part for name, part in self.properties.items() if name not in bound},
            "required": [name for name in self.required if name not in bound],
        }

    def defaults_without(self, bound: Collection[str]) -> dict[str, Any]:
        described = {name: part for name, part in self.properties.items() if isinstance(part, dict)}
        return {name: part["default"] for name, part in described.items() if "default" in part and name not in bound}

    def check(self, bound: Collection[str], inputs: Collection[str], arguments: dict[str, Any]) -> dict[str, Any]:
        """Check the model's arguments. A schema may allow any further name, but never that of an input."""
        for name in arguments:
            if name in bound or name in inputs:
                raise ArgumentError(f"there is no parameter “{name}”")
        if reason := validation_error(arguments, self.schema_without(bound) if bound else self._original):
            raise ArgumentError(reason)
        return arguments

    def with_inputs(self, call: Call) -> dict[str, Any]:
        """Give the call's arguments, with its bound parameters filled from the run's inputs. Raises StepFailed."""
        bindings = call.tool.bindings
        arguments = dict(call.arguments)
        for parameter, value in call.run.spec.inputs.fill(bindings, self.required, call.step).items():
            arguments[parameter] = self._convert(parameter, bindings[parameter], value)
        return arguments

    def _convert(self, parameter: str, input_name: str, value: Any) -> Any:
        """Give an input's value in the type that its parameter takes."""
        schema = self.properties[parameter]
        for candidate in _candidates(value):
            if validation_error(candidate, schema) is None:
                return candidate
        failure = Failure(
            "invalid_input",
            message=f"The input “{input_name}” does not fit its type.",
            cause=f"The input “{input_name}” does not fit: {validation_error(value, schema)}",
            data={"input": input_name},
        )
        raise StepFailed("failed", failure)


def _candidates(value: Any) -> Iterator[Any]:
    """Give the value, and then what else it may stand for.

    The window and the command line give only text, so a number, a list or a mapping may come as JSON.
    """
    yield value
    if isinstance(value, str):
        with suppress(DecodeError):
            # Text never stands for null, which a server may take to mean "any customer".
            decoded = json.decode(value)
            if decoded is not None:
                yield decoded
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield str(value)
