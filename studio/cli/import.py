"""`studio import`: another tool's agents as a project."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from studio.cli import EXIT_OK
from studio.importers import import_project
from studio.protocol.import_report import REPORT_FILE
from studio.util.wording import counted


def configure(parser: ArgumentParser) -> None:
    what = "a file or folder of Google ADK agent configs, Docker cagent YAML or Claude Code agents"
    parser.add_argument("source", type=Path, metavar="SOURCE", help=what)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")


def run(options: Namespace) -> int:
    report = import_project(options.source, options.folder)
    for note in report.notes:
        print(note)
    print(
        f"Imported {counted(len(report.agents), 'agent')} from {' and '.join(report.formats)} into {report.folder}.",
        f"Start with `{report.agents[0]}`.",
        f"What differs is listed above and in {REPORT_FILE}." if report.notes else "Nothing was left out.",
        file=sys.stderr,
    )
    return EXIT_OK
