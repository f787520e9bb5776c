"""Keys of one agent that are well formed, and still wrong or costly."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from studio.agents import built_in_tools
from studio.agents.roles import accepting, as_owner
from studio.analysis.diagnostics.locations import name_problem, sub_agent_option_problem, written_tool_name
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, remove_key
from studio.analysis.diagnostics.registry import agent_check, yaml_fix
from studio.project.definitions import OFFERED_BY, SubAgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem, define_code, has_error
from studio.project.schema.output_schema import find_schema_error
from studio.project.snapshot import ProjectSnapshot

if TYPE_CHECKING:
    from studio.analysis.edits.changes import TextEdit

NO_SECONDARY_MODEL = define_code(
    "no-secondary-model", "info", "Workers run on the agent's main model, which may cost more than you expect."
)
INVALID_OUTPUT_SCHEMA = define_code("invalid-output-schema", "error", "`output_schema` is not a valid JSON Schema.")
DELEGATE_OFF = define_code(
    "delegate-off", "warning", "A sub-agent accepts only `delegate`, which its parent does not offer."
)
NO_DELEGATE_TAKER = define_code(
    "no-delegate-taker", "warning", "`delegate` is on, but no enabled sub-agent accepts it."
)
TOOL_COLLISION = define_code(
    "tool-collision", "error", "Two tools of one agent have the same name, so one would hide the other."
)
IDLE_RESPONSE_PROMPT = define_code(
    "idle-response-prompt", "warning", "A sub-agent's `response_prompt` is not used when its parent calls it."
)

yaml_fix(NO_DELEGATE_TAKER, "planning-in-sub-agent")(remove_key)


@agent_check
def check_output_schema(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    if error := find_schema_error(node.definition.output_schema):
        yield node.source.document.key_problem(["output_schema", *error.steps], INVALID_OUTPUT_SCHEMA, error.message)


@agent_check
def check_workers(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report workers that run on the agent's main model."""
    settings = node.definition.settings
    if node.definition.workers and not settings.secondary_model:
        message = (
            f"Workers will run on `{settings.llm_interface}`. Set `settings.secondary_model` to use a cheaper model."
        )
        yield node.source.document.key_problem(["allow_sub_agents"], NO_SECONDARY_MODEL, message)


@agent_check
def check_delegate(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a `delegate` that no sub-agent accepts, and a sub-agent that needs it while it is off."""
    agent = node.definition
    if node.missing or has_error(node.source.problems):
        return  # the broken part may be the very one that is lacking
    if agent.delegate:
        if not accepting(agent, "delegate"):
            message = (
                "No enabled sub-agent accepts `delegate`, so it is not offered. Add one that does, or remove this."
            )
            yield node.source.document.key_problem(["delegate"], NO_DELEGATE_TAKER, message)
        return
    for entry in agent.sub_agents:
        if entry.enabled and entry.invoke == "delegate":
            message = (
                f"`{entry.name}` can never be called: it accepts only `delegate`, and that is off. "
                "Set `delegate: true`."
            )
            yield sub_agent_option_problem(node, entry, "invoke", DELEGATE_OFF, message)


@yaml_fix(DELEGATE_OFF)
def make_callable(context: FixContext) -> Iterator[Fix]:
    yield context.set_value("Turn on delegate", ["delegate"], True)
    yield context.set_value("Call it by task", context.steps, "task")


@agent_check
def check_response_prompt(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    if node.place.parent_id and node.definition.response_prompt.strip():
        message = "`response_prompt` has no effect in a folder sub-agent: the top-level agent's is used."
        yield node.source.document.key_problem(["response_prompt"], IDLE_RESPONSE_PROMPT, message)


@yaml_fix(IDLE_RESPONSE_PROMPT)
def move_response_prompt(context: FixContext) -> Iterator[Fix]:
    """Offer to move the text to `constraints`, which a sub-agent does follow, or to remove it."""
    from studio.analysis.edits.changes import edited
    from studio.analysis.edits.values import append_item, edits_between, remove_value, set_value

    path = context.path
    prompt = context.source.values["response_prompt"]
    constraints = context.source.values.get("constraints")

    def make_edits(text: str) -> "list[TextEdit]":
        if isinstance(constraints, list):
            addition = append_item(text, ["constraints"], prompt.strip(), path)
        else:
            joined = f"{constraints.rstrip()}\n{prompt}" if constraints else prompt
            addition = set_value(text, ["constraints"], joined, path)
        new = edited(text, addition)
        new = edited(new, remove_value(new, ["response_prompt"], path))
        return edits_between(path, text, new)

    yield context.edit("Move to constraints", make_edits)
    yield from remove_key(context)


@agent_check
def check_tool_names(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a name that two of the agent's tools share."""
    agent = node.definition
    listed = {tool.name for tool in agent.listed_tools}
    names_own_tools = agent.spawners or any(entry.as_tool for entry in agent.sub_agents)
    if listed.isdisjoint(OFFERED_BY) and not names_own_tools:
        return
    listed.difference_update(tool.name for tool in agent.listed_tools if not tool.enabled)
    described = dict.fromkeys(listed, "a listed tool")  # by name: what has it so far
    tools = [*built_in_tools.own_tools(agent, as_owner(agent)), *built_in_tools.hand_offs(agent, project.team)]
    # Those whose name the author chose come last, so that they get the Problem.
    for tool in sorted(tools, key=lambda tool: tool.target is not None):
        description = _describe_tool(tool)
        if tool.name in described:
            message = f"`{tool.name}` names both {described[tool.name]} and {description}. Rename one."
            yield _collision_problem(node, tool, message)
        described[tool.name] = description


def _describe_tool(tool: built_in_tools.ToolDefinition) -> str:
    if tool.target is None:
        return "one of the agent's own tools"
    kind = "sub-agent" if isinstance(tool.target, SubAgentDef) else "spawner"
    return f"the {kind} `{tool.target.name}`"


def _collision_problem(node: AgentNode, tool: built_in_tools.ToolDefinition, message: str) -> Problem:
    document = node.source.document
    if isinstance(tool.target, SubAgentDef):
        return sub_agent_option_problem(node, tool.target, "as_tool", TOOL_COLLISION, message)
    if tool.target:
        return document.key_problem(["spawners", tool.target.name, "tool_name"], TOOL_COLLISION, message)
    if name := written_tool_name(node, tool.name):
        return name_problem(node.source, name, TOOL_COLLISION, message)
    return document.key_problem(["skills"], TOOL_COLLISION, message)
