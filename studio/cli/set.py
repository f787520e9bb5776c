"""`studio set`: set one key of an agent."""

import argparse

from studio.analysis.edits.changes import apply_change, edited, text_edits
from studio.analysis.edits.form_edits import set_from_text
from studio.cli import EXIT_OK
from studio.cli.options import add_project, eprint, typed_text
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.project.loading.unresolved import explain_unresolved
from studio.project.problems import CODES

_ENTRIES = ("tool", "skill", "sub-agent", "mcp", "api", "operation", "product")


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", type=typed_text, help="such as banking or banking/credit-card")
    parser.add_argument("key", metavar="KEY", type=typed_text, help="such as settings.thinking or tools.query.approve")
    parser.add_argument("value", metavar="VALUE", type=typed_text, help='read by the key\'s type; "" unsets the key')


def run(options: argparse.Namespace) -> int:
    loader = ProjectLoader(options.project)
    project = loader.load()
    key_path = options.key.split(".")
    path = project.find_agent(options.agent).path
    change = set_from_text(project, path, key_path, options.value)
    text = edited(project.sources[path].text, text_edits(change.edits).get(path, ()))
    after = loader.load({path: text}, rescan=False)
    known = {(other.refers, other.name) for other in project.unresolved() if other.path == path}
    newly_unresolved = [
        other for other in after.unresolved() if other.path == path and (other.refers, other.name) not in known
    ]
    for reference in newly_unresolved:
        # A value may name what is yet to be written, but a key means an entry that is there to be changed.
        if len(key_path) > 2 and reference.refers in _ENTRIES and reference.name in key_path[1]:
            _, message = explain_unresolved(reference, after.symbols)
            raise StudioError(f"Nothing was changed. {message}")
    apply_change(project.root, change)
    print(path)
    for reference in newly_unresolved:
        code, message = explain_unresolved(reference, after.symbols)
        eprint(f"{path}: {CODES[code].severity}: {message} [{code}]")
    return EXIT_OK
