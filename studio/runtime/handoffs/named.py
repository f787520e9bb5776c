"""Hand-offs to a sub-agent that the author named: `task`, `delegate` and specialists as tools."""

from collections.abc import Mapping
from typing import Any

from studio.agents import roles
from studio.core import step_path
from studio.core.failures import Failure
from studio.project.definitions import SubAgentDef
from studio.runtime.handoffs.children import given_goal, gone, run_child
from studio.runtime.handoffs.helpers import copy_spec
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import RunSpec


async def task(call: Call) -> str:
    arguments = call.arguments
    if name := arguments.get("agent"):
        entry = find_sub_agent(call, name, arguments.get("lu"), "task")
        return await run_child(call, task_spec(call, entry, arguments["goal"], arguments.get("args")))
    if not call.run.agent.copies:
        raise StepFailed("failed", Failure("invalid_arguments", "Name the sub-agent in `agent`."))
    return await run_child(call, copy_spec(call, arguments["goal"], arguments.get("args")))


async def specialist(entry: SubAgentDef, call: Call) -> str:
    return await run_child(call, task_spec(call, entry, call.arguments["input"]))


async def delegate(call: Call) -> str:
    run, arguments = call.run, call.arguments
    team = run.context.team
    child = team.agents[find_sub_agent(call, arguments["agent"], arguments.get("lu"), "delegate").agent_id]
    inputs = run.spec.inputs.with_args(arguments.get("args"), run.agent).entering(child, team)
    role = roles.as_delegate(child, run.spec.role)
    spec = RunSpec(
        child, given_goal(arguments["goal"]), role, inputs, "delegate", run.spec.streams_answer, run.spec.addressee
    )
    return await run_child(call, spec)


def task_spec(call: Call, entry: SubAgentDef, goal: str, args: Mapping[str, Any] | None = None) -> RunSpec:
    run = call.run
    child = run.context.team.agents[entry.agent_id]
    inputs = run.spec.inputs.with_args(args, run.agent).entering(child, run.context.team)
    addressee = run.path if run.agent.subagent_questions == "answer" else run.spec.addressee
    return RunSpec(
        child,
        given_goal(goal),
        roles.as_task(child, run.agent, run.spec.role),
        inputs,
        call.tool.name,
        addressee=addressee,
    )


def find_sub_agent(call: Call, name: str, lu: str | None, route: str) -> SubAgentDef:
    agent, agents = call.run.agent, call.run.context.team.agents
    entries = [entry for entry in agent.sub_agents if entry.enabled and entry.name == name]
    if lu:
        entries = [entry for entry in entries if agents[entry.agent_id].product == lu]
    elif len(entries) > 1:
        entries = [entry for entry in entries if entry.lu is None] or entries
    if not entries and call.path.child(step_path.CHILD) in call.run.context.executor.steps:
        raise gone(call)
    if not entries:
        valid = [entry.name + (f" (lu: {entry.lu})" if entry.lu else "") for entry in roles.accepting(agent, route)]
        where = f" in {lu}" if lu else ""
        raise StepFailed(
            "failed",
            Failure(
                "invalid_arguments", f"There is no sub-agent “{name}”{where}. Valid: {', '.join(valid) or 'none'}."
            ),
        )
    if len(entries) > 1:
        raise StepFailed(
            "failed",
            Failure(
                "invalid_arguments", f"Say which “{name}” in `lu`: {', '.join(str(entry.lu) for entry in entries)}."
            ),
        )
    if entries[0].invoke not in ("both", route):
        raise StepFailed(
            "failed",
            Failure("invalid_arguments", f"{name} accepts only `{entries[0].invoke}`, not `{call.tool.name}`."),
        )
    return entries[0]
