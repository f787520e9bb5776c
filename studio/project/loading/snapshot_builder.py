"""Puts one snapshot together, reusing all of the previous one that is still right.

Each agent records the symbols that it looked up. When `Flows/orders.py` gains a parameter in `refund`, only that file
is parsed again, only the symbol `refund` differs from the previous snapshot's, and only its users are built again.
"""

import dataclasses
import posixpath
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from msgspec import Struct

from studio.project.definitions import Config, McpInterface, ReferenceDef, ReferenceFile, Team
from studio.project.loading.agent_builder import DEFAULT_SETTINGS, AgentNode, build_agent, skill_subject
from studio.project.loading.config import api_symbols, build_config, interface_symbols
from studio.project.loading.disk import Disk, holds_keys, relative_path, unreadable_problem
from studio.project.loading.layout import AgentPlace, Layout, ProductPlace, skills_folder
from studio.project.loading.moved_flows import MovedFlows, only_moved
from studio.project.loading.resolver import Reference, Resolver, Symbol, SymbolKey, agent_key
from studio.project.loading.sources import (
    AgentSource,
    ConfigSource,
    MarkdownSource,
    Source,
    read_agent,
    read_config,
    read_plain,
    read_reference,
    read_script_source,
    read_skill,
)
from studio.project.loading.tool_entries import build_tools
from studio.project.problems import Problem, UnreadTests, path_problem
from studio.project.python.flow_files import FlowSource, read_flows
from studio.project.python.server_scripts import read_server_script, script_of
from studio.project.snapshot import Product, ProjectSnapshot, SkillFile
from studio.secrets.keys import KEYS_FILE
from studio.util.text_files import MAX_FILE_BYTES, MAX_RECORDING_BYTES, max_bytes_of, normalize, too_large

if TYPE_CHECKING:
    from studio.project.eval_cases import Case
    from studio.project.openapi.parsing import ApiFile

Parsed = TypeVar("Parsed", bound=Source)
Parser = Callable[[str, str], Source]  # from a path and a text


class _CachedSource(Struct, gc=False):
    content: str | Problem  # as it came from the disk or a buffer
    source: Source


class _AgentFile(Struct, gc=False):
    place: AgentPlace
    source: AgentSource


class _SymbolChanges(NamedTuple):
    changed: set[SymbolKey]  # new, gone, or with another meaning
    moved: set[SymbolKey]  # flows with only another line or docstring


ParseCache = dict[tuple[str, Parser], _CachedSource]


