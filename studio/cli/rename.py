"""`studio rename`: rename something, and every reference to it."""

import argparse
import posixpath
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from studio.analysis.edits.affected_chats import note_waiting_chats
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.preview import preview
from studio.analysis.edits.refactor.rename import rename_subject
from studio.analysis.ide.all_files import AllFiles
from studio.cli import EXIT_OK
from studio.cli.options import add_project, eprint, typed_text
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.project.snapshot import ProjectSnapshot
from studio.util.spelling import did_you_mean, one_of

_KINDS = {
    "agent": "agent",
    "flow": "flow",
    "skill": "skill",
    "product": "Data Product",
    "model": "model interface",
    "mcp": "MCP server",
    "api": "API",
    "spawner": "spawner",
    "file": "file",
}
_MOST_SHOWN = 8


class _Candidate(NamedTuple):
    """Something that can be renamed."""

    key: str  # as `rename_subject` takes it
    name: str
    unique_name: str  # it stands for nothing else of its kind
    other_name: str | None = None

    @property
    def names(self) -> list[str]:
        if self.other_name is None:
            return [self.name, self.unique_name]
        return [self.name, self.other_name, self.unique_name]


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "old", metavar="NAME", type=typed_text, help="an agent, such as banking/credit-card, or what --kind says"
    )
    parser.add_argument("name", metavar="NEW_NAME", type=typed_text)
    parser.add_argument("--kind", choices=_KINDS, default="agent", help="what NAME stands for (default: agent)")
    parser.add_argument("--mentions", action="store_true", help="also replace the name in prompts and other text")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")


def run(options: argparse.Namespace) -> int:
    project = ProjectLoader(options.project).load()
    wanted = options.old.strip().replace("\\", "/").removeprefix("./")
    subject = _find(project, options.kind, wanted)
    work = rename_subject(project, options.kind, subject.key, subject.name, options.name)
    note_waiting_chats(work)
    chosen = set(work.mentions if options.mentions else work.advised)
    change = work.change(chosen)
    if not options.dry_run:
        apply_change(project.root, change)
    for file in preview(project, change):
        if file.to:
            print(f"{file.path} -> {file.to}")
        for hunk in file.hunks:
            lines = [f"  - {line}" for line in hunk.before] + [f"  + {line}" for line in hunk.after]
            print(f"{file.path}:{hunk.line}", *lines, sep="\n")
    for mention in work.mentions:
        if mention in chosen:
            continue
        path = mention.path if options.dry_run else work.moved(mention.path)
        eprint(f"{path}:{mention.line}: mention left as it is: {mention.line_text.strip()}")
    for note in work.notes:
        eprint(note)
    return EXIT_OK


def _find(project: ProjectSnapshot, kind: str, wanted: str) -> _Candidate:
    """Find the one thing of that kind that goes by the name. Raises StudioError with advice otherwise."""
    candidates = list(_candidates(project, kind))
    found = {candidate.unique_name: candidate for candidate in candidates if wanted in candidate.names}
    if wanted in found:
        return found[wanted]
    if len(found) == 1:
        return next(iter(found.values()))
    if found:
        raise StudioError(f"`{wanted}` is ambiguous. Write {one_of(list(found)[:_MOST_SHOWN])}.")
    hint = did_you_mean(wanted, chain.from_iterable(candidate.names for candidate in candidates))
    message = f"There is no {_KINDS[kind]} `{wanted}`.{hint}"
    if kind == "agent":
        try:
            agent = project.find_agent(wanted)
            return _Candidate(agent.id, agent.name, agent.id)
        except StudioError as error:
            message = str(error)
    for other_kind, noun in _KINDS.items():
        if any(wanted in candidate.names for candidate in _candidates(project, other_kind)):
            message += f" For the {noun}, use `--kind {other_kind}`."
    raise StudioError(message)


def _candidates(project: ProjectSnapshot, kind: str) -> Iterator[_Candidate]:
    agents = project.team.agents.values()
    if kind == "agent":
        for agent in agents:
            yield _Candidate(agent.id, agent.address, unique_name=agent.id, other_name=agent.path)
    elif kind == "spawner":
        for agent in agents:
            for spawner in agent.spawners:
                name = spawner.name
                yield _Candidate(
                    agent.path, name, unique_name=f"{agent.id}/{name}", other_name=f"{agent.address}/{name}"
                )
    elif kind == "file":
        for path in _plain_files(project):
            yield _Candidate(path, posixpath.basename(path), unique_name=path)
    else:
        for (symbol_kind, scope, name), symbol in project.symbols.items():
            if symbol_kind == kind:
                key = name if kind == "product" else symbol.path
                unique_name = {"flow": f"{scope}/{name}", "skill": symbol.path}.get(kind, name)
                yield _Candidate(key, name, unique_name)


def _plain_files(project: ProjectSnapshot) -> list[str]:
    """List the project's files, except those of agents and skills, which are renamed with their owners."""
    paths = {*AllFiles(project.root).paths(rescan=True), *project.sources}
    owned = set()
    for (kind, _, name), symbol in project.symbols.items():
        if kind == "database":
            paths.add(name)
        elif kind in ("agent", "skill"):
            owned.add(symbol.path)
    return sorted(paths - owned)
