"""Makes the paths, scripted models and tests of a project follow what moves or gets a new name."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from studio.agents.built_in_tools import hand_offs, own_tools
from studio.agents.roles import as_owner
from studio.analysis.edits.changes import is_under
from studio.analysis.edits.refactor.plan import PROSE_KEYS, Refactoring, scalars_of, word_pattern
from studio.analysis.edits.values import append_item
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.project.dynamic_refs import DynamicRef, find_dynamic_refs, full_id, script_paths, tool_names
from studio.project.eval_cases import cases_of
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.disk import relative_path
from studio.project.loading.resolver import Reference, SymbolKey
from studio.project.loading.sources import AgentSource, MarkdownSource
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.project.yaml.tree import follow
from studio.util.positions import line_and_column
from studio.util.text_files import DATA_ENDINGS
from studio.util.wording import first_few


def follow_paths(plan: Refactoring, product_paths: Mapping[str, str]) -> None:
    """Rewrite the paths of prompt files, scripts, OpenAPI files, databases and data sets that the moves would break.

    `product_paths` holds the new Data Product folder of each agent that gets one, by id.
    """
    project = plan.project
    with_problems = (node.place.path for node in project.nodes.values() if node.source.problems)
    plan.require_readable((path for path in with_problems if plan.moved(path) != path), "system_prompt_file")
    for reference, agent in _path_references(project):
        # A path starts at its own file's folder, at the Data Product or at the project, by what it names.
        if reference.refers == "prompt-file":
            base = posixpath.dirname(plan.moved(reference.path))
        elif reference.refers == "database" and agent:
            base = product_paths.get(agent.id, agent.product_path)
        else:
            base = ""
        _, _, file = reference.searched[0]
        target = plan.moved(file)
        if relative_path(base, reference.name) != target:
            plan.rewrite(reference.path, reference.start, posixpath.relpath(f"/{target}", f"/{base}"))
    _follow_data_sets(plan)


def _follow_data_sets(plan: Refactoring) -> None:
    for case in cases_of(plan.project):
        written = case.source.document.find(["dataset"])
        if written and case.data_path:
            folder = posixpath.dirname(plan.moved(case.path))
            target = plan.moved(case.data_path)
            if relative_path(folder, case.source.values["dataset"].strip()) != target:
                plan.rewrite(case.path, follow(written).start, posixpath.relpath(f"/{target}", f"/{folder}"))


def _path_references(project: ProjectSnapshot) -> Iterator[tuple[Reference, AgentDef | None]]:
    """Each reference to a file inside the project, with the agent that makes it, if any."""
    for reference in project.non_agent_references:
        if reference.refers in ("script", "openapi") and reference.searched:
            yield reference, None
    for node in project.nodes.values():
        for reference in node.references:
            if reference.refers in ("prompt-file", "database") and reference.searched:
                yield reference, node.definition


def script_and_test_files(project: ProjectSnapshot) -> list[str]:
    """The paths of the scripted models and tests."""
    paths = list(script_paths(project))
    for place in project.layout.agents.values():
        paths += place.evals
    return paths


def yaml_files(project: ProjectSnapshot) -> list[str]:
    """The paths of all files whose YAML, or front matter, may name something."""
    paths = [*project.layout.config_files, *agent_files(project)]
    for skills in project.layout.skills.values():
        paths += skills.values()
    return paths + script_and_test_files(project)


def follow_prefix(plan: Refactoring, prefix: str, old: str, new: str) -> None:
    """Rename the owner in tool names such as `LU__old__find`, whose `prefix` is `LU__`. In prose, the user chooses."""
    plan.lost.tools.update((agent_id, f"{prefix}{old}__*") for agent_id in plan.project.team.agents)
    pattern = word_pattern(prefix + old)
    for path in yaml_files(plan.project):
        source = plan.project.sources[path]
        if f"{prefix}{old}__" not in source.text:
            continue
        for key, scalar in scalars_of(plan.root_of(path)):
            is_prose = key in PROSE_KEYS and isinstance(source, AgentSource | MarkdownSource)
            for match in pattern.finditer(source.text, scalar.start, scalar.end):
                plan.mention(path, match.start() + len(prefix), match.end(), new, certain=not is_prose)


def files_naming(project: ProjectSnapshot, agent_ids: Collection[str]) -> list[str]:
    """The scripted models and tests that name any of these agents."""
    paths = []
    for name in find_dynamic_refs(project, *(project.team.agents[agent_id].name for agent_id in agent_ids)):
        if name.kind in ("agent", "address") and any(agent.id in agent_ids for agent in name.meant()):
            paths.append(name.path)
    return list(dict.fromkeys(paths))


def follow_agents(plan: Refactoring, new_ids: Mapping[str, str]) -> None:
    """Update the agents' names in scripted models and tests. `new_ids` gives each new `product/address`, by old id.

    These files name an agent in several ways, and each way is kept. When `shop/desk/billing` becomes
    `shop/desk/invoices`, `billing` becomes `invoices` and `desk/billing` becomes `desk/invoices`.
    """
    agents = plan.project.team.agents
    plan.lost.agents.update(new_ids)
    words: set[str] = set()
    for old_id, new_id in new_ids.items():
        words.update(new_id.split("/"), full_id(agents[old_id]).split("/"))
    for name in find_dynamic_refs(plan.project, *words):
        text = name.word.text
        if name.kind in ("tool", "skill") or words.isdisjoint(text.split("/")):
            continue
        meant = name.meant()
        wanted = [_new_spelling(name, new_ids[agent.id]) if agent.id in new_ids else text for agent in meant]
        update_dynamic_name(plan, name, wanted)
        if name.kind != "product" and meant:
            _raise_if_ambiguous(plan, name, wanted, new_ids)


def follow_subtree(plan: Refactoring, agents: Iterable[AgentDef], old_id: str, new_id: str) -> None:
    """`follow_agents` for an agent and those below it, when its `product/address` changes."""
    follow_agents(plan, {agent.id: new_id + full_id(agent).removeprefix(old_id) for agent in agents})


def _new_spelling(name: DynamicRef, new_id: str) -> str:
    """How this name is to be written for an agent with this new `product/address`."""
    text = name.word.text
    product, _, address = new_id.partition("/")
    agent_name = posixpath.basename(new_id)
    if name.kind == "product":
        return product
    if name.fits(agent_name, new_id):
        return text
    if name.kind == "agent" and "/" not in text:
        return agent_name
    includes_product = any(text == full_id(agent) for agent in name.agents)
    return new_id if includes_product else address


def _raise_if_ambiguous(plan: Refactoring, name: DynamicRef, wanted: list[str], new_ids: Mapping[str, str]) -> None:
    """Raise StudioError if a name would come to stand for an agent that it does not stand for now."""
    meant = {agent.id for agent in name.meant()}
    for word in set(wanted):
        after = DynamicRef(name.kind, name.path, SpannedStr(word, 0, 0), name.agents)
        for agent in name.agents:
            new_id = new_ids.get(agent.id) or full_id(agent)
            if agent.id not in meant and after.fits(posixpath.basename(new_id), new_id):
                line, _ = line_and_column(plan.project.sources[name.path].text, name.word.start)
                raise StudioError(
                    f"Nothing was changed: `{word}` in {name.path}, line {line}, would stand for two agents,"
                    f" `{min(meant)}` and `{agent.id}`. Choose another name."
                )


def update_dynamic_name(plan: Refactoring, name: DynamicRef, wanted: Iterable[str]) -> None:
    """Update a name in a script or test. `wanted` is the new spelling for each thing that it stands for.

    If they all agree, the name is rewritten. Otherwise the new spellings are added to the `agent` of its rule,
    which may list several, or else offered as mentions.
    """
    spellings = set(wanted)
    word = name.word
    for new in sorted(spellings - {word.text}):
        if name.path.lower().endswith(DATA_ENDINGS):
            plan.mention(name.path, word.start, word.end, new, certain=len(spellings) == 1)
        elif len(spellings) == 1:
            plan.rewrite(name.path, word.start, new)
        elif name.chooser:
            plan.edit(name.path, append_item, name.chooser, new)
        else:
            start = plan.project.sources[name.path].text.find(word.text, word.start, word.end)
            if start >= 0:
                plan.mention(name.path, start, start + len(word.text), new)


def follow_tool(plan: Refactoring, old: str, new: str, agent_ids: Collection[str]) -> None:
    """Update scripted models and tests for a tool that these agents now call by another name."""
    plan.lost.tools.update((agent_id, old) for agent_id in agent_ids)
    renamed_in = set()  # the files in which a use of the tool is rewritten
    remains_in = set()  # those in which a use may also mean another agent's tool
    for name in find_dynamic_refs(plan.project, old):
        if name.kind == "tool" and name.word.text == old:
            wanted = {new if agent.id in agent_ids else old for agent in name.meant()}
            update_dynamic_name(plan, name, wanted)
            if wanted == {new}:
                renamed_in.add(name.path)
            else:
                remains_in.add(name.path)
    for path in script_paths(plan.project):
        if path in renamed_in:
            for start in _uses_of_result(plan, path, old):
                plan.mention(path, start, start + len(old), new, certain=path not in remains_in)


def _uses_of_result(plan: Refactoring, path: str, tool: str) -> Iterator[int]:
    """The offsets at which a script names a tool to use its result: `{tool.field}`, or `each: tool.rows`.

    `earlier.` may come first.
    """
    text = plan.project.sources[path].text
    placeholder = re.compile(rf"(?<!\{{)\{{(?:earlier\.)?({re.escape(tool)})(?=[.:}}])")
    for key, scalar in scalars_of(plan.root_of(path)):
        if key == "each" and scalar.value.removeprefix("earlier.").partition(".")[0] == tool:
            yield text.index(scalar.value.removeprefix("earlier."), scalar.start)
        else:
            for match in placeholder.finditer(text, scalar.start, scalar.end):
                yield match.start(1)


def prose_near(project: ProjectSnapshot, agents: Iterable[AgentDef]) -> list[str]:
    """The files whose text these agents' teams read or run, where a name may be mentioned."""
    homes = {project.nodes[agent.id].place.home for agent in agents}
    paths: list[str] = []
    for node in project.nodes.values():
        if node.place.home not in homes:
            continue
        paths.append(node.place.path)
        paths += (skill.path for skill in node.definition.skills)
        for reference in node.references:
            if reference.target and reference.refers in ("prompt-file", "tool", "hook"):
                paths.append(project.symbols[reference.target].path)
    for home in homes:
        paths += project.layout.references.get(home, ())
    return paths


