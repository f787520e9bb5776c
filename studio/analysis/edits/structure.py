"""The shape of a team: links, routes, copies and deletions. `renaming` and `moving` hold the rest.

Agents are given by id or address. What cannot be done raises a StudioError that says why.
"""

import posixpath
from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from studio.analysis.edits.changes import Change, DeleteFile, PutFile, is_under
from studio.analysis.edits.create import agent_name_error, name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.update_references import agent_files, files_naming, follow_paths
from studio.analysis.edits.undo import contents
from studio.analysis.edits.values import append_item, remove_value, set_value
from studio.analysis.edits.yaml.transforms import entry_name, read_alone
from studio.errors import StudioError
from studio.project.definitions import AgentDef, Invoke, SubAgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.schema.fields import SUB_AGENT
from studio.project.schema.types import Entry
from studio.project.snapshot import Project
from studio.util.positions import line_end

ROUTE_KEYS = ("enabled", "invoke", "as_tool")
_ENTRY = Entry(SUB_AGENT)


def node_of_agent(project: Project, agent: str) -> AgentNode:
    return project.nodes[project.find_agent(agent).id]


def subtree(project: Project, top: AgentDef) -> list[AgentNode]:
    """The agent and those whose files lie under it."""
    return [node for agent_id, node in project.nodes.items() if is_under(agent_id, top.id)]


def callers(project: Project, agent_id: str) -> list[tuple[AgentNode, SubAgentDef]]:
    """Each agent that has it as a sub-agent: by folder, as a sibling or by a link."""
    nodes = project.nodes.values()
    return [(node, entry) for node in nodes for entry in node.definition.sub_agents if entry.agent_id == agent_id]


def written_entries(node: AgentNode, wanted: str | int) -> Iterator[tuple[int, dict[str, Any]]]:
    """The place and the plain values of each `sub_agents` entry that has this name or place."""
    for index, item in enumerate(node.source.document.items(["sub_agents"])):
        if wanted in (index, str(entry_name(item, _ENTRY)).strip()) and (values := read_alone(item, _ENTRY)[0]):
            yield index, values


def entry_for(node: AgentNode, name: str, lu: str | None) -> tuple[int | None, dict[str, Any]]:
    return next((pair for pair in written_entries(node, name) if pair[1].get("lu") == lu), (None, {"name": name}))


def linkable(project: Project, parent_id: str) -> list[AgentDef]:
    """The top-level agents that `link_agent` accepts."""
    parent = project.find_agent(parent_id)
    taken = {parent.id, *(entry.agent_id for entry in parent.sub_agents)}
    return [agent for agent in project.team.agents.values() if agent.parent_id is None and agent.id not in taken]


def link_agent(project: Project, parent_id: str, agent_id: str) -> Change:
    """Makes a top-level agent, of any Data Product, a sub-agent of the parent."""
    parent, agent = project.find_agent(parent_id), project.find_agent(agent_id)
    if agent.parent_id is not None:
        raise StudioError(f"Only a top-level agent can be linked. `{agent.address}` is a sub-agent: move it instead.")
    if not any(other is agent for other in linkable(project, parent.id)):
        cause = "cannot be its own sub-agent" if agent is parent else f"is already a sub-agent of `{parent.name}`"
        raise StudioError(f"`{agent.name}` {cause}.")
    work = Refactoring(project, f"Link {agent.name}")
    work.edit(parent.path, append_item, ["sub_agents"], {"name": agent.name, "lu": agent.product})
    return work.change()


def remove_entry(project: Project, parent_id: str, name: str, lu: str | None = None) -> Change:
    """Removes a link, a sibling or a missing sub-agent from `sub_agents`. No file is deleted."""
    parent = node_of_agent(project, parent_id)
    index, _ = entry_for(parent, name, lu)
    if index is None:
        raise StudioError(f"`sub_agents` of `{parent.place.name}` has no entry `{name}`.")
    work = Refactoring(project, f"Remove {name} from {parent.place.name}")
    work.edit(parent.place.path, remove_value, ["sub_agents", index])
    return work.change()


def set_muted(project: Project, parent_id: str, child_id: str, muted: bool) -> Change:
    return _adjust(project, parent_id, child_id, "Mute" if muted else "Unmute", {"enabled": not muted})


def set_route(
    project: Project, parent_id: str, child_id: str, invoke: Invoke | None = None, as_tool: bool | None = None
) -> Change:
    """What is None stays as it is."""
    options = {key: value for key, value in (("invoke", invoke), ("as_tool", as_tool)) if value is not None}
    return _adjust(project, parent_id, child_id, "Change the route to", options)


def _adjust(project: Project, parent_id: str, child_id: str, verb: str, options: dict[str, Any]) -> Change:
    parent, child = node_of_agent(project, parent_id), project.find_agent(child_id)
    entry = next((entry for entry in parent.definition.sub_agents if entry.agent_id == child.id), None)
    if entry is None:
        raise StudioError(f"`{child.name}` is not a sub-agent of `{parent.place.name}`.")
    work, path = Refactoring(project, f"{verb} {child.name}"), parent.place.path
    options = {key: value for key, value in options.items() if value != getattr(entry, key)}
    index, written = entry_for(parent, entry.name, entry.lu)
    defaults = [key for key, value in options.items() if value == SUB_AGENT.keys[key].default]
    if index is None:
        if options:
            work.edit(path, append_item, ["sub_agents"], written | options)
        return work.change()
    for key in (key for key in options if key not in defaults):
        work.edit(path, set_value, ["sub_agents", index, key], options[key])
    if defaults:
        unset_options(work, parent, index, written | options, defaults)
    return work.change()


