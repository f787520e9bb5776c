"""A draft as the files of a project."""

import json
import posixpath
from collections import Counter, deque
from typing import Any, get_args

from studio.analysis.edits.yaml.writer import Writer, inline
from studio.importers.draft import Draft, DraftAgent, DraftModel, NameAllocator, ServerAccess
from studio.project.definitions import MAX_DEPTH
from studio.project.loading.agent_builder import DEFAULT_SETTINGS
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, node_of
from studio.protocol.import_report import ImportReport, NoteKind

PRODUCT = "team"  # links name their Data Product, so it must not depend on what the project's folder is called
_GUARDS = '''"""Limits on MCP tools that a `tools` entry cannot state."""

from fnmatch import fnmatchcase


def _among(tool_name: str, server: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(tool_name, f"MCP__{server}__{pattern}") for pattern in patterns)
'''


def project_files(draft: Draft) -> tuple[dict[str, str], tuple[str, ...]]:
    """The texts by path, and the agents' addresses."""
    writer = _Project(draft)
    for agent in writer.parents:
        writer.write(agent)
    files = writer.files
    files["studio.yaml"] = _yaml({"llm_interfaces": writer.interfaces, "mcp_interfaces": draft.servers or None}, "\n")
    if writer.guards:
        files[f"{PRODUCT}/Flows/tool_guards.py"] = "\n\n".join([_GUARDS, *writer.guards])
    for name, (description, text) in draft.skills.items():
        files[f"{PRODUCT}/AI/Skills/{name}.md"] = f"---\n{_yaml({'description': description})}---\n\n{text}"
    return files, tuple(writer.addresses.values())


def report_text(report: ImportReport) -> str:
    lines = [f"# Import from {' and '.join(report.formats)}", ""]
    lines += [f"Start with `{report.agents[0]}`. Files and lines below are those of the source."]
    for kind in get_args(NoteKind):
        notes = [f"- `{note.path}:{note.line}` {note.message}" for note in report.notes if note.kind == kind]
        lines += ["", f"## {kind.capitalize()}", "", *(notes or ["Nothing."])]
    return "\n".join(lines) + "\n"


def _yaml(values: dict[str, Any], gap: str = "") -> str:
    nodes = {key: _tidied(node_of(value)) for key, value in values.items() if value is not None}
    return gap.join(f"{key}:{Writer().after_key(node, 0)}\n" for key, node in nodes.items())


def _tidied(node: Node, in_list: bool = False) -> Node:
    """A short list, or a short entry of a list, goes on one line."""
    if isinstance(node, Mapping | Sequence):
        for item in node.items:
            _tidied(item, isinstance(node, Sequence))
        short = all(isinstance(item, Scalar) for item in node.items) and len(inline(node)) <= 90
        node.flow = short and (in_list or isinstance(node, Sequence))
    return node


def _places(agents: list[DraftAgent]) -> dict[DraftAgent, DraftAgent | None]:
    """Each agent's folder parent, parents first. One that is shared, or starts a cycle, is top-level and linked."""
    callers = Counter(child for agent in agents for child in agent.links if child is not agent)
    parents: dict[DraftAgent, DraftAgent | None] = {}
    # An agent that others call is a starting point only if none of them can be reached otherwise.
    for start in [*agents[:1], *(agent for agent in agents if not callers[agent]), *agents]:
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


