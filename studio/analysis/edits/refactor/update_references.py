"""Makes the paths, scripted models and tests of a project follow what moves or gets a new name."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from studio.analysis.edits.changes import is_under
from studio.analysis.edits.refactor.plan import PROSE_KEYS, Refactoring, first_few, scalars_of, word_pattern
from studio.analysis.edits.values import append_item
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.project.dynamic_refs import DynamicRef, find_dynamic_refs, full_id, script_paths
from studio.project.eval_cases import cases_of
from studio.project.loading.disk import relative_path
from studio.project.loading.resolver import Reference
from studio.project.loading.sources import AgentSource, MarkdownSource
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import Project
from studio.project.uses import agents_reached
from studio.util.positions import line_and_column


def follow_paths(work: Refactoring, product_paths: Mapping[str, str]) -> None:
    """After the moves. `product_paths` holds the new Data Product folder of each agent that gets one, by id."""
    project = work.project
    broken = (node.place.path for node in project.nodes.values() if node.source.problems)
    work.require_readable((path for path in broken if work.moved(path) != path), "system_prompt_file")
    for reference, agent in _path_references(project):
        folder = posixpath.dirname(work.moved(reference.path)) if reference.refers == "prompt-file" else ""
        if agent and reference.refers == "database":
            folder = product_paths.get(agent.id, agent.product_path)
        target = work.moved(reference.searched[0][2])
        if relative_path(folder, reference.name) != target:
            work.rewrite(reference.path, reference.start, posixpath.relpath(f"/{target}", f"/{folder}"))


def _path_references(project: Project) -> Iterator[tuple[Reference, AgentDef | None]]:
    yield from ((found, None) for found in project.non_agent_references if found.refers == "script" and found.searched)
    for node in project.nodes.values():
        for found in node.references:
            if found.refers in ("prompt-file", "database") and found.searched:
                yield found, node.definition


def script_and_test_files(project: Project) -> list[str]:
    """The scripted models and tests."""
    return [*script_paths(project), *(path for place in project.layout.agents.values() for path in place.evals)]


def yaml_files(project: Project) -> list[str]:
    skills = (path for files in project.layout.skills.values() for path in files.values())
    return [*project.layout.config_files, *agent_files(project), *skills, *script_and_test_files(project)]


def follow_prefix(work: Refactoring, start: str, old: str, new: str) -> None:
    """In tool names such as `LU__old__find`, whose `start` is `LU__`. In prose, the user chooses."""
    work.lost.tools.update((agent_id, f"{start}{old}__*") for agent_id in work.project.team.agents)
    for path in yaml_files(work.project):
        source = work.project.sources[path]
        for key, scalar in scalars_of(work.root_of(path)) if f"{start}{old}__" in source.text else ():
            prose = key in PROSE_KEYS and isinstance(source, AgentSource | MarkdownSource)
            for found in word_pattern(start + old).finditer(source.text, scalar.start, scalar.end):
                work.mention(path, found.start() + len(start), found.end(), new, sure=not prose)


def files_naming(project: Project, agent_ids: Collection[str]) -> list[str]:
    """The scripted models and tests that name any of these agents."""
    names = find_dynamic_refs(project, *(project.team.agents[agent_id].name for agent_id in agent_ids))
    of_agents = (name for name in names if name.kind in ("agent", "address"))
    return list(dict.fromkeys(name.path for name in of_agents if any(one.id in agent_ids for one in name.meant())))


def follow_agents(work: Refactoring, new_ids: Mapping[str, str]) -> None:
    """`new_ids` gives each agent's new `product/address`, by its present id."""
    agents = work.project.team.agents
    work.lost.agents.update(new_ids)
    parts = {part for old, new in new_ids.items() for part in (*new.split("/"), *full_id(agents[old]).split("/"))}
    for name in find_dynamic_refs(work.project, *parts):
        text = name.word.text
        if name.kind in ("tool", "skill") or parts.isdisjoint(text.split("/")):
            continue
        meant = name.meant()
        wanted = [_new_word(name, new_ids[agent.id]) if agent.id in new_ids else text for agent in meant]
        update_dynamic_name(work, name, wanted)
        if name.kind != "product" and meant:
            _refuse_capture(work, name, wanted, new_ids)


