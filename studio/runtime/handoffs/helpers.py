"""Children made from their caller: copies, workers, spawned agents and the planner.

Each keeps the caller's constraints, tool hooks, approvals, inputs and database, and never gains a tool.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from msgspec.structs import replace

from studio.agents import roles
from studio.project.definitions import SpawnerDef
from studio.runtime.handoffs.children import require_goal, run_child
from studio.runtime.steps.signals import invalid_arguments
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import RunSpec

_WORKER = "Do exactly this share of a larger job. Reply with the results alone."
_SPAWNED = "Do this task for another agent. Reply with the result alone."
_TOOL_HOOKS = ("pre_tool_call", "post_tool_call")


def copy_spec(call: Call, goal: str, args: Mapping[str, Any] | None) -> RunSpec:
    """Describe a run of a copy of the caller, for a `task` that names no sub-agent."""
    caller = call.run.spec
    inputs = caller.inputs.with_args(args, caller.agent)
    # With other inputs the caller's database and context may be the wrong ones, so `step_start` makes its own.
    points = _TOOL_HOOKS if inputs.values == caller.inputs.values else (*_TOOL_HOOKS, "step_start")
    hooks = {point: flow for point, flow in caller.agent.hooks.items() if point in points}
    return RunSpec(
        agent=replace(caller.agent, hooks=hooks),
        goal=require_goal(goal),
        role=roles.as_helper(caller.role),
        inputs=inputs,
        route="task",
        helper=True,
        allowlists=caller.allowlists,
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
    """Describe a run of the caller under another name and prompt, with `settings` in place of its own.

    Each allowlist that is not None narrows its tools. A `bare` helper has no tools but reference search.
    """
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
    added_allowlists = tuple(allowlist for allowlist in allowlists if allowlist is not None)
    return RunSpec(
        agent=agent,
        goal=require_goal(goal),
        role=roles.as_helper(caller.role),
        inputs=caller.inputs,
        route=call.tool.name,
        helper=True,
        allowlists=caller.allowlists + added_allowlists,
    )


async def spawn_worker(call: Call) -> str:
    """Run a worker on the secondary model, with the tools that both the author and the model allow it."""
    agent = call.run.agent
    assert agent.workers
    requested = _requested_allowlist(call, agent.workers.tools)
    settings = agent.settings
    spec = helper_spec(
        call,
        call.arguments["input"],
        name="worker",
        system_prompt=agent.workers.prompt or _WORKER,
        allowlists=(agent.workers.tools, requested),
        llm_interface=settings.secondary_model or settings.llm_interface,
        thinking=settings.secondary_model_reasoning_effort or settings.thinking,
    )
    return await run_child(call, spec)


def _requested_allowlist(call: Call, authors_allowlist: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Turn the model's `tool_list` into patterns. Raises StepFailed if it names a tool that a worker cannot have."""
    requested = call.arguments.get("tool_list")
    if requested is None or not call.toolset.listed:
        return None
    listed = call.toolset.listed
    allowed = []
    for name, tool in listed.items():
        if authors_allowlist is None or any(fnmatchcase(tool.name, pattern) for pattern in authors_allowlist):
            allowed.append(name)
    # The list has no say over the other tools, such as sub-agents, so naming one does no harm.
    others = call.toolset.tools.keys() - listed.keys()
    refused = [name for name in requested if name not in allowed and name not in others]
    if refused:
        valid = ", ".join(allowed) or "none"
        raise invalid_arguments(f"A worker cannot have {', '.join(refused)}. `tool_list` may name: {valid}.")
    return tuple(escape(listed[name].name) for name in requested if name in listed)


async def spawn(spawner: SpawnerDef, call: Call) -> str:
    """Run the agent that a spawner describes. The call may override its prompt and its model."""
    interfaces = call.run.context.team.chat_interfaces
    role = call.arguments.get("model_role")
    if "model_role" in call.tool.unlisted and role not in interfaces:
        role = None  # the model was offered no choice
    if role and role not in interfaces:
        valid = ", ".join(interfaces) or "none"
        raise invalid_arguments(f"There is no model role “{role}”. Valid: {valid}.")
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
