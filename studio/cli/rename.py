import argparse
from collections.abc import Iterator

from studio.analysis.edits.affected_chats import note_waiting_chats
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.preview import preview
from studio.analysis.edits.refactor.rename import rename_subject
from studio.analysis.ide.all_files import AllFiles
from studio.cli import EXIT_OK
from studio.cli.options import add_project, eprint, typed_text
from studio.errors import StudioError
from studio.project.loading.loader import load_once
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean, one_of

_KINDS = {
    "agent": "agent",
    "flow": "flow",
    "skill": "skill",
    "product": "Data Product",
    "model": "model interface",
    "mcp": "MCP server",
    "spawner": "spawner",
    "file": "file",
}
_MOST_SHOWN = 8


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
    project = load_once(options.project)
    key, old = _find(project, options.kind, options.old.strip().replace("\\", "/").removeprefix("./"))
    work = rename_subject(project, options.kind, key, old, options.name)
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
    for mention in (mention for mention in work.mentions if mention not in chosen):
        path = mention.path if options.dry_run else work.moved(mention.path)
        eprint(f"{path}:{mention.line}: mention left as it is: {mention.line_text.strip()}")
    for note in work.notes:
        eprint(note)
    return EXIT_OK


def _find(project: Project, kind: str, wanted: str) -> tuple[str, str]:
    """The key and the present name, as `rename_subject` takes them."""
    things = list(_things(project, kind))
    found = {names[-1]: (key, names[0]) for key, names in things if wanted in names}
    if wanted in found or len(found) == 1:
        return found.get(wanted) or found.popitem()[1]
    if found:
        raise StudioError(f"`{wanted}` is ambiguous. Write {one_of(list(found)[:_MOST_SHOWN])}.")
    hint = did_you_mean(wanted, (name for _, names in things for name in names))
    message = f"There is no {_KINDS[kind]} `{wanted}`.{hint}"
    if kind == "agent":
        try:
            agent = project.find_agent(wanted)
            return agent.id, agent.name
        except StudioError as error:
            message = str(error)
    others = (other for other in _KINDS if any(wanted in names for _, names in _things(project, other)))
    raise StudioError(message + "".join(f" For the {_KINDS[other]}, use `--kind {other}`." for other in others))


def _things(project: Project, kind: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each one's key, and the names that it goes by. The last of those stands for no other."""
    agents = project.team.agents.values()
    if kind == "agent":
        yield from ((it.id, (it.address, it.path, it.id)) for it in agents)
    elif kind == "spawner":
        for agent in agents:
            for it in agent.spawners:
                yield agent.path, (it.name, f"{agent.address}/{it.name}", f"{agent.id}/{it.name}")
    elif kind == "file":
        owned = {symbol.path for key, symbol in project.symbols.items() if key[0] in ("agent", "skill")}
        databases = {key[2] for key in project.symbols if key[0] == "database"}
        for path in sorted({*AllFiles(project.root).paths(True), *project.sources, *databases} - owned):
            yield path, (path.rpartition("/")[2], path)
    else:
        for (its_kind, scope, name), symbol in project.symbols.items():
            if its_kind == kind:
                full = {"flow": f"{scope}/{name}", "skill": symbol.path}.get(kind, name)
                yield name if kind == "product" else symbol.path, (name, full)
