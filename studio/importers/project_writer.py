"""A draft as the files of a project."""

import json
import posixpath
from collections import Counter, deque
from typing import Any, get_args

from studio.analysis.edits.coding_agent_guide import GUIDE_FILE, guide_text
from studio.analysis.edits.yaml.writer import Writer, inline
from studio.importers.draft import Draft, DraftAgent, DraftModel, NameAllocator, ServerAccess
from studio.project.definitions import MAX_DEPTH
from studio.project.loading.agent_builder import DEFAULT_SETTINGS
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, node_of
from studio.protocol.import_report import ImportReport, NoteKind

PRODUCT = "team"  # links name their Data Product, so it must not depend on what the project's folder is called
_GUARDS = '''"""Guards that ask before a call to an MCP tool, unless it is among those that need no approval."""

from fnmatch import fnmatchcase


def _among(tool_name: str, server: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(tool_name, f"MCP__{server}__{pattern}") for pattern in patterns)
'''


def project_files(draft: Draft) -> tuple[dict[str, str], tuple[str, ...]]:
    """Write a draft as texts by path. Also returns the agents' addresses."""
    writer = _ProjectWriter(draft)
    for agent in writer.parents:
        writer.write(agent)
    files = writer.files
    files["studio.yaml"] = _yaml({"llm_interfaces": writer.interfaces, "mcp_interfaces": draft.servers or None}, "\n")
    files[GUIDE_FILE] = guide_text()
    if writer.guards:
        files[f"{PRODUCT}/Flows/tool_guards.py"] = "\n\n".join([_GUARDS, *writer.guards])
    for name, (description, text) in draft.skills.items():
        files[f"{PRODUCT}/AI/Skills/{name}.md"] = f"---\n{_yaml({'description': description})}---\n\n{text}"
    return files, tuple(writer.addresses.values())


def report_text(report: ImportReport) -> str:
    """The report as Markdown, for the new project."""
    lines = [f"# Import from {' and '.join(report.formats)}", ""]
    lines += [f"Start with `{report.agents[0]}`. Files and lines below are those of the source."]
    for kind in get_args(NoteKind):
        notes = [f"- `{note.path}:{note.line}` {note.message}" for note in report.notes if note.kind == kind]
        lines += ["", f"## {kind.capitalize()}", "", *(notes or ["Nothing."])]
    return "\n".join(lines) + "\n"


def _yaml(values: dict[str, Any], gap: str = "") -> str:
    """Write the values that are not None as YAML, with `gap` between the top-level keys."""
    nodes = {key: _with_short_lists_inline(node_of(value)) for key, value in values.items() if value is not None}
    return gap.join(f"{key}:{Writer().after_key(node, 0)}\n" for key, node in nodes.items())


def _with_short_lists_inline(node: Node, in_list: bool = False) -> Node:
    """Mark each short list, and each short entry of a list, to be written on one line."""
    if isinstance(node, Mapping | Sequence):
        for item in node.items:
            _with_short_lists_inline(item, isinstance(node, Sequence))
        short = all(isinstance(item, Scalar) for item in node.items) and len(inline(node)) <= 90
        node.flow = short and (in_list or isinstance(node, Sequence))
    return node


def _folder_parents(agents: list[DraftAgent]) -> dict[DraftAgent, DraftAgent | None]:
    """Choose in whose folder each agent lies, parents first. None means top-level.

    If `a` calls `b` and `c`, and both call `d`, then `b` and `c` lie in the folder of `a`. `d` has two callers, so it
    is top-level and they link to it. So is an agent that starts a cycle, or that would lie too deep.
    """
    callers: Counter[DraftAgent] = Counter()
    for agent in agents:
        callers.update(child for child in agent.links if child is not agent)
    parents: dict[DraftAgent, DraftAgent | None] = {}
    # An agent that others call is a starting point only if none of them can be reached otherwise.
    uncalled = [agent for agent in agents if not callers[agent]]
    for start in [*agents[:1], *uncalled, *agents]:
        if start in parents:
            continue
        parents[start] = None
        queue = deque([(start, 0)])
        while queue:
            agent, depth = queue.popleft()
            for child, link in agent.links.items():
                if depth >= MAX_DEPTH:
                    link.origin.approximated(
                        f"A run at depth {MAX_DEPTH} cannot hand off, so a turn that starts at `{start.name}`"
                        f" does not get from `{agent.name}` to `{child.name}`."
                    )
                if child not in parents:
                    parents[child] = agent if callers[child] == 1 and depth < MAX_DEPTH else None
                    queue.append((child, depth + 1))
    return parents


