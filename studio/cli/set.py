import argparse

from studio.analysis.edits.changes import apply_change, edited, text_edits
from studio.analysis.edits.form_edits import set_from_text
from studio.cli import EXIT_OK
from studio.cli.options import add_project, eprint, typed_text
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader, first_load
from studio.project.loading.unresolved import explain_unresolved
from studio.project.problems import CODES

_ENTRIES = ("tool", "skill", "sub-agent", "mcp", "product")


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", type=typed_text, help="such as banking or banking/credit-card")
    parser.add_argument("key", metavar="KEY", type=typed_text, help="such as settings.thinking or tools.query.approve")
    parser.add_argument("value", metavar="VALUE", type=typed_text, help='read by the key\'s type; "" unsets the key')


def run(options: argparse.Namespace) -> int:
    loader = ProjectLoader(options.project)
    project, steps = first_load(loader), options.key.split(".")
    path = project.find_agent(options.agent).path
    change = set_from_text(project, path, steps, options.value)
    text = edited(project.sources[path].text, text_edits(change.edits).get(path, ()))
    after = loader.load({path: text}, rescan=False)
    known = {(one.refers, one.name) for one in project.unresolved() if one.path == path}
    lost = [one for one in after.unresolved() if one.path == path and (one.refers, one.name) not in known]
    for reference in lost:
        # A value may name what is yet to be written, but a key means an entry that is there to be changed.
        if len(steps) > 2 and reference.refers in _ENTRIES and reference.name in steps[1]:
            raise StudioError(f"Nothing was changed. {explain_unresolved(reference, after.symbols)[1]}")
    apply_change(project.root, change)
    print(path)
    for reference in lost:
        code, message = explain_unresolved(reference, after.symbols)
        eprint(f"{path}: {CODES[code][0]}: {message} [{code}]")
    return EXIT_OK
