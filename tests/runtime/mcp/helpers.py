import json
from pathlib import Path

from tests.support.harness import echo
from tests.support.provider import call

NOTES = str(Path(__file__).parents[2] / "support" / "notes_server.py")


def use_server(harness, agent="", **interface):
    """Give the agent `main` the server `notes`: the one at `url`, or else the script."""
    harness.configure(f"mcp_interfaces: {json.dumps({'notes': interface or {'command': ['python', NOTES]}})}")
    harness.agents(main=f"mcp_interfaces: [notes]\n{agent}")


def tool(name, **arguments):
    return call(f"MCP__notes__{name}", **arguments)


async def result_of(harness, name, inputs=None, **arguments):
    """Run a turn that calls one tool, and give what the model was told."""
    harness.respond(main=[tool(name, **arguments), echo])
    done = await harness.run(inputs=inputs or {})
    assert done.status == "done", done.error
    return done.answer


def calls_in(folder):
    path = folder / "calls.txt"
    return path.read_text().split() if path.exists() else []
