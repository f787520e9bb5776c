import argparse
import gc
import json
import sys
from collections import Counter
from pathlib import Path

from studio.checks import check
from studio.cli import FAILED, FINE
from studio.project.loader import ProjectLoader
from studio.project.problems import Problem


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", nargs="?", type=Path, default=Path(), help="its folder (default: this one)")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--config", type=Path, metavar="FILE", help="interfaces that replace those of studio.yaml")


def run(options: argparse.Namespace) -> int:
    gc.disable()  # all that is made stays in use, so collecting would only cost time
    try:
        project = ProjectLoader(options.project, options.config).load()
        problems = check(project)
    finally:
        gc.freeze()
        gc.enable()
    counts = Counter(problem.severity for problem in problems)
    if options.format == "json":
        print(json.dumps({"problems": list(map(_fields, problems))}, ensure_ascii=False))
    else:
        sys.stdout.writelines(f"{problem}\n" for problem in problems)
        found = ", ".join(_counted(counts[kind], kind) for kind in ("error", "warning", "info") if counts[kind])
        print(f"{_counted(len(project.team.agents), 'agent')}: {found or 'no Problems'}.", file=sys.stderr)
    return FAILED if counts["error"] or (options.strict and counts["warning"]) else FINE


def _fields(problem: Problem) -> dict[str, object]:
    return {name: getattr(problem, name) for name in problem.__struct_fields__ if name != "subject"}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun == 'info' else 's'}"
