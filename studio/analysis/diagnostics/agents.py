"""Keys of one agent that are well formed and still wrong or costly."""

from collections.abc import Iterator

from studio.agents import built_in_tools
from studio.agents.roles import accepting, as_owner
from studio.analysis.diagnostics.entries import option_problem, word_problem
from studio.project.definitions import HOOK_FIELDS, OFFERED_BY, SubAgentDef
from studio.project.loading.agent_builder import AgentNode, hook_uses
from studio.project.problems import Problem, problem_at
from studio.project.schema.output_schema import schema_fault
from studio.project.snapshot import Project

_FIELDS = frozenset(field for fields in HOOK_FIELDS.values() for field in fields)


def check_output_schema(node: AgentNode, project: Project) -> Iterator[Problem]:
    if fault := schema_fault(node.definition.output_schema):
        steps, message = fault
        yield node.source.document.key_problem(["output_schema", *steps], "invalid-output-schema", message)


def check_workers(node: AgentNode, project: Project) -> Iterator[Problem]:
    settings = node.definition.settings
    if node.definition.workers and not settings.secondary_model:
        message = (
            f"Workers will run on `{settings.llm_interface}`. Set `settings.secondary_model` to use a cheaper model."
        )
        yield node.source.document.key_problem(["allow_sub_agents"], "no-secondary-model", message)


def check_routes(node: AgentNode, project: Project) -> Iterator[Problem]:
    agent = node.definition
    if node.missing or any(problem.severity == "error" for problem in node.source.problems):
        return  # the broken part may be the very one that is lacking
    if agent.delegate and not accepting(agent, "delegate"):
        message = "No enabled sub-agent accepts `delegate`, so it is not offered. Add one that does, or remove this."
        yield node.source.document.key_problem(["delegate"], "no-delegate-taker", message)
    for entry in () if agent.delegate else agent.sub_agents:
        if entry.enabled and entry.invoke == "delegate":
            message = f"`{entry.name}` can never be called: it accepts only `delegate`, and that is off."
            yield option_problem(node, entry, "invoke", "delegate-off", f"{message} Set `delegate: true`.")


def check_response_prompt(node: AgentNode, project: Project) -> Iterator[Problem]:
    if node.place.parent_id and node.definition.response_prompt.strip():
        message = "`response_prompt` has no effect in a folder sub-agent: the top-level agent's is used."
        yield node.source.document.key_problem(["response_prompt"], "idle-response-prompt", message)


def check_references(node: AgentNode, project: Project) -> Iterator[Problem]:
    if node.definition.search_reference and not node.definition.references:
        message = f"No search can find anything: there is no Markdown file in `{node.place.home}/References/`. Add one."
        yield node.source.document.key_problem(["search_reference"], "no-references", message)


def check_hook_fields(node: AgentNode, project: Project) -> Iterator[Problem]:
    agent = node.definition
    suspects = {need.name for need in agent.inputs if need.required and need.name in _FIELDS}
    if not (suspects := suspects.difference(node.source.values.get("inputs", ()))):
        return
    for hook, flow in hook_uses(agent.hooks, agent.listed_tools):
        for parameter in flow.parameters:
            if parameter.required and parameter.name in suspects.difference(HOOK_FIELDS[hook]):
                message = (
                    f"`{flow.name}` takes `{parameter.name}`, which `{hook}` does not pass, so it becomes a required "
                    f"input. This hook's fields are {', '.join(f'`{field}`' for field in HOOK_FIELDS[hook])}."
                )
                written = node.source.values.get("hooks", {}).get(hook) if agent.hooks.get(hook) is flow else None
                uses = (one for one in node.references if one.refers == "hook" and one.name == flow.name)
                use = next(one for one in uses if written is None or one.start == written.start)
                text = project.sources[use.path].text
                yield problem_at(use.path, text, use.start, use.end, "foreign-hook-field", message)


def check_tool_names(node: AgentNode, project: Project) -> Iterator[Problem]:
    agent, document = node.definition, node.source.document
    listed = {tool.name for tool in agent.listed_tools}
    if listed.isdisjoint(OFFERED_BY) and not (agent.spawners or any(one.as_tool for one in agent.sub_agents)):
        return
    listed.difference_update(tool.name for tool in agent.listed_tools if not tool.enabled)
    owners = dict.fromkeys(listed, "a listed tool")
    found = [*built_in_tools.own_tools(agent, as_owner(agent)), *built_in_tools.hand_offs(agent, project.team)]
    for offer in sorted(found, key=lambda offer: offer.target is not None):
        target = offer.target
        kind = "one of the agent's own tools"
        if target:
            kind = f"the {'sub-agent' if isinstance(target, SubAgentDef) else 'spawner'} `{target.name}`"
        if offer.name in owners:
            message = f"`{offer.name}` names both {owners[offer.name]} and {kind}. Rename one."
            if isinstance(target, SubAgentDef):
                yield option_problem(node, target, "as_tool", "tool-collision", message)
            elif target:
                yield document.key_problem(["spawners", target.name, "tool_name"], "tool-collision", message)
            else:
                written = (one["name"] for one in node.source.values.get("tools", ()))
                word = next((word for word in written if word.text == offer.name), None)
                at_skills = document.key_problem(["skills"], "tool-collision", message)
                yield word_problem(node, word, "tool-collision", message) if word else at_skills
        owners[offer.name] = kind
