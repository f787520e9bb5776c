"""Describe a team: the analyst writes the agents of a new project. It writes no code."""

from contextlib import aclosing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from msgspec import Meta, Struct

from studio.analysis.diagnostics import check
from studio.analysis.edits.changes import Change, CreateFile, apply_change
from studio.analysis.edits.create import name_error
from studio.analysis.edits.yaml.writer import Writer
from studio.errors import StudioError
from studio.evals.analyst.agent import Analyst, OnStage, Refused, prompt_text
from studio.evals.scrubbing import Scrubber
from studio.project.loading.layout import CONFIG_FILE
from studio.project.loading.loader import ProjectLoader
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import node_of
from studio.protocol.proposals import MAX_ATTEMPTS, DescribeTeam, TeamDraft

MAX_AGENTS = 12
_ANY_CONFIG = "llm_interfaces: {default: {model: openai/any, api_base: 'http://localhost/v1'}}\n"  # is never called


class _Member(Struct):
    name: str
    description: str
    system_prompt: str
    parent: str = ""


class _Answer(Struct):
    agents: Annotated[list[_Member], Meta(min_length=1, max_length=MAX_AGENTS)]


async def describe_team(
    project: ProjectSnapshot, request: DescribeTeam, *, on_stage: OnStage = lambda stage, done, total: None
) -> TeamDraft:
    """Draft a team on the model of an open project. Nothing is written. Raises StudioError if no draft is valid."""
    if not request.description.strip():
        raise StudioError("Say what the team should do.")
    message = Scrubber(project, [], []).text(request.description)
    analyst = Analyst(project, prompt_text("describe-team"), _Answer)
    async with aclosing(analyst):
        for attempt in range(1, MAX_ATTEMPTS + 1):
            on_stage("Asking the model" if attempt == 1 else "Asking the model again", 0, 0)
            try:
                files = _files_of((await analyst.ask(message)).agents)
                _require_valid(files)
            except Refused as refusal:
                reason = str(refusal)
                message = refusal.feedback
            else:
                return TeamDraft(files=files, trace_ids=analyst.trace_ids)
    raise StudioError(f"The model wrote no valid team. {reason}")


def _files_of(members: list[_Member]) -> dict[str, str]:
    top = members[0]
    folders: dict[str, str] = {}  # that hold each agent's Subagents/, by its name
    files = {}
    for member in members:
        if error := name_error(member.name, folders):
            raise Refused(f"The name “{member.name}”: {error}")
        if member is top:
            folders[member.name] = f"AI/Agents/{member.name}"
            path = f"{folders[member.name]}/agent.yaml"
        else:
            parent = member.parent or top.name
            if parent not in folders:
                raise Refused(f"The parent of {member.name}, “{parent}”, is no earlier agent.")
            folders[member.name] = f"{folders[parent]}/Subagents/{member.name}"
            path = f"{folders[member.name]}.yaml"
        keys: dict[str, Any] = {"description": member.description, "system_prompt": member.system_prompt, "tools": []}
        files[path] = Writer().lines(node_of(keys), 0).lstrip("\n") + "\n"
    return files


def _require_valid(files: dict[str, str]) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        root = Path(folder).resolve()
        edits = (CreateFile(path, text) for path, text in {**files, CONFIG_FILE: _ANY_CONFIG}.items())
        apply_change(root, Change("Draft", tuple(edits)))
        for problem in check(ProjectLoader(root).load()):
            if problem.severity == "error":
                raise Refused(f"{problem.path}: {problem.message}")
