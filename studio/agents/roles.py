"""What the way an agent was called changes about it."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from studio.project.definitions import MAX_DEPTH, AgentDef, SubAgentDef, Team


class Role(Struct, frozen=True):
    depth: int
    response_prompt: str
    constraints: tuple[str, ...]
    output_schema: dict[str, Any] | None
    may_ask: bool = True

    @property
    def may_hand_off(self) -> bool:
        return self.depth < MAX_DEPTH


def as_owner(agent: AgentDef) -> Role:
    """The agent that the user talks to."""
    return Role(0, agent.response_prompt, agent.constraints, agent.output_schema)


def as_task(child: AgentDef, caller: AgentDef, role: Role) -> Role:
    """Its answer goes to the caller, so no reply style applies."""
    may_ask = role.may_ask if caller.subagent_questions == "propagate" else caller.subagent_questions == "answer"
    return Role(role.depth + 1, "", child.constraints, child.output_schema, may_ask)


def as_delegate(child: AgentDef, role: Role) -> Role:
    """It answers in the caller's place, so it takes over the caller's style, schema and rules."""
    return replace(role, depth=role.depth + 1, constraints=tuple(dict.fromkeys(child.constraints + role.constraints)))


def as_helper(role: Role) -> Role:
    """A copy, worker, spawned agent or planner: bound by the caller's rules, and with nobody to ask."""
    return Role(role.depth + 1, "", role.constraints, None, may_ask=False)


def accepting(agent: AgentDef, route: str) -> list[SubAgentDef]:
    """The enabled sub-agents that take `delegate`, or `task`, which stands for every other route."""
    return [entry for entry in agent.sub_agents if entry.enabled and entry.invoke in ("both", route)]


def declared_inputs(agent: AgentDef, team: Team) -> set[str]:
    """Its own and its folder parents'. No model sets a flow's parameter of such a name."""
    above = declared_inputs(parent, team) if (parent := team.agents.get(agent.parent_id or "")) else set()
    return above | {need.name for need in agent.inputs}
