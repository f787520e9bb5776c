"""The `studio` command. Each command is a module with `configure` and `run`, imported when it is called."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from studio.errors import StudioError

EXIT_OK, EXIT_FAILED, EXIT_USAGE, EXIT_WAITING = range(4)
INTERRUPTED, TERMINATED = 130, 143

COMMANDS = {
    "new": "Make a project",
    "add": "Add a sub-agent",
    "set": "Set one key of an agent",
    "rename": "Rename an agent, flow, skill or file, and every reference to it",
    "validate": "List a project's Problems",
    "run": "Run one turn, or hold a conversation",
    "trace": "Print the trace of a turn",
    "tasks": "List, run and cancel background tasks",
    "chats": "Find, share and delete chats",
    "replay": "Run a turn again from its recording",
    "fork": "Rerun a turn from one of its steps, in a new chat",
    "diff": "Compare two traces",
    "test": "Run the tests of agents, or save a chat as one",
    "build": "Validate, test and write an archive to deploy",
    "serve": "Serve a project or an archive over HTTP",
    "import": "Turn another tool's agents into a project",
    "schema": "Print the JSON Schema of an agent file",
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["help"] and not Path("help").is_dir():
        words = [*words[1:2], "--help"]
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    if words and words[0] in COMMANDS:
        name = words.pop(0)
        parser = argparse.ArgumentParser(f"studio {name}", description=f"{COMMANDS[name]}.")
    else:
        name = "window"
        parser = argparse.ArgumentParser(
            "studio",
            description="Open the window, or call a command.",
            epilog="commands:\n" + "\n".join(f"  {command:10}{text}" for command, text in COMMANDS.items()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    command = import_module(f"studio.cli.{name}")
    command.configure(parser)
    options = parser.parse_intermixed_args(words)
    try:
        return int(command.run(options))
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough; without this, Python complains while it exits.
        from studio.cli.options import results

        os.dup2(os.open(os.devnull, os.O_WRONLY), results().fileno())
        return EXIT_OK
    except (StudioError, OSError) as error:
        print(f"studio: {error}", file=sys.stderr)
        return EXIT_USAGE if isinstance(error, StudioError) else EXIT_FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
