"""What the model sees in the first request of a run, as far as the files tell it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, json
from msgspec.structs import replace

from studio.agents import built_in_tools, roles
from studio.agents.arguments import Field, schema_of
from studio.agents.listed_tools import ListedTools, bound_by
from studio.agents.prompt import system_prompt
from studio.agents.tool_names import wire_names
from studio.analysis.edits.structure import callers
from studio.analysis.ide.annotations import type_of
from studio.core.chat_format import tool_json
from studio.core.messages import ToolSchema
from studio.core.usage import estimate_tokens
from studio.errors import StudioError
from studio.project.definitions import MAX_DEPTH, AgentDef, ApiInterface, Config, FlowDef
from studio.project.snapshot import ProjectSnapshot
from studio.util.json_refs import inline_refs, with_enum_types

if TYPE_CHECKING:
    from studio.project.openapi.operations import Operation

Route = Literal["owner", "task", "delegate"]


class ToolView(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema
    tokens: int
    filled: tuple[str, ...] = ()  # a flow's parameters that inputs fill, which the model never sees
    path: str | None = None  # a flow's file and line
    line: int = 1


class ModelView(Struct, frozen=True):
    route: Route
    chain: tuple[str, ...]  # the ids of the agents that it is called through, from the top
    prompt: str
    tools: tuple[ToolView, ...]
    prompt_tokens: int  # every size is an estimate
    tokens: int  # of prompt and tools together
    unknown: tuple[str, ...]  # sentences on what only a run can know


def routes_of(project: ProjectSnapshot, agent_id: str) -> list[Route]:
    """Any agent can be run on its own. The other routes need a caller that offers them."""
    agent = project.find_agent(agent_id)
    others: tuple[Route, ...] = ("task", "delegate")
    return ["owner", *(route for route in others if _caller(project, agent, route))]


def model_view(
    project: ProjectSnapshot, agent_id: str, route: Route = "owner", caller_id: str | None = None
) -> ModelView:
    """The caller is by default its parent, else the first agent that links it. Raises StudioError if there is none."""
    agent, team = project.find_agent(agent_id), project.team
    chain = _chain(project, agent, route, caller_id)
    role, declared = roles.as_owner(chain[0][0]), roles.declared_inputs(chain[0][0], team)
    talks_to_user = True
    for (caller, _), (child, how) in pairwise(chain):
        talks_to_user &= how == "delegate"
        is_sticky = talks_to_user and any(entry.sticky and entry.agent_id == child.id for entry in caller.sub_agents)
        role = roles.as_delegate(child, role, is_sticky) if how == "delegate" else roles.as_task(child, caller, role)
        declared |= roles.declared_inputs(child, team)
    unknown = list(_unknown(agent))
    offered = [
        *built_in_tools.own_tools(agent, role),
        *(built_in_tools.hand_offs(agent, team, roles.declared_inputs(chain[0][0], team)) if role.may_hand_off else ()),
    ]
    tools: dict[str, ToolView] = {}
    for tool in [*_listed(agent, team.config, declared, unknown), *map(_offer, offered)]:
        tools.setdefault(tool.name, tool)
    prompt = system_prompt(agent, team, role)
    size = estimate_tokens(len(prompt.encode()))
    ids = tuple(caller.id for caller, _ in chain[:-1])
    total = size + sum(tool.tokens for tool in tools.values())
    return ModelView(route, ids, prompt, tuple(tools.values()), size, total, tuple(unknown))


def _caller(project: ProjectSnapshot, agent: AgentDef, route: str, wanted: str | None = None) -> AgentDef | None:
    able = [
        node.definition
        for node, entry in callers(project, agent.id)
        if entry in roles.accepting(node.definition, route) and (route == "task" or node.definition.delegate)
        if wanted in (None, node.place.id)
    ]
    return min(able, key=lambda caller: caller.id != agent.parent_id, default=None)


def _chain(
    project: ProjectSnapshot, agent: AgentDef, route: Route, caller_id: str | None
) -> list[tuple[AgentDef, str]]:
    """From the top: each agent and how it is called. Those in between take the same route where they can."""
    if route == "owner":
        return [(agent, route)]
    caller = _caller(project, agent, route, caller_id and project.find_agent(caller_id).id)
    if caller is None:
        raise StudioError(f"No agent can call `{agent.name}` by `{route}`.")
    chain: list[tuple[AgentDef, str]] = [(agent, route)]
    while caller.parent_id and len(chain) < MAX_DEPTH:
        parent = caller.parent_id
        how = next((how for how in (route, "task", "delegate") if _caller(project, caller, how, parent)), None)
        if how is None:
            break
        chain.insert(0, (caller, how))
        caller = project.team.agents[parent]
    return [(caller, "owner"), *chain]


def _listed(agent: AgentDef, config: Config, declared: set[str], unknown: list[str]) -> Iterator[ToolView]:
    for entry, rules in ListedTools(agent).offered():
        name = entry.name
        if entry.flow:
            yield _flow(name, entry.flow, declared | bound_by(rules), unknown)
        elif entry.api:
            yield _operation(name, config.api_interfaces[entry.api], entry.operations[0], declared | bound_by(rules))
        elif name == "query" and not agent.settings.database:
            # Only a flow that takes `context` can choose a database.
            start = agent.hooks.get("step_start")
            if start and any(parameter.name == "context" for parameter in start.parameters):
                yield _offer(built_in_tools.LISTED_BUILT_INS[name])
            unknown.append("`query` is offered only once the run has a database, which a hook or flow must choose.")
        elif name in built_in_tools.LISTED_BUILT_INS:
            yield _offer(built_in_tools.LISTED_BUILT_INS[name])


def _flow(name: str, flow: FlowDef, declared: set[str], unknown: list[str]) -> ToolView:
    fields = []
    for parameter in flow.parameters:
        if parameter.name != "context" and parameter.name not in declared:
            kind = type_of(parameter.annotation)
            try:
                schema_of([Field(parameter.name, kind)])
            except TypeError:
                kind = None
            if kind is None:
                unknown.append(
                    f"`{name}` sends the schema of `{parameter.annotation}`, which only its import can tell."
                )
            fields.append(Field(parameter.name, kind or Any, required=parameter.required))
    filled = tuple(parameter.name for parameter in flow.parameters if parameter.name in declared)
    return _view(name, flow.docstring, schema_of(fields), filled, flow.path, flow.line)


def _operation(name: str, api: ApiInterface, operation: "Operation", declared: set[str]) -> ToolView:
    signature = api.signature_of(operation)
    hidden = signature.with_namesakes(dict.fromkeys(declared, ""))
    shown = tuple(parameter for parameter in signature.parameters if parameter.argument not in hidden)
    filled = tuple(parameter.argument for parameter in signature.parameters if parameter.argument in hidden)
    return _view(name, operation.description, replace(signature, parameters=shown).schema(), filled)


def _offer(offer: built_in_tools.ToolDefinition) -> ToolView:
    return _view(offer.name, offer.description, offer.schema)


def _view(name: str, description: str, schema: dict[str, Any], *more: Any) -> ToolView:
    name, schema = wire_names([name])[name], with_enum_types(inline_refs(schema))
    sent = tool_json(ToolSchema(name, description, schema))
    return ToolView(name, description, schema, estimate_tokens(len(json.encode(sent))), *more)


def _unknown(agent: AgentDef) -> Iterator[str]:
    if start := agent.hooks.get("step_start"):
        yield f"`{start.name}` may add an Additional Context section to the prompt."
    for server in agent.mcp_interfaces:
        yield f"The MCP server `{server}` lists its tools when a run starts."
    for skill in agent.skills:
        if skill.auto_load and skill.tables:
            yield f"The skill `{skill.name}` gets the live schema of {', '.join(skill.tables)}."
        if not skill.auto_load and skill.tools:
            yield f"Reading the skill `{skill.name}` adds {', '.join(f'`{tool.name}`' for tool in skill.tools)}."
