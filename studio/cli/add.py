"""`studio add`: add a sub-agent."""

import argparse
from pathlib import Path

from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.create import new_sub_agent
from studio.cli import EXIT_OK
from studio.project.loading.loader import ProjectLoader


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", type=Path, help="the project's folder")
    parser.add_argument("parent", help="the agent that gets it, such as banking or banking/credit-card")
    parser.add_argument("name")
    parser.add_argument("--description", default="", metavar="TEXT", help="what it covers; its parent routes by this")


def run(options: argparse.Namespace) -> int:
    project = ProjectLoader(options.project).load()
    change = new_sub_agent(project, options.parent, options.name, options.description)
    apply_change(project.root, change)
    print(change.open_path)
    return EXIT_OK