def agent_files(project: ProjectSnapshot, folder: str = "") -> list[str]:
    """The paths of all agent files, or of those under a folder."""
    paths = (node.place.path for node in project.nodes.values())
    return [path for path in paths if not folder or is_under(path, folder)]


def flow_files(project: ProjectSnapshot) -> list[str]:
    """The paths of the Python files that define flows."""
    paths: list[str] = []
    for product in project.products:
        paths += product.flow_files
    return paths


def users_of(project: ProjectSnapshot, key: SymbolKey) -> list[AgentNode]:
    """The agents that refer to a symbol."""
    return [node for node in project.nodes.values() if any(reference.target == key for reference in node.references)]


def all_tool_names(project: ProjectSnapshot, agent: AgentDef) -> list[str]:
    """The names that an agent's tools have taken, the built-in tools and hand-offs included."""
    built_in = [*own_tools(agent, as_owner(agent)), *hand_offs(agent, project.team)]
    return [*tool_names(agent), *(tool.name for tool in built_in)]


def note_recordings(plan: Refactoring, agent_ids: Collection[str]) -> None:
    """Add a note that names the recorded tests which reach any of these agents."""
    project = plan.project
    stale = []
    for case in cases_of(project):
        reached = agents_reached(project.team, case.owner_id, muted=True)
        if any(agent.id in agent_ids for agent in reached) and (project.root / case.recording_path).exists():
            stale.append(case.name)
    if stale:
        plan.notes.append(
            f"Recordings keep the old names, so these tests may go stale: {first_few(stale)}."
            " Record them again with `studio test --record`, or with Record in the Tests panel."
        )
