"""Calling a project's flow outside any turn, as tests do. Nothing is put on record."""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any

from studio.agents.arguments import check
from studio.core.failures import Failure
from studio.errors import StudioError
from studio.project.definitions import FlowDef
from studio.runtime.flows.failures import summary_of
from studio.runtime.flows.threads import Job
from studio.runtime.flows.values import recordable
from studio.runtime.flows.workplace import workplace
from studio.runtime.turn.services import Services


class FlowError(StudioError):
    """A flow gave no result."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.full_text)
        self.failure = failure


async def call_standalone(services: Services, flow: FlowDef, arguments: Mapping[str, Any], seconds: float) -> Any:
    """Call the flow with those of the arguments that it has parameters for. Raises FlowError."""
    edition = services.library.edition([flow.folder])

    def call() -> Any:
        loaded = edition.load(flow)
        given = {field.name: arguments[field.name] for field in loaded.fields if field.name in arguments}
        value = loaded(check(loaded.fields, given))
        return recordable(asyncio.run(value) if inspect.iscoroutine(value) else value, services.secrets)

    stay = await workplace.enter(edition._root, services.secrets.dotenv)
    try:
        async with asyncio.timeout(seconds):
            return await Job(call).on(edition.home.submit)
    except TimeoutError:
        raise FlowError(Failure("timed_out", f"No result came in {seconds:g} s.")) from None
    except Exception as error:
        raise FlowError(Failure("flow_failed", services.secrets.mask(summary_of(error)))) from None
    finally:
        workplace.leave(stay)
