"""Writes the commands and their options into docs/command-line.md: python scripts/command_reference.py"""

import argparse
import re
from importlib import import_module
from pathlib import Path

from studio.cli import COMMANDS

PAGE = Path(__file__).parent.parent / "docs" / "command-line.md"
_GENERATED = re.compile(r"(?<=<!-- commands -->\n).*?(?=<!-- end -->)", re.DOTALL)


def current_page() -> str:
    """Return the page with the commands as the code defines them now."""
    sections = [_section("studio", "Open the window", module="window")]
    for name, summary in COMMANDS.items():
        sections.append(_section(f"studio {name}", summary, module=name))
    return _GENERATED.sub(lambda _: "\n".join(sections), PAGE.read_text("utf-8"))


def _section(command: str, summary: str, module: str) -> str:
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"studio.cli.{module}").configure(parser)
    # argparse has no public list of arguments, and its formatted help differs between Python versions.
    arguments = parser._actions
    positionals = [argument for argument in arguments if not argument.option_strings]
    options = [argument for argument in arguments if argument.option_strings]
    required = positionals + [option for option in options if option.required]
    usage = " ".join([command, *map(_spelling, required)])

    lines = [f"### {command}", "", f"`{usage}`: {summary}.", "", "| Argument | Meaning |", "| --- | --- |"]
    for argument in positionals + options:
        meaning = _meaning(argument)
        if meaning or argument.option_strings:
            lines.append(f"| `{_spelling(argument)}` | {meaning} |")
    return "\n".join(lines) + "\n"


def _spelling(argument: argparse.Action) -> str:
    """Return the argument as a user types it, such as `[PROJECT]` or `--export CHAT_ID FILE`."""
    value = argument.metavar or argument.dest.upper()
    if isinstance(value, tuple):
        value = " ".join(value)
    if argument.option_strings:
        flags = "/".join(argument.option_strings)
        return flags if argument.nargs == 0 else f"{flags} {value}"
    if argument.nargs == "?":
        return f"[{value}]"
    if argument.nargs == "*":
        return f"[{value} ...]"
    return value


def _meaning(argument: argparse.Action) -> str:
    parts = []
    if argument.help:
        parts.append(argument.help % vars(argument))
    if argument.choices:
        parts.append("one of " + ", ".join(f"`{choice}`" for choice in argument.choices))
    return "; ".join(parts)


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8", newline="\n")
