"""Puts one snapshot together, keeping all of the previous one that still holds."""

import dataclasses
import posixpath
from collections.abc import Callable, Mapping
from typing import TypeVar, cast

from studio.project.definitions import Config, McpInterface, ReferenceDef, Team
from studio.project.eval_cases import Case, looks_like_a_test, read_case
from studio.project.loading import sources as read
from studio.project.loading.agent_builder import DEFAULT_SETTINGS, AgentNode, build_agent, skill_subject
from studio.project.loading.config import build_config, interface_symbols
from studio.project.loading.disk import Disk, holds_keys, relative_path, unreadable_problem
from studio.project.loading.layout import AgentPlace, Layout, ProductPlace, skills_folder
from studio.project.loading.moved_flows import MovedFlows, only_moved
from studio.project.loading.resolver import Reference, Resolver, Symbol, SymbolKey, agent_key
from studio.project.loading.sources import AgentSource, ConfigSource, MarkdownSource, Source
from studio.project.loading.tool_entries import build_tools
from studio.project.problems import Problem, path_problem
from studio.project.python.flow_files import FlowSource, read_flows
from studio.project.python.server_scripts import read_server_script, script_of
from studio.project.snapshot import Product, Project, SkillFile
from studio.secrets.keys import KEYS_FILE
from studio.util.text_files import MAX_FILE_BYTES, MAX_RECORDING_BYTES, normalize, too_large

Parsed = TypeVar("Parsed", bound=Source)
# By path and reader: the content as it came, and what was made of it.
ParseCache = dict[tuple[str, object], tuple[str | Problem, Source]]


