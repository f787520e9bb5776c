import argparse

from studio.cli import FINE
from studio.cli.options import add_project, tell, typed_text
from studio.edits.changes import apply_change
from studio.edits.preview import preview
from studio.edits.renaming import rename_agent
from studio.edits.waiting import note_waiting_chats
from studio.project.loader import load_once


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", type=typed_text, help="such as banking or banking/credit-card")
    parser.add_argument("name", metavar="NEW_NAME", type=typed_text)
    parser.add_argument("--mentions", action="store_true", help="also replace the name in prompts and other text")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")


def run(options: argparse.Namespace) -> int:
    project = load_once(options.project)
    work = rename_agent(project, options.agent, options.name)
    note_waiting_chats(work)
    change = work.change(work.mentions if options.mentions else ())
    if not options.dry_run:
        apply_change(project.root, change)
    for file in preview(project, change):
        if file.to:
            print(f"{file.path} -> {file.to}")
        for hunk in file.hunks:
            lines = [f"  - {line}" for line in hunk.before] + [f"  + {line}" for line in hunk.after]
            print(f"{file.path}:{hunk.line}", *lines, sep="\n")
    for mention in () if options.mentions else work.mentions:
        path = mention.path if options.dry_run else work.moved(mention.path)
        tell(f"{path}:{mention.line}: mention left as it is: {mention.line_text.strip()}")
    for note in work.notes:
        tell(note)
    return FINE
