"""`studio build`: one archive to deploy."""

import asyncio
from argparse import ArgumentParser, Namespace
from pathlib import Path

from studio.build.builder import BuildProgress, build, check_archive_path
from studio.build.preflight import NotReady
from studio.build.selection import IGNORE_FILE
from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.options import add_config, add_project, eprint
from studio.traces.outline import printable
from studio.util.wording import counted


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True, help="the archive to write")
    add_config(parser)


def run(options: Namespace) -> int:
    check_archive_path(options.output)
    stages: set[str] = set()

    def on_progress(progress: BuildProgress) -> None:
        if progress.stage == "warning":
            eprint(printable(progress.name))
        elif progress.stage not in stages:
            stages.add(progress.stage)
            eprint(f"{progress.stage.capitalize()}…")

    try:
        built = asyncio.run(build(options.project, options.output, config_file=options.config, on_progress=on_progress))
    except NotReady as error:
        eprint(printable(str(error)))
        return EXIT_FAILED
    for name, reason in built.left_out.items():
        eprint(printable(f"Left out {name}, because {reason}."))
    if built.left_out:
        eprint(f"To ship one of these, add a line `!NAME` to {IGNORE_FILE}.")
    tests = f"{counted(built.tests, 'test')} passed" if built.tests else "no tests"
    print(f"{options.output}: build {built.id}, {counted(len(built.files), 'file')}, {built.size:,} bytes, {tests}")
    return EXIT_OK