class SnapshotBuilder:
    def __init__(self, disk: Disk, layout: Layout, buffers: Mapping[str, str], cache: ParseCache) -> None:
        self.disk = disk
        self.layout = layout
        self.buffers = buffers
        self.cache = cache
        self.parsed: set[tuple[str, object]] = set()  # the entries of the cache that are in use
        self.sources: dict[str, Source] = {}
        self.named: set[str] = set()  # the paths that files name, whether they exist or not
        self.symbols: dict[SymbolKey, Symbol] = {}
        self.problems = list(layout.problems)
        self.has_tables = False  # no database is opened unless a skill names tables

    def project(self, config_files: list[str], installed: Mapping[str, str], previous: Project | None) -> Project:
        configs = [self.config(path) for path in config_files]
        self.symbols.update(interface_symbols(configs))
        skills = {folder: self.skills(folder, files) for folder, files in self.layout.skills.items()}
        places = sorted(self.layout.products.values(), key=lambda place: (place.shared, place.name))
        products = tuple(self.product(place, skills.get(skills_folder(place.path), ())) for place in places)
        for home, paths in self.layout.references.items():
            documents = tuple(self.reference(home, path) for path in paths)
            self.symbols["references", home, ""] = Symbol(f"{home}/References", 1, documents)
        agents, old_symbols = self.read_agents(), previous.symbols if previous else {}
        changed, moved = self.changed_symbols(old_symbols)
        nodes = self.build_agents(agents, previous, changed | (old_symbols.keys() - self.symbols.keys()), moved)
        config, references = build_config(configs, self.symbols)
        for server in config.mcp_interfaces.values():
            self.server_script(server)
        for folder, paths in self.layout.stray_tests.items():
            self.stray_tests(folder, paths)
        self.keys_file()
        team = self.team(config, nodes)
        folders = tuple(dict.fromkeys([*self.layout.folders, *map(posixpath.dirname, sorted(self.named))]))
        references += self.skill_references(products)
        return Project(
            self.disk.root, team, products, nodes, self.sources, folders, self.layout, self.symbols,
            tuple(references), tuple(self.problems), installed,
        )  # fmt: skip

    def revised(self, previous: Project, typed: set[str]) -> Project | None:
        """After typing in those files and no other change. None if that may bring or take away a file or a name."""
        if any(("file", "", path) in previous.symbols or not self.names_the_same(path, previous) for path in typed):
            return None
        sources = {**previous.sources, **self.sources}
        products = tuple(
            product
            if typed.isdisjoint(product.flow_files)
            else self.product(self.layout.products[product.name], product.skills)
            for product in previous.products
        )
        changed, moved = self.changed_symbols(previous.symbols)
        self.symbols = {**previous.symbols, **self.symbols}
        agents = [
            (node.place, cast(AgentSource, sources[node.place.path]) if node.place.path in typed else node.source)
            for node in previous.nodes.values()
        ]
        nodes = self.build_agents(agents, previous, changed, moved)
        team = self.team(previous.team.config, nodes)
        return dataclasses.replace(
            previous, team=team, products=products, nodes=nodes, sources=sources, symbols=self.symbols
        )

    def names_the_same(self, path: str, previous: Project) -> bool:
        """Whether an agent's file still names the same files, or a flow file still defines the same flows."""
        old = previous.sources.get(path)
        if isinstance(old, FlowSource):
            return [flow.name for flow in self.source(path, read_flows).flows] == [flow.name for flow in old.flows]
        return isinstance(old, AgentSource) and self.source(path, read.read_agent).named == old.named

    def team(self, config: Config, nodes: Mapping[str, AgentNode]) -> Team:
        return Team(self.disk.root, config, {agent_id: node.definition for agent_id, node in nodes.items()})

    def source(self, path: str, parse: Callable[[str, str], Parsed]) -> Parsed:
        """An unreadable file counts as empty, with the cause as its only Problem."""
        content = self.disk.text(path, vetted=path not in self.layout.links)
        if path in self.buffers:
            content = self.buffers[path]
        elif content is None:
            content = path_problem(path, "unreadable-file", "This is a broken link, or no ordinary file. Remove it.")
        cached = self.cache.get(key := (path, parse))
        if cached is None or cached[0] != content:
            cached = self.cache[key] = content, _parse(path, content, parse)
        self.parsed.add(key)
        self.sources.setdefault(path, cached[1])
        return cast(Parsed, cached[1])

    def named_file(self, folder: str, written: str, parse: Callable[[str, str], Source]) -> None:
        if path := relative_path(folder, written):
            self.named.add(path)
            # The keys of `.env` must never reach a prompt.
            if not holds_keys(path) and self.disk.text(path) is not None:
                self.symbols["file", "", path] = Symbol(path, 1, self.source(path, parse).text)

    def database(self, folder: str, written: str) -> None:
        if path := relative_path(folder, written):
            self.named.add(path)
            if found := self.disk.has_file(path):
                self.symbols["database", "", path] = Symbol(
                    path, 1, self.disk.tables(path) if self.has_tables else None
                )
            if isinstance(found, Problem):
                self.problems.append(found)

    def keys_file(self) -> None:
        self.named.add(KEYS_FILE)  # so that a key that comes or goes makes a new snapshot
        found = self.disk.text(KEYS_FILE)
        if isinstance(found, Problem) and found.code == "limit-exceeded":
            self.problems.append(_oversized(KEYS_FILE, MAX_FILE_BYTES, "no key in it is read. Keep only variables."))
        elif isinstance(found, Problem) and found.code == "unreadable-file":  # a link that leads out is fine here
            self.problems.append(found)

    def test(self, owner: AgentPlace, path: str) -> None:
        recording = Case(path, owner.id, self.source(path, read_case)).recording_path
        self.named.add(recording)
        if self.disk.size(recording) > MAX_RECORDING_BYTES:
            advice = "its test cannot be replayed. Delete it, split the test and record again."
            self.problems.append(_oversized(recording, MAX_RECORDING_BYTES, advice))

    def server_script(self, server: McpInterface) -> None:
        if found := script_of(server.command):
            self.named.add(path := found[1])
            if self.disk.has_file(path) is not False:
                self.symbols["program", "", path] = Symbol(path)
                if path.endswith(".py") and path not in self.sources and isinstance(self.disk.text(path), str):
                    self.source(path, read_server_script)

    def stray_tests(self, folder: str, paths: list[str]) -> None:
        """Other tools keep YAML in such folders too, so the text decides."""
        for path in paths:
            self.named.add(path)
            if path not in self.sources and isinstance(text := self.disk.text(path), str) and looks_like_a_test(text):
                message = f"No test in `{folder}/` is run. Move them to a folder `Evals` beside an `agent.yaml`."
                self.problems.append(path_problem(path, "near-miss", message))
                return

    def config(self, path: str) -> ConfigSource:
        source = self.source(path, read.read_config)
        for values in source.values.get("llm_interfaces", {}).values():
            if "script" in values:
                self.named_file("", values["script"].text, read.read_script_source)
        return source

    def skills(self, folder: str, files: Mapping[str, str]) -> tuple[SkillFile, ...]:
        found = []
        for name, path in files.items():
            source = self.source(path, read.read_skill)
            self.symbols["skill", folder, name] = Symbol(path, 1, source)
            self.has_tables |= "tables" in source.values
            found.append(SkillFile(name, path, source.values.get("description", "").strip()))
        return tuple(found)

    def product(self, place: ProductPlace, skills: tuple[SkillFile, ...]) -> Product:
        flows = tuple(flow for path in place.flow_files for flow in self.source(path, read_flows).flows)
        self.symbols["product", "", place.name] = Symbol(place.path)
        for flow in flows:
            self.symbols.setdefault(("flow", place.name, flow.name), Symbol(flow.path, flow.line, flow))
        return Product(place.name, place.path, place.shared, place.agents, flows, place.flow_files, skills)

    def reference(self, home: str, path: str) -> ReferenceDef:
        source = self.source(path, read.read_reference)
        *folders, file = path.removeprefix(f"{home}/References/").split("/")
        title = source.values.get("title") or file.rpartition(".")[0]
        return ReferenceDef(
            path, folders[0] if folders else "", title, source.values.get("description", ""), source.body
        )

    def read_agents(self) -> list[tuple[AgentPlace, AgentSource]]:
        places, beside = list(self.layout.agents.values()), dict(self.layout.beside)
        agents = []
        for place in places:
            source = self.source(place.path, read.read_agent)
            agents.append((place, source))
            for path in place.evals:
                self.test(place, path)
            self.symbols[agent_key(place)] = Symbol(place.path, 1, place.id)
            folder, named = place.path.rpartition("/")[0], source.named
            for written in named.prompt_files:
                self.named_file(folder, written, read.read_plain)
            if named.database:
                self.database(place.product_path, named.database)
            for name in named.siblings:
                if (sibling := beside.pop((folder, name), None)) and sibling.id not in self.layout.agents:
                    places.append(sibling)
        return agents

    def changed_symbols(self, old_symbols: Mapping[SymbolKey, Symbol]) -> tuple[set[SymbolKey], set[SymbolKey]]:
        """Of those read so far: the ones that are new or mean something else, and the flows that have only moved."""
        changed = {
            key
            for key, symbol in self.symbols.items()
            if (old := old_symbols.get(key)) is None or old.value != symbol.value or old.path != symbol.path
        }
        moved = {
            key for key in changed if key in old_symbols and only_moved(old_symbols[key].value, self.symbols[key].value)
        }
        return changed - moved, moved

    def build_agents(
        self,
        agents: list[tuple[AgentPlace, AgentSource]],
        previous: Project | None,
        changed: set[SymbolKey],
        moved: set[SymbolKey],
    ) -> dict[str, AgentNode]:
        old_nodes = previous.nodes if previous else {}
        moved_flows = MovedFlows({(self.symbols[key].path, key[2]): self.symbols[key].value for key in moved})
        nodes: dict[str, AgentNode] = {}
        for place, source in agents:
            inherited = nodes[place.parent_id].inheritable_settings if place.parent_id else DEFAULT_SETTINGS
            tools_above = nodes[place.parent_id].tools_below if place.parent_id else ()
            node = old_nodes.get(place.id)
            if node and moved and (node.tools_above or not moved.isdisjoint(node.uses)):
                node = moved_flows.follow(node)
            if not (
                node is not None
                and node.source is source
                and node.place == place
                and (node.inherited is inherited or node.inherited == inherited)
                and node.tools_above == tools_above
                and (not changed or changed.isdisjoint(node.uses))
            ):
                node = build_agent(place, source, inherited, self.symbols, tools_above)
            nodes[place.id] = node
        return nodes

    def skill_references(self, products: tuple[Product, ...]) -> list[Reference]:
        """A Data Product's skill is checked even while no agent lists it. A shared one depends on its user."""
        references = []
        for product in products:
            for skill in () if product.shared else product.skills:
                if tools := cast(MarkdownSource, self.sources[skill.path]).values.get("tools"):
                    resolver = Resolver(self.symbols, skill.path, product.name, skill_subject(skill.path, product.name))
                    build_tools(tools, resolver)
                    references += resolver.references
        return references


def _oversized(path: str, most: int, consequence: str) -> Problem:
    return path_problem(path, "limit-exceeded", f"The file is larger than {most // 10**6} MB, so {consequence}")


def _parse(path: str, content: str | Problem, parse: Callable[[str, str], Source]) -> Source:
    if isinstance(content, str) and len(content) <= MAX_FILE_BYTES:
        return parse(path, normalize(content))
    source = parse(path, "")
    source.problems = [content if isinstance(content, Problem) else unreadable_problem(path, too_large())]
    return source