class SnapshotBuilder:
    """Makes one snapshot, with either `build` or `update`."""

    def __init__(self, disk: Disk, layout: Layout, buffers: Mapping[str, str], cache: ParseCache) -> None:
        self.layout = layout
        self.parsed: set[tuple[str, Parser]] = set()  # the entries of the cache that are in use
        self.named_paths: set[str] = set()  # the paths that files name, whether they exist or not
        self._disk = disk
        self._buffers = buffers
        self._cache = cache
        self._sources: dict[str, Source] = {}
        self._symbols: dict[SymbolKey, Symbol] = {}
        self._problems = list(layout.problems)
        self._tests: list[tuple[AgentPlace, Case]] = []
        self._needs_tables = False  # no database is opened unless a skill names tables

    def build(
        self, config_files: list[str], installed: Mapping[str, str], previous: ProjectSnapshot | None
    ) -> ProjectSnapshot:
        """Build a snapshot from all the files."""
        configs = [self._read_config(path) for path in config_files]
        self._symbols.update(interface_symbols(configs))
        config, references = build_config(configs, self._symbols, self._disk.root)
        self._symbols.update(api_symbols(config, self._symbols))
        skills = {folder: self._read_skills(folder, files) for folder, files in self.layout.skills.items()}
        places = sorted(self.layout.products.values(), key=lambda place: (place.shared, place.name))
        products = tuple(self._read_product(place, skills.get(skills_folder(place.path), ())) for place in places)
        for home, paths in self.layout.references.items():
            documents = tuple(self._read_reference(home, path) for path in paths)
            self._symbols["references", home, ""] = Symbol(f"{home}/References", 1, documents)
        for home, paths in self.layout.reference_files.items():
            self._symbols["references", home, "files"] = Symbol(f"{home}/References", 1, self._reference_files(paths))
        agents = self._read_agents()

        old_symbols = previous.symbols if previous else {}
        changes = self._compare_symbols(old_symbols)
        changes.changed.update(old_symbols.keys() - self._symbols.keys())
        nodes = self._build_agents(agents, previous, changes)

        for server in config.mcp_interfaces.values():
            self._read_server_script(server)
        for folder, paths in self.layout.misplaced_tests.items():
            self._check_misplaced_tests(folder, paths)
        self._check_keys_file()
        folders = [*self.layout.folders, *map(posixpath.dirname, sorted(self.named_paths))]
        return ProjectSnapshot(
            root=self._disk.root,
            team=self._team(config, nodes),
            products=products,
            nodes=nodes,
            sources=self._sources,
            folders=tuple(dict.fromkeys(folders)),
            layout=self.layout,
            symbols=self._symbols,
            non_agent_references=(*references, *self._skill_references(products), *self._test_references()),
            problems=tuple(self._problems),
            installed=installed,
        )

    def update(self, previous: ProjectSnapshot, edited: set[str]) -> ProjectSnapshot | None:
        """Build a snapshot after typing in those files and no other change.

        None if the typing may bring or take away a file or a name. Then only `build` can tell.
        """
        for path in edited:
            if ("file", "", path) in previous.symbols or not self._has_same_names(path, previous):
                return None
        sources = {**previous.sources, **self._sources}
        products = []
        for product in previous.products:
            if not edited.isdisjoint(product.flow_files):
                product = self._read_product(self.layout.products[product.name], product.skills)
            products.append(product)
        changes = self._compare_symbols(previous.symbols)
        self._symbols = {**previous.symbols, **self._symbols}
        agents = []
        for node in previous.nodes.values():
            source = cast(AgentSource, sources[node.place.path]) if node.place.path in edited else node.source
            agents.append(_AgentFile(node.place, source))
        nodes = self._build_agents(agents, previous, changes)
        team = self._team(previous.team.config, nodes)
        return dataclasses.replace(
            previous, team=team, products=tuple(products), nodes=nodes, sources=sources, symbols=self._symbols
        )

    def _has_same_names(self, path: str, previous: ProjectSnapshot) -> bool:
        """Whether an agent's file still names the same files, or a flow file still defines the same flows."""
        old = previous.sources.get(path)
        if isinstance(old, FlowSource):
            return [flow.name for flow in self._source(path, read_flows).flows] == [flow.name for flow in old.flows]
        return isinstance(old, AgentSource) and self._source(path, read_agent).named == old.named

    def _team(self, config: Config, nodes: Mapping[str, AgentNode]) -> Team:
        return Team(self._disk.root, config, {agent_id: node.definition for agent_id, node in nodes.items()})

    # Reading files, and adding the symbols that they define

    def _source(self, path: str, parse: Callable[[str, str], Parsed]) -> Parsed:
        """Parse a file, unless its text is as before. An unreadable one counts as empty, with the cause as Problem."""
        content = self._disk.text(path, known_inside=path not in self.layout.links)
        if path in self._buffers:
            content = self._buffers[path]
        elif content is None:
            content = path_problem(path, "unreadable-file", "This is a broken link, or no ordinary file. Remove it.")
        key = (path, parse)
        cached = self._cache.get(key)
        if cached is None or cached.content != content:
            cached = self._cache[key] = _CachedSource(content, _parse(path, content, parse))
        self.parsed.add(key)
        self._sources.setdefault(path, cached.source)
        return cast(Parsed, cached.source)

    def _read_config(self, path: str) -> ConfigSource:
        source = self._source(path, read_config)
        for values in source.values.get("llm_interfaces", {}).values():
            if "script" in values:
                self._read_named_file("", values["script"].text, read_script_source)
        for values in source.values.get("api_interfaces", {}).values():
            if "openapi" in values:
                self._read_openapi(values["openapi"].text)
        return source

    def _read_openapi(self, written: str) -> None:
        from studio.project.openapi.files import describe_api

        if (path := relative_path("", written)) and (main := self._api_file(path)):
            self._symbols["openapi", "", path] = Symbol(path, 1, describe_api(path, main, self._api_file))

    def _api_file(self, path: str) -> "ApiFile | None":
        self.named_paths.add(path)
        return None if holds_keys(path) else self._disk.api(path)

    def _read_skills(self, folder: str, files: Mapping[str, str]) -> tuple[SkillFile, ...]:
        skills = []
        for name, path in files.items():
            source = self._source(path, read_skill)
            self._symbols["skill", folder, name] = Symbol(path, 1, source)
            if beside := self.layout.skill_files.get(path):
                self._symbols["skill-files", "", path] = Symbol(path, 1, beside)
            self._needs_tables |= "tables" in source.values
            skills.append(SkillFile(name, path, source.values.get("description", "").strip()))
        return tuple(skills)

    def _read_product(self, place: ProductPlace, skills: tuple[SkillFile, ...]) -> Product:
        flows = []
        for path in place.flow_files:
            flows += self._source(path, read_flows).flows
        self._symbols["product", "", place.name] = Symbol(place.path)
        for flow in flows:
            self._symbols.setdefault(("flow", place.name, flow.name), Symbol(flow.path, flow.line, flow))
        return Product(
            name=place.name,
            path=place.path,
            shared=place.shared,
            agents=place.agents,
            flows=tuple(flows),
            flow_files=place.flow_files,
            skills=skills,
        )

    def _read_reference(self, home: str, path: str) -> ReferenceDef:
        source = self._source(path, read_reference)
        *folders, file = path.removeprefix(f"{home}/References/").split("/")
        return ReferenceDef(
            path=path,
            pack=folders[0] if folders else "",
            title=source.values.get("title") or file.rpartition(".")[0],
            description=source.values.get("description", ""),
            body=source.body,
        )

    def _reference_files(self, paths: list[str]) -> tuple[ReferenceFile, ...]:
        files = []
        for path in paths:
            self.named_paths.add(path)
            version = self._disk.version(path, known_inside=path not in self.layout.links)
            if isinstance(version, Problem):
                self._problems.append(version)
            else:
                files.append(ReferenceFile(path, version or ""))
        return tuple(files)

    def _read_agents(self) -> list[_AgentFile]:
        """Read each agent's file and the files that it names, parents first."""
        queue = deque(self.layout.agents.values())
        possible_siblings = dict(self.layout.beside)
        agents = []
        while queue:
            place = queue.popleft()
            source = self._source(place.path, read_agent)
            agents.append(_AgentFile(place, source))
            for path in place.evals:
                self._read_test(place, path)
            self._symbols[agent_key(place)] = Symbol(place.path, 1, place.id)
            folder = place.path.rpartition("/")[0]
            for written in source.named.prompt_files:
                self._read_named_file(folder, written, read_plain)
            if source.named.database:
                self._read_database(place.product_path, source.named.database)
            for name in source.named.siblings:
                sibling = possible_siblings.pop((folder, name), None)
                if sibling and sibling.id not in self.layout.agents:
                    queue.append(sibling)
        return agents

    def _read_named_file(self, folder: str, written: str, parse: Parser) -> None:
        if path := relative_path(folder, written):
            self.named_paths.add(path)
            # The keys of `.env` must never reach a prompt.
            if not holds_keys(path) and self._disk.text(path) is not None:
                self._symbols["file", "", path] = Symbol(path, 1, self._source(path, parse).text)

    def _read_database(self, folder: str, written: str) -> None:
        path = relative_path(folder, written)
        if not path:
            return
        self.named_paths.add(path)
        found = self._disk.has_file(path)
        if found:
            tables = self._disk.tables(path) if self._needs_tables else None
            self._symbols["database", "", path] = Symbol(path, 1, tables)
        if isinstance(found, Problem):
            self._problems.append(found)

    def _read_test(self, agent: AgentPlace, path: str) -> None:
        from studio.project.eval_cases import Case, read_case

        source = self._source(path, read_case)
        if dataset := source.values.get("dataset"):
            self._read_named_file(posixpath.dirname(path), dataset.strip(), read_plain)
        case = Case(path, agent.id, source)
        self._tests.append((agent, case))
        recording = case.recording_path
        self.named_paths.add(recording)
        if self._disk.size(recording) > MAX_RECORDING_BYTES:
            advice = "its test cannot be replayed. Delete it, split the test and record again."
            self._problems.append(_oversized(recording, MAX_RECORDING_BYTES, advice))

    def _read_server_script(self, server: McpInterface) -> None:
        script = script_of(server.command)
        if script is None:
            return
        path = script.path
        self.named_paths.add(path)
        if self._disk.has_file(path) is not False:
            self._symbols["program", "", path] = Symbol(path)
            if path.endswith(".py") and path not in self._sources and isinstance(self._disk.text(path), str):
                self._source(path, read_server_script)

    def _check_keys_file(self) -> None:
        self.named_paths.add(KEYS_FILE)  # so that a key that comes or goes makes a new snapshot
        found = self._disk.text(KEYS_FILE)
        if not isinstance(found, Problem):
            return
        if found.code == "limit-exceeded":
            self._problems.append(_oversized(KEYS_FILE, MAX_FILE_BYTES, "no key in it is read. Keep only variables."))
        elif found.code == "unreadable-file":  # a link that leads out is fine here
            self._problems.append(found)

    def _check_misplaced_tests(self, folder: str, paths: list[str]) -> None:
        """Report the first file that looks like a test. Other tools keep YAML in such folders too."""
        from studio.project.eval_cases import looks_like_a_test

        for path in paths:
            self.named_paths.add(path)
            if path in self._sources:
                continue
            text = self._disk.text(path)
            if isinstance(text, str) and looks_like_a_test(text):
                message = f"No test in `{folder}/` is run. Move them to a folder `Evals` beside an `agent.yaml`."
                self._problems.append(path_problem(path, "near-miss", message).with_data(UnreadTests(folder)))
                return

    # Resolving names

    def _compare_symbols(self, old_symbols: Mapping[SymbolKey, Symbol]) -> _SymbolChanges:
        """Compare the symbols that have been read so far with the previous snapshot's."""
        changes = _SymbolChanges(set(), set())
        for key, symbol in self._symbols.items():
            old = old_symbols.get(key)
            if old is None:
                changes.changed.add(key)
            elif old.value != symbol.value or old.path != symbol.path:
                keys = changes.moved if only_moved(old.value, symbol.value) else changes.changed
                keys.add(key)
        return changes

    def _build_agents(
        self, agents: list[_AgentFile], previous: ProjectSnapshot | None, changes: _SymbolChanges
    ) -> dict[str, AgentNode]:
        """Build the agents that the changes reach, and reuse the others."""
        changed, moved = changes
        old_nodes = previous.nodes if previous else {}
        moved_flows = MovedFlows(self._symbols[key].value for key in moved)
        nodes: dict[str, AgentNode] = {}
        for agent in agents:
            place = agent.place
            source = agent.source
            parent = nodes[place.parent_id] if place.parent_id else None
            inherited = parent.inheritable_settings if parent else DEFAULT_SETTINGS
            tools_above = parent.tools_below if parent else ()
            node = old_nodes.get(place.id)
            if node and moved and (node.tools_above or not moved.isdisjoint(node.uses)):
                node = moved_flows.update(node)
            if (
                node is not None
                and node.source is source
                and node.place == place
                and (node.inherited is inherited or node.inherited == inherited)
                and node.tools_above == tools_above
                and (not changed or changed.isdisjoint(node.uses))
            ):
                nodes[place.id] = node
            else:
                nodes[place.id] = build_agent(place, source, inherited, self._symbols, tools_above)
        return nodes

    def _skill_references(self, products: tuple[Product, ...]) -> list[Reference]:
        """Resolve the tools of each Data Product's skills, so that they are checked even while no agent lists them."""
        references = []
        for product in products:
            if product.shared:  # what a shared skill's names mean depends on its user
                continue
            for skill in product.skills:
                if tools := cast(MarkdownSource, self._sources[skill.path]).values.get("tools"):
                    subject = skill_subject(skill.path, product.name)
                    resolver = Resolver(self._symbols, skill.path, product.name, subject)
                    build_tools(tools, resolver)
                    references += resolver.references
        return references

    def _test_references(self) -> list[Reference]:
        """Resolve the flows that tests call themselves."""
        references = []
        for place, case in self._tests:
            resolver = Resolver(self._symbols, case.path, place.product)
            for name in case.flow_names:
                resolver.flow(name)
            references += resolver.references
        return references


def _oversized(path: str, max_bytes: int, consequence: str) -> Problem:
    return path_problem(path, "limit-exceeded", f"The file is larger than {max_bytes // 10**6} MB, so {consequence}")


def _parse(path: str, content: str | Problem, parse: Parser) -> Source:
    if isinstance(content, str) and (len(content) <= MAX_FILE_BYTES or len(content) <= max_bytes_of(path)):
        return parse(path, normalize(content))
    source = parse(path, "")
    source.problems = [content if isinstance(content, Problem) else unreadable_problem(path, too_large(path))]
    return source
