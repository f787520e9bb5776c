"""A flow as a tool."""

from functools import partial
from typing import Any

from studio.agents.arguments import check, schema_of
from studio.core.failures import Failure
from studio.project.definitions import FlowDef, ToolDef
from studio.runtime.flows.calling import call_flow, code_digest, load_flow
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.tools.binding import bindings_of
from studio.runtime.tools.tool import Call, Tool
from studio.runtime.turn.state import Run
from studio.util.json_refs import inline_refs


async def flow_tool(run: Run, name: str, flow: FlowDef, rules: tuple[ToolDef, ...]) -> Tool:
    """Load the flow and make its tool, whose schema leaves out the parameters that inputs fill."""
    prefix = f"The flow {flow.name} cannot be offered as a tool: "
    try:
        loaded = await load_flow(run, flow)
        bindings = bindings_of(name, [field.name for field in loaded.fields], rules, run.spec.inputs)
        fields = [field for field in loaded.fields if field.name not in bindings]
        schema = inline_refs(schema_of(fields))
    except StepFailed as error:
        raise RunEnded("failed", error.failure.prefixed(prefix, "flow_unavailable")) from None
    except TypeError as error:
        raise RunEnded("failed", Failure("flow_unavailable", f"{prefix}{error}")) from None

    async def work(call: Call) -> Any:
        call.step.flow = flow.name
        call.prepare_effect()
        return await call_flow(call.run, flow, call.step, call.arguments, call.id, bindings)

    return Tool(
        name=name,
        description=flow.docstring,
        schema=schema,
        check=partial(check, fields),
        work=work,
        kind="flow",
        rules=rules,
        path=flow.path or None,
        line=flow.line,
        flow=flow,
        bindings=bindings,
        defaults={name: value for name, value in loaded.defaults.items() if name not in bindings},
        code=partial(code_digest, run, flow),
    )
