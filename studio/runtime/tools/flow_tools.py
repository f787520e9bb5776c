"""A flow as a tool."""

from functools import partial
from typing import Any

from studio.project.arguments import check, schema_of
from studio.project.definitions import FlowDef, ToolDef
from studio.project.wire import inline_refs
from studio.runtime.flows.calling import call_flow, load_flow
from studio.runtime.run import Run
from studio.runtime.signals import RunEnded, StepFailed
from studio.runtime.tools.tool import Call, Tool


async def flow_tool(run: Run, name: str, flow: FlowDef, rules: tuple[ToolDef, ...]) -> Tool:
    try:
        loaded = await load_flow(run, flow)
        fields = [field for field in loaded.fields if field.name not in run.brief.inputs.declared]
        schema = inline_refs(schema_of(fields))
    except (StepFailed, TypeError) as error:
        raise RunEnded("failed", f"The flow {flow.name} cannot be offered as a tool: {error}") from None

    offered = {field.name for field in fields}

    async def work(call: Call) -> Any:
        call.step.detail.flow = flow.name
        call.refuse_masks()
        return await call_flow(call.run, flow, call.step, call.arguments, call.id, offered)

    return Tool(
        name,
        flow.docstring,
        schema,
        partial(check, fields),
        work,
        "flow",
        rules,
        flow.path or None,
        flow.line,
        flow=flow,
    )
