"""The lines of a file that stand for a breakpoint."""

from collections.abc import Iterator

from studio.journal.debugging import Breakpoint
from studio.project.problems import line_and_column
from studio.project.snapshot import Project
from studio.project.sources import AgentSource
from studio.project.yaml_tree import Document, Mapping, Scalar, Sequence, follow

WHERE = "A breakpoint goes on an agent's first line, its system_prompt, a tools entry, or the def of a tool's flow."


def breakable_lines(project: Project, path: str) -> dict[int, list[Breakpoint]]:
    agents, source = project.team.agents.values(), project.sources.get(path)
    if path.endswith(".py"):
        flows = (tool.flow for agent in agents for tool in agent.listed_tools)
        return {flow.line: [Breakpoint("tool", tool=flow.name)] for flow in flows if flow and flow.path == path}
    agent = next((agent for agent in agents if agent.path == path), None)
    if agent is None or not isinstance(source, AgentSource):
        return {}
    placed = [(name.start, Breakpoint("tool", agent.id, _called(name.value))) for name in _tools(source.document)]
    if prompt := source.document.entry(["system_prompt"]):
        placed.append((prompt[0].start, Breakpoint("model", agent.id)))
    lines: dict[int, list[Breakpoint]] = {}
    for offset, point in placed:
        lines.setdefault(line_and_column(source.text, offset)[0], []).append(point)
    return lines | {1: [Breakpoint("agent", agent.id)]}


def _tools(document: Document) -> Iterator[Scalar]:
    listed = document.find(["tools"])
    entries = follow(listed) if listed else None
    for entry in map(follow, entries.items if isinstance(entries, Sequence) else ()):
        name = entry.items[0] if isinstance(entry, Mapping) and entry.items else entry
        if isinstance(name, Scalar) and not name.unset and "*" not in name.value:
            yield name


def _called(listed: str) -> str:
    return listed.split("__")[-1] if listed.startswith("LU__") else listed