class _ProjectWriter:
    """Writes the agents' files, and collects the model interfaces and guards that they need."""

    def __init__(self, draft: Draft) -> None:
        self.parents = _folder_parents(draft.agents)
        self.files: dict[str, str] = {}
        self.interfaces: dict[str, dict[str, Any]] = {}
        self.guards: list[str] = []
        self.addresses: dict[DraftAgent, str] = {}
        self._settings: dict[DraftAgent | None, dict[str, Any]] = {None: DEFAULT_SETTINGS}
        # Each MCP server and option that an agent, or one above it, sets in `tools`.
        self._options_set: dict[DraftAgent | None, set[tuple[str, str]]] = {None: set()}
        self._model_names = NameAllocator("model")
        self._models: dict[str, str] = {}
        self._guard_names: dict[str, str] = {}

    def write(self, agent: DraftAgent) -> None:
        parent = self.parents[agent]
        address = f"{self.addresses[parent]}/{agent.name}" if parent else agent.name
        self.addresses[agent] = address
        folder = f"{PRODUCT}/AI/Agents/{address.replace('/', '/Subagents/')}"
        path = f"{folder}.yaml" if parent else f"{folder}/agent.yaml"
        self._options_set[agent] = set(self._options_set[parent])
        rules = []
        for server in agent.servers:
            rules += self._rules(agent, server)
        delegates = any(link.invoke != "task" for child, link in agent.links.items() if child is not agent)
        self.files[path] = _yaml(
            {
                "description": agent.description.strip() or None,
                **self._prompt(agent, path),
                "mcp_interfaces": [_server_entry(*entry) for entry in agent.servers.items()] or None,
                "tools": [*dict.fromkeys(agent.tools), *rules],
                "sub_agents": self._sub_agents(agent) or None,
                "delegate": delegates or None,
                "copies": None if agent in agent.links else False,
                **agent.options,
                "settings": self._own_settings(agent, parent) or None,
            }
        )

    def _prompt(self, agent: DraftAgent, path: str) -> dict[str, str | None]:
        """The prompt's key. It gets a file of its own where YAML could only hold it as one long line of escapes."""
        prompt = agent.prompt
        fits_a_file = not any(character in prompt for character in "\r\0\ufeff")
        if "\n" in prompt and fits_a_file and not Writer().after_key(node_of(prompt), 0).startswith(" |"):
            file = f"{PRODUCT}/Prompts/{agent.name}.md"
            self.files[file] = prompt
            return {"system_prompt_file": posixpath.relpath(f"/{file}", posixpath.dirname(f"/{path}"))}
        return {"system_prompt": prompt or None}

    def _sub_agents(self, agent: DraftAgent) -> list[dict[str, Any]]:
        """The `sub_agents` entries. A folder sub-agent with the default route needs none."""
        entries = []
        for child, link in agent.links.items():
            if child is agent:
                link.origin.approximated(f"`{agent.name}` names itself, so `task` may run a copy of it.")
                continue
            if link.invoke != "task" and child.options.get("output_schema") != agent.options.get("output_schema"):
                link.origin.approximated(
                    f"After `delegate`, the answer follows the output schema of `{agent.name}`, if any, not that"
                    f" of `{child.name}`. `invoke: task` would keep the latter."
                )
            options: dict[str, Any] = {}
            if self.parents[child] is None:
                options["lu"] = PRODUCT
            if link.invoke != "both":
                options["invoke"] = link.invoke
            if link.as_tool:
                options["as_tool"] = True
            if options:
                entries.append({"name": child.name, **options})
        return entries

    def _own_settings(self, agent: DraftAgent, parent: DraftAgent | None) -> dict[str, Any]:
        """The settings that differ from the parent's.

        A sub-agent inherits settings here, so what only its parent sets is put back to the default.
        """
        assert agent.model
        wanted = {"llm_interface": self._interface(agent.model)} | agent.settings
        wanted = {
            key: self._interface(value) if isinstance(value, DraftModel) else value for key, value in wanted.items()
        }
        inherited = self._settings[parent]
        wanted |= {key: value for key, value in DEFAULT_SETTINGS.items() if key not in wanted and value is not None}
        self._settings[agent] = {**inherited, **wanted}
        return {key: value for key, value in wanted.items() if value != inherited[key]}

    def _interface(self, model: DraftModel) -> str:
        """The name of a model's interface, added if it is new.

        The first is `default`, which Connect a model… replaces.
        """
        identity = repr([model.interface, *(other.interface for other in model.fallback)])
        if identity not in self._models:
            name = self._model_names.claim(model.name if self._models else "default")
            self._models[identity] = name
            self.interfaces[name] = dict(model.interface)
            if model.fallback:
                self.interfaces[name]["fallback"] = list(dict.fromkeys(map(self._interface, model.fallback)))
        return self._models[identity]

    def _rules(self, agent: DraftAgent, server: str) -> list[dict[str, Any]]:
        """The `tools` entries for a server. A sub-agent inherits guards here, so its parent's are turned off."""
        access = agent.servers[server]
        rules: dict[str, dict[str, Any]] = {}
        if access.ask:
            rules["*"] = {"before": self._guard(server, access.unasked)} if access.unasked else {"approve": True}
        for pattern in access.always_asked:
            rules.setdefault(pattern, {})["approve"] = True
        for option, off in (("before", "none"), ("approve", False)):
            if (server, option) in self._options_set[self.parents[agent]]:
                rules.setdefault("*", {}).setdefault(option, off)
        for options in rules.values():
            self._options_set[agent].update((server, option) for option in options)
        rules |= {pattern: {"enabled": False} for pattern in access.denied}
        return [{"name": f"MCP__{server}__{pattern}", **options} for pattern, options in rules.items()]

    def _guard(self, server: str, unasked: list[str]) -> str:
        """The name of a flow that asks about each call except to these tools, added if it is new."""
        items = "".join(f"        {json.dumps(pattern)},\n" for pattern in dict.fromkeys(unasked))
        body = (
            f"    without_approval = [\n{items}    ]\n"
            f'    return "ALLOW" if _among(tool_name, "{server}", without_approval) else "ASK"\n'
        )
        if body not in self._guard_names:
            name = f"guard_{len(self.guards) + 1}_{server.replace('-', '_')}"
            self._guard_names[body] = name
            self.guards.append(f'def {name}(tool_name: str) -> str:\n    """Decide on a call to {server}."""\n{body}')
        return self._guard_names[body]


def _server_entry(server: str, access: ServerAccess) -> str | dict[str, Any]:
    """An agent's `mcp_interfaces` entry, with its allow-list if it has one."""
    return server if access.only is None else {server: {"tools": list(dict.fromkeys(access.only))}}
