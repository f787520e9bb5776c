"""From the replacements that the analyst asks for to edits that are valid and safe to try."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from studio.analysis.diagnostics import check
from studio.evals.analyst.agent import Refused
from studio.evals.analyst.safeguards import review
from studio.project.definitions import AgentDef
from studio.project.loading.disk import relative_path
from studio.project.loading.loader import ProjectLoader
from studio.project.loading.sources import AgentSource, MarkdownSource, Source
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.secrets.mask import MASK
from studio.traces.experiments.records import FileEdit
from studio.util.wording import one_line


class Replacement(Struct):
    """One edit, as the analyst writes it."""

    path: str
    old: str
    new: str


class CheckedEdits(Struct, frozen=True):
    """Edits that may be tried."""

    files: list[FileEdit]
    cautions: list[str]
    changed_agents: set[str]  # the ids of those whose definition differs


def files_of(project: ProjectSnapshot, agent: AgentDef) -> Iterator[str]:
    """Give the paths of an agent's own file and of its prompt files."""
    yield agent.path
    for written in project.nodes[agent.id].source.named.prompt_files:
        if path := relative_path(agent.path.rpartition("/")[0], written):
            yield path


def checked_edits(
    project: ProjectSnapshot, config_file: Path | None, agent_id: str, replacements: list[Replacement]
) -> CheckedEdits:
    """Make the replacements in memory. Raises Refused unless they are valid and stay within that agent's team."""
    editable = _editable_paths(project, agent_id)
    texts: dict[str, str] = {}
    for replacement in replacements:
        path = replacement.path
        if path not in editable:
            known = one_line(", ".join(sorted(editable)), 1000)
            raise Refused(f"{path} is no agent, skill or reference of this team. You can edit: {known}.")
        texts[path] = _replaced(texts.get(path, project.sources[path].text), replacement)
    edited = ProjectLoader(project.root, config_file).load(texts)
    _require_no_new_errors(project, edited)
    cautions = review(project, edited)
    changed = {key for key, agent in project.team.agents.items() if agent != edited.team.agents[key]}
    if not changed:
        raise Refused("The edits change nothing that an agent is given.")
    files = [FileEdit(path, project.sources[path].text, text) for path, text in sorted(texts.items())]
    return CheckedEdits([file for file in files if file.before != file.after], cautions, changed)


def _editable_paths(project: ProjectSnapshot, agent_id: str) -> set[str]:
    paths: set[str] = set()
    for agent in agents_reached(project.team, agent_id, muted=True):
        paths.update(files_of(project, agent))
        paths.update(skill.path for skill in agent.skills)
        paths.update(reference.path for reference in agent.references)
    return {path for path in paths if _is_prose_or_agent(project.sources.get(path))}


def _is_prose_or_agent(source: Source | None) -> bool:
    """Whether the file may be edited. A prompt file could also be a flow or a config file, which may not."""
    if isinstance(source, AgentSource | MarkdownSource):
        return True
    return type(source) is Source and source.path.endswith((".md", ".markdown", ".txt", ".prompt"))


def _replaced(text: str, replacement: Replacement) -> str:
    if MASK in replacement.old + replacement.new and MASK not in text:
        raise Refused(f"{MASK} stands for a secret. Edit the text around it.")
    count = text.count(replacement.old) if replacement.old else 0
    if count != 1:
        old = one_line(replacement.old, 80)
        raise Refused(f"`old` must occur exactly once in {replacement.path}, and “{old}” occurs {count} times.")
    return text.replace(replacement.old, replacement.new)


def _require_no_new_errors(project: ProjectSnapshot, edited: ProjectSnapshot) -> None:
    known = Counter((problem.path, problem.code) for problem in check(project) if problem.severity == "error")
    for problem in check(edited):
        if problem.severity == "error":
            known[problem.path, problem.code] -= 1
            if known[problem.path, problem.code] < 0:
                raise Refused(f"With the edits, {problem.path}:{problem.line} has an error: {problem.message}")
