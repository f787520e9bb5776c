"""Children made from their caller: copies, workers, spawned agents and the planner.

Each keeps the caller's constraints, tool hooks, approvals, inputs and database, and never gains a tool.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from msgspec.structs import replace

from studio.agents import roles
from studio.core.failures import Failure
from studio.project.definitions import SpawnerDef
from studio.runtime.handoffs.children import given_goal, run_child
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import RunSpec

_WORKER = "You do one share of a larger job. Do exactly what you are given, and reply with the results alone."
_SPAWNED = "You do one task for another agent. Reply with the result alone."
_TOOL_HOOKS = ("pre_tool_call", "post_tool_call")


def copy_spec(call: Call, goal: str, args: Mapping[str, Any] | None) -> RunSpec:
    caller = call.run.spec
    inputs = caller.inputs.with_args(args, caller.agent)
    # With other inputs the caller's database and context may be the wrong ones, so `step_start` makes its own.
    kept = _TOOL_HOOKS if inputs.values == caller.inputs.values else (*_TOOL_HOOKS, "step_start")
    agent = replace(caller.agent, hooks={point: flow for point, flow in caller.agent.hooks.items() if point in kept})
    return RunSpec(
        agent, given_goal(goal), roles.as_helper(caller.role), inputs, "task", helper=True, allowlists=caller.allowlists
    )


def helper_spec(
    call: Call,
    goal: str,
    *,
    name: str,
    system_prompt: str,
    allowlists: tuple[tuple[str, ...] | None, ...] = (),
    bare: bool = False,
    **settings: Any,
) -> RunSpec:
    """A `bare` one has no tools but reference search."""
    caller = call.run.spec
    agent = replace(
        caller.agent,
        name=name,
        system_prompt=system_prompt,
        hooks={point: flow for point, flow in caller.agent.hooks.items() if point in _TOOL_HOOKS},
        copies=False,
        background_tasks=False,
        workers=None,
        spawners=(),
        settings=replace(caller.agent.settings, overridable_inputs=(), **settings),
    )
    if bare:
        agent = replace(agent, tools=(), mcp_interfaces=(), skills=(), sub_agents=(), widget=False)
    limits = (*caller.allowlists, *(cap for cap in allowlists if cap is not None))
    role = roles.as_helper(caller.role)
    return RunSpec(agent, given_goal(goal), role, caller.inputs, call.tool.name, helper=True, allowlists=limits)


async def spawn_worker(call: Call) -> str:
    agent = call.run.agent
    assert agent.workers
    cap, wanted = agent.workers.tools, call.arguments.get("tool_list")
    if wanted is not None:
        listed = call.toolset.listed
        allowed = [
            name
            for name, tool in listed.items()
            if cap is None or any(fnmatchcase(tool.name, pattern) for pattern in cap)
        ]
        # The others, such as sub-agents, are not the list's to give or withhold.
        if wrong := [
            name for name in wanted if name not in allowed and (name in listed or name not in call.toolset.tools)
        ]:
            valid = ", ".join(allowed) or "none"
            raise StepFailed(
                "failed",
                Failure(
                    "invalid_arguments", f"A worker cannot have {', '.join(wrong)}. `tool_list` may name: {valid}."
                ),
            )
        wanted = tuple(escape(listed[name].name) for name in wanted if name in listed)
    settings = agent.settings
    spec = helper_spec(
        call,
        call.arguments["input"],
        name="worker",
        system_prompt=agent.workers.prompt or _WORKER,
        allowlists=(cap, wanted),
        llm_interface=settings.secondary_model or settings.llm_interface,
        thinking=settings.secondary_model_reasoning_effort or settings.thinking,
    )
    return await run_child(call, spec)


async def spawn(spawner: SpawnerDef, call: Call) -> str:
    interfaces = call.run.context.team.config.llm_interfaces
    role = call.arguments.get("model_role")
    if role and role not in interfaces:
        raise StepFailed(
            "failed",
            Failure("invalid_arguments", f"There is no model role “{role}”. Valid: {', '.join(interfaces) or 'none'}."),
        )
    spec = helper_spec(
        call,
        call.arguments["task"],
        name=spawner.name,
        system_prompt=call.arguments.get("system_prompt") or spawner.system_prompt or _SPAWNED,
        allowlists=(spawner.tools,),
        llm_interface=role or spawner.model_role or call.run.agent.settings.llm_interface,
        max_iterations=spawner.max_iterations,
    )
    return await run_child(call, spec)
