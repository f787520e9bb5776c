import argparse
import json

from studio.cli import FINE
from studio.project import cases, keys, script
from studio.project.json_schema import json_schema

KINDS = {
    "agent": keys.AGENT,
    "config": keys.CONFIG,
    "skill": keys.SKILL,
    "reference": keys.REFERENCE,
    "test": cases.CASE,
    "script": script.SCRIPT,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=KINDS, default="agent", help="the kind of file (default: agent)")


def run(options: argparse.Namespace) -> int:
    print(json.dumps(json_schema(KINDS[options.kind]), indent=2, ensure_ascii=False))
    return FINE
