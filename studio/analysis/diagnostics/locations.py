"""Finds where a file writes something that a definition holds, to put a Problem there."""

from studio.project.definitions import SubAgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import Source, YamlSource
from studio.project.problems import Problem, path_problem, problem_at
from studio.project.schema.entries import read_entry
from studio.project.schema.fields import SUB_AGENT, TOOL
from studio.project.schema.types import ObjectType, SpannedStr
from studio.project.yaml.tree import Document, KeyPath


def name_problem(source: Source, name: SpannedStr, code: str, message: str) -> Problem:
    """Make a Problem that marks a name in a file."""
    return problem_at(source.path, source.text, name.start, name.end, code, message)


def written_tool_name(node: AgentNode, name: str) -> SpannedStr | None:
    """Find a tool's name in the agent's own `tools`."""
    names = (entry["name"] for entry in node.source.values.get("tools", ()))
    return next((written for written in names if written.text == name), None)


def written_sub_agent_name(node: AgentNode, entry: SubAgentDef) -> SpannedStr | None:
    """Find a sub-agent's name in `sub_agents`. One that is only found in the folder is not written there."""
    for values in node.source.values.get("sub_agents", ()):
        name: SpannedStr = values["name"]
        product = values["lu"].text if "lu" in values else None
        if name.text == entry.name and product == entry.lu:
            return name
    return None


def sub_agent_problem(node: AgentNode, entry: SubAgentDef, child_path: str, code: str, message: str) -> Problem:
    """Make a Problem on the entry in `sub_agents`, or else on the sub-agent's own file."""
    name = written_sub_agent_name(node, entry)
    if name is None:
        return path_problem(child_path, code, message)
    return name_problem(node.source, name, code, message)


def sub_agent_option_problem(node: AgentNode, entry: SubAgentDef, option: str, code: str, message: str) -> Problem:
    """Make a Problem on one option of an entry in `sub_agents`."""
    document = node.source.document
    name = written_sub_agent_name(node, entry)
    steps = _option_steps(document, "sub_agents", SUB_AGENT, name, option) if name else ("sub_agents",)
    return document.key_problem(steps, code, message)


def tool_option_steps(source: YamlSource, tool: str, option: str) -> KeyPath:
    """Give the path to an option, in the first entry of `tools` that sets it for that tool."""
    for entry in source.values.get("tools", ()):
        if entry["name"].text == tool and option in entry:
            return _option_steps(source.document, "tools", TOOL, entry["name"], option)
    return ("tools",)


def _option_steps(document: Document, key: str, record: ObjectType, name: SpannedStr, option: str) -> KeyPath:
    for index, item in enumerate(document.items([key])):
        entry = read_entry(item, record)
        if entry and entry.name and entry.name.start == name.start:
            return (key, index, *entry.path_to(option))
    return (key,)