class _Project:
    def __init__(self, draft: Draft) -> None:
        self.parents = _places(draft.agents)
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
        address = self.addresses[agent] = f"{self.addresses[parent]}/{agent.name}" if parent else agent.name
        path = f"{PRODUCT}/AI/Agents/{address.replace('/', '/Subagents/')}{'' if parent else '/agent'}.yaml"
        self._options_set[agent] = set(self._options_set[parent])
        rules = [entry for server in agent.servers for entry in self._rules(agent, server)]
        delegates = any(link.invoke != "task" for child, link in agent.links.items() if child is not agent)
        self.files[path] = _yaml(
            {
                "description": agent.description.strip() or None,
                **self._prompt(agent, path),
                "mcp_interfaces": list(agent.servers) or None,
                "tools": [*dict.fromkeys(agent.tools), *rules],
                "sub_agents": self._sub_agents(agent) or None,
                "delegate": delegates or None,
                "copies": None if agent in agent.links else False,
                **agent.options,
                "settings": self._own_settings(agent, parent) or None,
            }
        )

    def _prompt(self, agent: DraftAgent, path: str) -> dict[str, str | None]:
        """In a file of its own where YAML could only hold it as one long line of escapes."""
        prompt = agent.prompt
        fits_a_file = not any(sign in prompt for sign in "\r\0\ufeff")
        if "\n" in prompt and fits_a_file and not Writer().after_key(node_of(prompt), 0).startswith(" |"):
            self.files[file := f"{PRODUCT}/Prompts/{agent.name}.md"] = prompt
            return {"system_prompt_file": posixpath.relpath(f"/{file}", posixpath.dirname(f"/{path}"))}
        return {"system_prompt": prompt or None}

    def _sub_agents(self, agent: DraftAgent) -> list[dict[str, Any]]:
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
            entry = {
                "name": child.name,
                "lu": self.parents[child] is None and PRODUCT,
                "invoke": link.invoke != "both" and link.invoke,
                "as_tool": link.as_tool,
            }
            entries.append({key: value for key, value in entry.items() if value})
        return [entry for entry in entries if len(entry) > 1]

    def _own_settings(self, agent: DraftAgent, parent: DraftAgent | None) -> dict[str, Any]:
        """A sub-agent inherits settings here, so what its parent sets and it does not is put back."""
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
        """The first is `default`, which Connect a model… replaces."""
        identity = repr([model.interface, *(other.interface for other in model.fallback)])
        if identity not in self._models:
            name = self._models[identity] = self._model_names.claim(model.name if self._models else "default")
            self.interfaces[name] = dict(model.interface)
            if model.fallback:
                self.interfaces[name]["fallback"] = list(dict.fromkeys(map(self._interface, model.fallback)))
        return self._models[identity]

    def _rules(self, agent: DraftAgent, server: str) -> list[dict[str, Any]]:
        """The `tools` entries for a server. A sub-agent inherits guards here, so its parent's are turned off."""
        access = agent.servers[server]
        rules: dict[str, dict[str, Any]] = {}
        if access.only is not None or (access.ask and access.unasked):
            rules["*"] = {"before": self._guard(server, access)}
        for pattern in [*["*"] * (access.ask and not access.unasked), *access.always_asked]:
            rules.setdefault(pattern, {})["approve"] = True
        for option, off in (("before", "none"), ("approve", False)):
            if (server, option) in self._options_set[self.parents[agent]]:
                rules.setdefault("*", {}).setdefault(option, off)
        self._options_set[agent].update((server, option) for options in rules.values() for option in options)
        rules |= {pattern: {"enabled": False} for pattern in access.denied}
        return [{"name": f"MCP__{server}__{pattern}", **options} for pattern, options in rules.items()]

    def _guard(self, server: str, access: ServerAccess) -> str:
        def unless(name: str, patterns: list[str], decision: str) -> str:
            items = "".join(f"        {json.dumps(pattern)},\n" for pattern in dict.fromkeys(patterns))
            test = f'    if not _among(tool_name, "{server}", {name}):\n        return "{decision}"\n'
            return f"    {name} = [\n{items}    ]\n{test}"

        body = "" if access.only is None else unless("allowed", access.only, "BLOCK")
        body += unless("without_approval", access.unasked, "ASK") if access.ask and access.unasked else ""
        body += '    return "ALLOW"\n'
        if body not in self._guard_names:
            name = self._guard_names[body] = f"guard_{len(self.guards) + 1}_{server.replace('-', '_')}"
            self.guards.append(f'def {name}(tool_name: str) -> str:\n    """Decide on a call to {server}."""\n{body}')
        return self._guard_names[body]
