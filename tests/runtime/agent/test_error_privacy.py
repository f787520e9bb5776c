"""A model reads an exception's text only where the project's own code wrote it."""

import json

import pytest

import studio
from tests.support.environments import make_venv
from tests.support.harness import echo, task
from tests.support.provider import call

PRIVATE = "123-45-6789"
FLOWS = f'''
    import ipaddress, sqlite3, subprocess, sys
    import shop_driver

    class Refused(Exception): ...

    def fail(how: str = "driver_class") -> str:
        """Fail."""
        if how == "built_in":
            raise ValueError("{PRIVATE}")
        if how == "own_class":
            raise Refused("{PRIVATE}")
        if how == "driver_class":
            raise shop_driver.Violation("{PRIVATE}")
        if how == "in_driver":
            shop_driver.insert("{PRIVATE}")
        if how == "standard_library":
            ipaddress.ip_address("{PRIVATE}")
        if how == "sqlite":
            sqlite3.connect(":memory:").execute("SELECT * FROM [{PRIVATE}]")
        script = "import sys; sys.exit('{PRIVATE}')"
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)

    def Hook():
        fail()

    def Report(error):
        _log(error)
'''


@pytest.fixture(autouse=True)
def driver(harness):
    code = "class Violation(Exception): ...\n\ndef insert(row):\n    raise ValueError(row)\n"
    (make_venv(harness.root) / "shop_driver.py").write_text(code)
    harness.flows(FLOWS)


def sent(harness):
    return json.dumps([request.messages for request in harness.provider.requests])


@pytest.mark.parametrize("how", ["built_in", "own_class"])
async def test_the_projects_own_message_reaches_the_model(harness, how):
    harness.agents(main="tools: [fail]")
    harness.respond(main=[call("fail", how=how), echo])
    assert (await harness.run()).answer.endswith(f": {PRIVATE}")


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("driver_class", "shop_driver.Violation"),
        ("in_driver", "ValueError"),
        ("standard_library", "ValueError"),
        ("sqlite", "sqlite3.OperationalError"),
        ("subprocess", "subprocess.CalledProcessError"),
    ],
)
async def test_any_other_error_reaches_the_model_as_its_type_and_the_trace_whole(harness, how, expected):
    harness.agents(main="tools: [fail]")
    harness.respond(main=[call("fail", how=how), echo])
    done = await harness.run()
    assert done.answer == f"Error: {expected}"
    assert PRIVATE in harness.steps(done, "fail")[0].failure.cause


@pytest.mark.parametrize(
    "desk",
    [
        "hooks: {step_start: Hook}",
        "hooks: {step_end: Hook}",
        "tools: [{fail: {before: Hook}}]",
        "tools: [{fail: {after: Hook}}]",
        "tools: [fail]\nsettings: {max_iterations: 1}",
    ],
)
async def test_no_parent_or_later_turn_reads_an_errors_hidden_text(harness, desk):
    harness.agents(main="", main__desk=desk)
    harness.respond(main=[task("desk"), "Sorry"], desk=[call("fail"), call("fail"), "Tried"])
    await harness.run(after=await harness.run())
    assert "shop_driver.Violation" in sent(harness)
    assert PRIVATE not in sent(harness)


async def test_the_author_reads_the_whole_error_of_a_failed_turn(harness):
    harness.agents(main="hooks: {step_start: Hook, on_error: Report}")
    done = await harness.run()
    assert done.error == f"The step_start hook Hook failed: shop_driver.Violation: {PRIVATE}"
    assert harness.log == [done.error]


async def test_a_tool_in_code_hides_its_errors_text_as_a_flow_does(provider, tmp_path, monkeypatch):
    def own() -> str:
        """Fail here."""
        raise LookupError("No such order")

    def library() -> str:
        """Fail in a library."""
        return json.loads(PRIVATE)

    monkeypatch.chdir(tmp_path)
    provider.respond = lambda asked: echo(asked) or [call("own"), call("library")]
    agent = studio.Agent(model={"model": "openai/main", "api_base": provider.url}, tools=[own, library])
    done = await agent.run("Go")
    assert done.answer == "Error: LookupError: No such order | Error: json.decoder.JSONDecodeError"
