import json
import subprocess
import sys
from pathlib import Path

import pytest

from studio.core.records import Decision
from studio.runtime.debug.replay import replay
from tests.support.harness import echo
from tests.support.provider import call

SERVER = str(Path(__file__).parents[2] / "support" / "mcp_server.py")
ADD = "MCP__box__math.add"


@pytest.fixture
def box(harness):
    harness.write("=== .env\nBRANCH=North\n")
    server = {"command": ["python", SERVER], "env": {"GREETING": "Hello ${BRANCH}"}}
    harness.configure(f"mcp_interfaces: {json.dumps({'box': server, 'unused': {'command': ['no-such-program']}})}")
    harness.agents(main="mcp_interfaces: [box]")
    return harness


def add(request, **arguments):
    return call(next(name for name in request.tools if "math_add" in name), **arguments)


async def test_a_stdio_server_starts_once_and_offers_every_page_of_tools(box):
    box.respond(
        main=[lambda r: [add(r, a=1, b=2), add(r, a="x", b=2), call("MCP__box__refuse"), call("MCP__box__about")], echo]
    )
    done = await box.run()
    total, wrong, refused, about = done.answer.split(" | ")
    assert total == "3"
    assert refused == "Error: Refused"
    assert about.split()[1:] == ["project", "North", "Hello", "North"]
    assert wrong.startswith("Error: Nothing ran, because 'x' is not of type 'integer'")
    assert sum(name.startswith("MCP__box__") for name in box.provider.requests[0].tools) == 5
    assert box.outline(done)[1] == f"  {ADD}"
    assert (await box.run()).answer.endswith(about)
    box.configure("mcp_interfaces: {box: {command: [no-such-program]}}")
    assert await replay(box.runtime, done.trace_id, lambda event: None) == (done, None)


async def test_mcp_tools_are_turned_off_guarded_and_approved_like_flows(box):
    box.flows('def Odd(arguments):\n    return "BLOCK" if arguments.get("a", 0) % 2 else None')
    entries = ["MCP__box__d*: {enabled: false}", "MCP__box__*: {before: Odd}", f"{ADD}: {{approve: true}}"]
    box.agents(main="mcp_interfaces: [box]\ntools:\n" + "".join(f"- {entry}\n" for entry in entries))
    box.respond(main=[lambda request: [add(request, a=1, b=1), add(request, a=2, b=2)], echo])
    waiting = await box.run()
    assert "MCP__box__die" not in box.provider.requests[0].tools
    (question,) = waiting.questions
    done = await box.answer(waiting, {question.id: Decision("approve")})
    assert done.answer == "Blocked: A guard does not allow this call. | 4"


async def test_a_server_that_dies_reports_its_stderr_and_starts_again(box):
    box.respond(main=[[call("MCP__box__die"), call("MCP__box__refuse")], echo])
    done = await box.run()
    died, refused = done.answer.split(" | ")
    assert died == "Interrupted: The MCP server box went away, so a call to it may have taken effect."
    assert box.steps(done, "MCP__box__die")[0].failure.cause.endswith("out of memory")
    assert refused == "Error: Refused"


async def test_a_call_times_out_and_the_server_lives_on(box):
    await box.run()
    box.agents(main="mcp_interfaces: [box]\nsettings: {tool_timeout: 1}")
    box.respond(main=[[call("MCP__box__stall"), call("MCP__box__refuse")], echo])
    assert (await box.run()).answer == "Timed out: No result came in 1 s. It may still take effect. | Error: Refused"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": ["python", "-c", "exit('no licence')"]}, "no licence"),
        ({"command": ["no-such-program"]}, "no-such-program"),
        ({"command": ["python"], "env": {"A": "${UNSET_HERE}"}}, "UNSET_HERE is not set"),
    ],
)
async def test_a_server_that_cannot_start_fails_the_run_with_the_cause(box, server, cause):
    box.configure(f"mcp_interfaces: {json.dumps({'box': server})}")
    done = await box.run()
    assert done.status == "failed"
    assert box.provider.requests == []
    assert cause in done.error


async def test_streamable_http_with_headers(box):
    with subprocess.Popen([sys.executable, SERVER, "--http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            server = {
                "url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp",
                "headers": {"X-Branch": "${BRANCH}"},
            }
            box.configure(f"mcp_interfaces: {json.dumps({'box': server})}")
            box.respond(main=[lambda request: [add(request, a=2, b=3), call("MCP__box__about")], echo])
            answer = (await box.run()).answer
            assert answer[:4] == "5 | "
            assert answer[-6:] == " North"
        finally:
            process.kill()
    assert "The MCP server box" in (await box.run()).error


async def test_the_next_turn_gets_a_server_that_has_seen_an_edit_of_dotenv(box):
    box.respond(main=[call("MCP__box__about"), echo])
    await box.run()
    box.write("=== .env\nBRANCH=Southern\n")
    assert (await box.run()).answer.endswith("Hello Southern")


async def test_a_mistyped_entry_never_leaves_a_tool_unguarded(box):
    for options in ("approve: true", "enabled: false"):
        box.agents(main=f"mcp_interfaces: [box]\ntools: [{{MCP__box__refsue: {{{options}}}}}]")
        assert (await box.run()).error.endswith("Did you mean MCP__box__refuse?")
    box.agents(main="mcp_interfaces: [box]\ntools: [{MCP__box__format_disk: {enabled: false}}]")
    assert (await box.run()).status == "done"
