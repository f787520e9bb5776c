"""Importing and calling a project's flow outside any turn, as builds and tests do. Nothing is put on record."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from studio.agents.arguments import ArgumentError, check
from studio.core.failures import Failure
from studio.errors import StudioError
from studio.flows.executor import Edition, Exchange, NoResultError
from studio.project.definitions import FlowDef
from studio.runtime.flows.failures import failure_of
from studio.runtime.flows.values import clean_text, decode_result
from studio.runtime.turn.services import Services


class FlowError(StudioError):
    """A flow gave no result."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.full_text)
        self.failure = failure


async def import_standalone(services: Services, edition: Edition, flow: FlowDef, seconds: float) -> None:
    """Import the flow in the project's worker. Raises FlowError."""
    with _as_flow_error(services, flow):
        await edition.load(flow, Exchange(seconds))


async def call_standalone(services: Services, flow: FlowDef, arguments: Mapping[str, Any], seconds: float) -> Any:
    """Call the flow with those of the arguments that it has parameters for. Raises FlowError."""
    edition = services.flows.edition([flow.folder])
    with _as_flow_error(services, flow):
        loaded = await edition.load(flow, Exchange(seconds))
        given = {field.name: arguments[field.name] for field in loaded.fields if field.name in arguments}
        facts: dict[str, Any] = {"init_params": {}, "inputs": {}, "chat_id": "", "tool_call_id": None, "agent": ""}
        result = await edition.call(flow, check(loaded.fields, given), facts, Exchange(seconds))
    return decode_result(result, services.secrets)


@contextmanager
def _as_flow_error(services: Services, flow: FlowDef) -> Iterator[None]:
    clean = partial(clean_text, secrets=services.secrets)
    try:
        yield
    except NoResultError as error:
        raise FlowError(failure_of(error, flow, clean).failure) from None
    except (ArgumentError, TypeError) as error:  # the second for a type that JSON cannot express
        raise FlowError(Failure("invalid_arguments", clean(str(error)))) from None