def _new_word(name: DynamicRef, new_id: str) -> str:
    parts, text = new_id.split("/"), name.word.text
    if name.kind == "product":
        return parts[0]
    if name.fits(parts[-1], new_id):
        return text
    if name.kind == "agent" and "/" not in text:
        return parts[-1]
    with_product = any(text == full_id(agent) for agent in name.agents)
    return new_id if with_product else "/".join(parts[1:])


def _refuse_capture(work: Refactoring, name: DynamicRef, wanted: list[str], new_ids: Mapping[str, str]) -> None:
    """A name must not come to stand for one more agent than it does now."""
    meant = {agent.id for agent in name.meant()}
    for word in set(wanted):
        after = DynamicRef(name.kind, name.path, SpannedStr(word, 0, 0), name.agents)
        for agent in name.agents:
            new_id = new_ids.get(agent.id) or full_id(agent)
            if agent.id not in meant and after.fits(new_id.rpartition("/")[2], new_id):
                line = line_and_column(work.project.sources[name.path].text, name.word.start)[0]
                raise StudioError(
                    f"Nothing was changed: `{word}` in {name.path}, line {line}, would stand for two agents,"
                    f" `{min(meant)}` and `{agent.id}`. Choose another name."
                )


def update_dynamic_name(work: Refactoring, name: DynamicRef, wanted: Iterable[str]) -> None:
    """`wanted` is the new word for each thing that the name stands for. Where they differ, the user chooses."""
    words, word = set(wanted), name.word
    for new in sorted(words - {word.text}):
        if len(words) == 1:
            work.rewrite(name.path, word.start, new)
        elif name.chooser:
            work.edit(name.path, append_item, name.chooser, new)
        elif (start := work.project.sources[name.path].text.find(word.text, word.start, word.end)) >= 0:
            work.mention(name.path, start, start + len(word.text), new)


def follow_tool(work: Refactoring, old: str, new: str, holders: Collection[str]) -> None:
    """The agents with these ids now call their tool `old` by another name."""
    project, scripts = work.project, set()
    work.lost.tools.update((agent_id, old) for agent_id in holders)
    for name in find_dynamic_refs(project, old):
        if name.kind == "tool" and name.word.text == old:
            wanted = {new if agent.id in holders else old for agent in name.meant()}
            update_dynamic_name(work, name, wanted)
            scripts.add((name.path, wanted == {new}))
    placeholder = re.compile(rf"(?<!\{{)\{{{re.escape(old)}(?=[.:}}])")
    for path in script_paths(project):
        if (path, True) not in scripts:
            continue
        for key, scalar in scalars_of(work.root_of(path)):
            text = project.sources[path].text
            spans = [(found.start() + 1, found.end()) for found in placeholder.finditer(text, scalar.start, scalar.end)]
            if key == "each" and scalar.value.partition(".")[0] == old:
                spans = [(start := text.index(old, scalar.start), start + len(old))]
            for span in spans:
                work.mention(path, *span, new, sure=(path, False) not in scripts)


def prose_near(project: Project, agents: Iterable[AgentDef]) -> list[str]:
    """The files whose text these agents' teams read or run, where a name may be mentioned."""
    homes = {project.nodes[agent.id].place.home for agent in agents}
    paths: list[str] = []
    for node in project.nodes.values():
        if node.place.home in homes:
            paths += [node.place.path, *(skill.path for skill in node.definition.skills)]
            paths += (
                project.symbols[found.target].path for found in node.references if _is_text(found) and found.target
            )
    for home in homes:
        paths += project.layout.references.get(home, ())
    return paths


def _is_text(reference: Reference) -> bool:
    return reference.refers in ("prompt-file", "tool", "hook")


def agent_files(project: Project, folder: str = "") -> list[str]:
    """All of them, or those under a folder."""
    paths = (node.place.path for node in project.nodes.values())
    return [path for path in paths if not folder or is_under(path, folder)]


def note_recordings(work: Refactoring, agent_ids: Collection[str]) -> None:
    project, stale = work.project, []
    for case in cases_of(project):
        reached = agents_reached(project.team, case.owner_id, muted=True)
        if any(agent.id in agent_ids for agent in reached) and (project.root / case.recording_path).exists():
            stale.append(case.name)
    if stale:
        work.notes.append(
            f"Recordings keep the old names, so these tests may go stale: {first_few(stale)}."
            " Record them again with `studio test --record`, or with Record in the Tests panel."
        )