def unset_options(work: Refactoring, parent: AgentNode, index: int, values: dict[str, Any], keys: list[str]) -> None:
    """Of the `sub_agents` entry with these values. The whole entry goes if it would only repeat a file's name."""
    place = parent.place
    if values.keys() == {"name", *keys} and values["name"] in place.children and not _keeps_bare_name(parent, index):
        work.edit(place.path, remove_value, ["sub_agents", index])
    else:
        for key in keys:
            work.edit(place.path, remove_value, ["sub_agents", index, key])


def _keeps_bare_name(parent: AgentNode, index: int) -> bool:
    """It does if it has a comment, or if the author lists every sub-agent, with options or without."""
    item, text = parent.source.document.items(["sub_agents"])[index], parent.source.text
    entries = parent.source.values["sub_agents"]
    lists_all = {entry["name"].text for entry in entries}.issuperset(parent.place.children)
    return "#" in text[item.start : line_end(text, item.end)] or (lists_all and 1 in map(len, entries))


def agent_name_taken(project: Project, node: AgentNode, name: str, own: bool = False) -> str | None:
    """What is wrong with the name for an agent beside this one or, with `own`, for this one."""
    place = node.place
    taken = [
        entry.name
        for caller, _ in callers(project, place.id)
        for entry in caller.definition.sub_agents
        if not (own and entry.agent_id == place.id)
    ]
    if place.parent_id and posixpath.dirname(place.path) == place.home:
        taken.append("agent")
    if place.parent_id or (own and name.lower() == place.name.lower()):
        return name_error(name, taken)
    return agent_name_error(project, place.product, name) or name_error(name, taken if own else ())


def move_files(work: Refactoring, node: AgentNode, folder: str, top_level: bool) -> None:
    """`folder` is the agent's new one. A sub-agent's file lies beside it, and a top-level agent's inside."""
    place = node.place
    work.move(place.folder, folder)
    if place.parent_id:
        ending = posixpath.splitext(place.path)[1]
        work.move(place.path, f"{folder}/agent{ending}" if top_level else folder + ending)
    work.open_path = work.moved(place.path)


def copy_name(project: Project, agent_id: str) -> str:
    """A free name for a duplicate."""
    node = node_of_agent(project, agent_id)
    stem = "agent" if name_error(node.place.name[:50]) else node.place.name[:50]
    names = (f"{stem}-copy" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(name for name in names if not agent_name_taken(project, node, name))


def duplicate_agent(project: Project, agent_id: str, name: str | None = None) -> Change:
    """A copy beside the agent, with its sub-agents, skills, references and route. Its tests stay with the original."""
    node = node_of_agent(project, agent_id)
    place, name = node.place, copy_name(project, agent_id) if name is None else name
    raise_if_error(agent_name_taken(project, node, name))
    # The copies read as the originals would if they moved there.
    moved = Refactoring(project, "")
    folder = posixpath.join(posixpath.dirname(place.folder), name)
    if (project.root / folder).exists():
        raise StudioError(f"{folder} already exists, so nothing was changed.")
    move_files(moved, node, folder, place.parent_id is None)
    follow_paths(moved, {})
    nodes = subtree(project, node.definition)
    texts = {
        path: moved.text_of(path)
        for path, source in project.sources.items()
        if source.text and moved.moved(path) != path
    }
    tests = [f"{inner.place.folder}/Evals" for inner in nodes]
    try:
        files = [file for move in moved.moves for file in contents(project.root, move.path, texts)]
    except OSError as error:
        raise StudioError(f"{error.filename} cannot be copied: {error.strerror}.") from error
    copies: list[PutFile] = [
        replace(file, path=moved.moved(file.path))
        for file in files
        if (file.data is not None or file.link) and not any(is_under(file.path, folder) for folder in tests)
    ]
    work = Refactoring(project, f"Duplicate {place.name}")
    if place.parent_id:
        parent = project.nodes[place.parent_id]
        if len(written := entry_for(parent, place.name, None)[1]) > 1:
            work.edit(parent.place.path, append_item, ["sub_agents"], written | {"name": name})
    return Change(work.title, (*work.change().edits, *copies), moved.open_path)


def delete_agent(project: Project, agent_id: str) -> Refactoring:
    """Deletes its file and folder, and the `sub_agents` entries that name it. `notes` say what else refers to it."""
    node = node_of_agent(project, agent_id)
    place, work = node.place, Refactoring(project, f"Delete {node.place.name}")
    gone = {inner.place.id for inner in subtree(project, node.definition)}
    paths = [place.path] * bool(place.parent_id) + [place.folder] * (project.root / place.folder).exists()
    work.moves += map(DeleteFile, paths)
    work.lost.agents |= gone

    def stays(path: str) -> bool:
        return not any(is_under(path, deleted) for deleted in paths)

    work.require_readable(filter(stays, agent_files(project, place.home if place.parent_id else "")), place.name)
    if len(gone) > 1:
        work.notes.append(
            f"Its sub-agents go too: {', '.join(sorted(project.nodes[one].place.name for one in gone - {place.id}))}."
        )
    for caller, entry in callers(project, place.id):
        if stays(caller.place.path) and (index := entry_for(caller, entry.name, entry.lu)[0]) is not None:
            work.edit(caller.place.path, remove_value, ["sub_agents", index])
            work.notes.append(f"`{caller.place.address}` lists it in `sub_agents`. That entry is removed.")
    work.notes += (f"{path} names it, and stays as it is." for path in files_naming(project, gone) if stays(path))
    files = (
        (found.path, found.target[2])
        for found in project.references()
        if found.target and found.target[0] in ("file", "database")
    )
    work.notes += (
        f"{path} uses {file}, which goes too." for path, file in dict.fromkeys(files) if stays(path) and not stays(file)
    )
    return work.checked()
