"""`studio validate`: list a project's Problems."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from studio.analysis.diagnostics import check
from studio.analysis.diagnostics.reports import FORMATS, printable
from studio.cli import EXIT_FAILED, EXIT_OK
from studio.project.loading.loader import ProjectLoader
from studio.util.wording import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", nargs="?", type=Path, default=Path(), help="its folder (default: this one)")
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--fix", action="store_true", help="first apply the fixes that are unambiguous")
    parser.add_argument("--config", type=Path, metavar="FILE", help="interfaces that replace those of studio.yaml")


def run(options: argparse.Namespace) -> int:
    if options.fix:
        _fix(ProjectLoader(options.project, options.config))
    project = ProjectLoader(options.project, options.config).load()
    problems = check(project)
    counts = Counter(problem.severity for problem in problems)
    print(FORMATS[options.format](project, problems), end="", flush=True)
    if options.format == "text":
        found = ", ".join(_counted(counts[kind], kind) for kind in ("error", "warning", "info") if counts[kind])
        print(f"{_counted(len(project.team.agents), 'agent')}: {found or 'no Problems'}.", file=sys.stderr)
    return EXIT_FAILED if counts["error"] or (options.strict and counts["warning"]) else EXIT_OK


def _fix(loader: ProjectLoader) -> None:
    from studio.analysis.diagnostics.autofix import apply_fixes

    count = 0
    for problem, fix in apply_fixes(loader):
        count += 1
        print(printable(f"{problem.path}:{problem.line}: fixed: {fix.title} [{problem.code}]"), file=sys.stderr)
    print(f"Fixed {_counted(count, 'Problem')}." if count else "No Problem has an unambiguous fix.", file=sys.stderr)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} info" if noun == "info" else counted(count, noun)
