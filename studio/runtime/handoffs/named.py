"""Hand-offs to a sub-agent that the author named: `task`, `delegate` and specialists as tools."""

from collections.abc import Mapping
from typing import Any

from studio.agents import roles
from studio.core import step_path
from studio.project.definitions import SubAgentDef
from studio.runtime.handoffs.children import definition_gone, require_goal, run_child
from studio.runtime.handoffs.helpers import copy_spec
from studio.runtime.steps.signals import invalid_arguments
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import RunSpec


async def task(call: Call) -> str:
    """Run the named sub-agent, or a copy of the caller, and give its answer to the caller's model."""
    arguments = call.arguments
    if name := arguments.get("agent"):
        entry = find_sub_agent(call, name, arguments.get("lu"), "task")
        return await run_child(call, task_spec(call, entry, arguments["goal"], arguments.get("args")))
    if not call.run.agent.copies:
        raise invalid_arguments("Name the sub-agent in `agent`.")
    return await run_child(call, copy_spec(call, arguments["goal"], arguments.get("args")))


async def specialist(entry: SubAgentDef, call: Call) -> str:
    """Run a sub-agent that is offered as a tool of its own."""
    return await run_child(call, task_spec(call, entry, call.arguments["input"]))


async def delegate(call: Call) -> str:
    """Run the named sub-agent, whose answer becomes the caller's, word for word."""
    run = call.run
    team = run.context.team
    entry = find_sub_agent(call, call.arguments["agent"], call.arguments.get("lu"), "delegate")
    child = team.agents[entry.agent_id]
    inputs = run.spec.inputs.with_args(call.arguments.get("args"), run.agent).entering(child, team)
    spec = RunSpec(
        agent=child,
        goal=require_goal(call.arguments["goal"]),
        role=roles.as_delegate(child, run.spec.role),
        inputs=inputs,
        route="delegate",
        streams_answer=run.spec.streams_answer,
        addressee=run.spec.addressee,
    )
    return await run_child(call, spec)


def task_spec(call: Call, entry: SubAgentDef, goal: str, args: Mapping[str, Any] | None = None) -> RunSpec:
    """Describe a run of the sub-agent that reports back to its caller."""
    run = call.run
    child = run.context.team.agents[entry.agent_id]
    inputs = run.spec.inputs.with_args(args, run.agent).entering(child, run.context.team)
    addressee = run.path if run.agent.subagent_questions == "answer" else run.spec.addressee
    return RunSpec(
        agent=child,
        goal=require_goal(goal),
        role=roles.as_task(child, run.agent, run.spec.role),
        inputs=inputs,
        route=call.tool.name,
        addressee=addressee,
    )


def find_sub_agent(call: Call, name: str, lu: str | None, route: str) -> SubAgentDef:
    """Find the caller's sub-agent of that name. Where several have it, `lu` names the Data Product.

    Raises StepFailed unless there is exactly one, and it accepts the route (`task` or `delegate`).
    """
    agent = call.run.agent
    context = call.run.context
    entries = [entry for entry in agent.sub_agents if entry.enabled and entry.name == name]
    if len(entries) <= 1:
        lu = None  # it cannot matter, and a small model may have made it up
    if lu:
        entries = [entry for entry in entries if context.team.agents[entry.agent_id].product == lu]
    elif len(entries) > 1:
        local_entries = [entry for entry in entries if entry.lu is None]
        entries = local_entries or entries

    if not entries:
        if call.path.child(step_path.CHILD) in context.executor.steps:
            raise definition_gone(call)
        shared = roles.shared_names(agent)
        valid = ", ".join(roles.label(entry, shared) for entry in roles.accepting(agent, route)) or "none"
        where = f" in {lu}" if lu else ""
        raise invalid_arguments(f"There is no sub-agent “{name}”{where}. Valid: {valid}.")
    if len(entries) > 1:
        products = ", ".join(str(entry.lu) for entry in entries)
        raise invalid_arguments(f"Say which “{name}” in `lu`: {products}.")
    [found] = entries
    if found.invoke not in ("both", route):
        raise invalid_arguments(f"{name} accepts only `{found.invoke}`, not `{call.tool.name}`.")
    return found
