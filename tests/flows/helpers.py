"""What the tests of flow workers share."""

from studio.project.definitions import FlowDef
from studio.runtime.flows.standalone import call_standalone


async def results(harness, *calls, **options):
    """What the model is told of these calls, which it makes in one reply."""
    harness.respond(main=[list(calls), "Done"])
    done = await harness.run(**options)
    assert done.status == "done", done.error
    return harness.provider.requests[-1].results


async def direct(harness, name, /, seconds=30, **arguments):
    """Call a flow of `harness.flows` without a turn."""
    flow = FlowDef(name, "Flows/flows.py", 1, "Flows", "", ())
    return await call_standalone(harness.runtime.services, flow, arguments, seconds)
