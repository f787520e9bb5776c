import argparse

from studio.cli import FINE
from studio.cli.options import add_project, typed_text
from studio.edits.changes import apply_change
from studio.edits.typed import set_typed
from studio.project.loader import load_once


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", type=typed_text, help="such as banking or banking/credit-card")
    parser.add_argument("key", metavar="KEY", type=typed_text, help="such as settings.thinking or tools.query.approve")
    parser.add_argument("value", metavar="VALUE", type=typed_text, help='read by the key\'s type; "" unsets the key')


def run(options: argparse.Namespace) -> int:
    project = load_once(options.project)
    path = project.find_agent(options.agent).path
    apply_change(project.root, set_typed(project, path, options.key.split("."), options.value))
    print(path)
    return FINE
