"""A flow that crashes, overstays or blocks costs nobody else anything."""

import asyncio
import logging
import signal
import subprocess
import sys

import pytest

from studio.flows import process
from studio.runtime.flows.standalone import FlowError
from tests.flows.helpers import direct, results
from tests.support.harness import RuntimeHarness, echo, until
from tests.support.processes import accept_ctrl_c, has_ended, linux_only
from tests.support.provider import call
from tests.support.serving import serve_process

FLOWS = """
    import asyncio, ctypes, re, sqlite3, subprocess, sys

    def pid():
        return os.getpid()

    async def async_pid():
        _log("ran")
        return os.getpid()

    def pay():
        _log("paid")
        return os.getpid()

    def segfault():
        print("reading the card")
        ctypes.string_at(0)

    def leave():
        os.write(2, b"out of licences\\n")
        os._exit(3)

    def wait(name: str = "go"):
        _log(os.getpid())
        while not os.path.exists(name):
            time.sleep(0.005)
        return [os.getcwd(), os.environ.get("BRANCH")]

    async def hold_the_loop():
        wait()

    def hold_the_interpreter():
        _log(os.getpid())
        re.match("(a+)+$", "a" * 60 + "b")

    def hire():
        code = [sys.executable, "-c", "import time; time.sleep(120)"]
        _log(subprocess.Popen(code).pid)
        _log(subprocess.Popen(code, start_new_session=True).pid)
        hold_the_interpreter()

    def signalled():
        os.kill(os.getppid(), 15)
        os.kill(os.getpid(), 15)
        return 1

    def _database(number):
        connection = sqlite3.connect(":memory:")
        connection.execute(f"CREATE TABLE t AS SELECT {number} AS n")
        return connection

    _SCOPED = set()

    def is_scoped(context):
        return context.chat_id in _SCOPED

    def Scope(context):
        _log("scope")
        _SCOPED.add(context.chat_id)
        context.use_database(_database(9))

    def narrow(context):
        context.use_database(_database(1))
"""
QUERY = call("query", sql="SELECT n FROM t")


@pytest.fixture(autouse=True)
def flows(harness):
    harness.flows(FLOWS)


@pytest.mark.parametrize(
    ("flow", "ending", "words"),
    [("segfault", "was killed by SIGSEGV", "in segfault"), ("leave", "exited with status 3", "out of licences")],
)
async def test_a_crash_fails_its_call_with_its_last_words_in_the_trace_and_the_log(
    harness, caplog, flow, ending, words
):
    harness.agents(main=f"tools: [{flow}, pid]")
    with caplog.at_level(logging.ERROR, "studio"):
        before, crashed, after = await results(harness, call("pid"), call(flow), call("pid"))
    (step,) = harness.steps(harness.events[-1], flow)
    assert (step.failure.code, ending in crashed, words in crashed) == ("flow_crashed", True, False)
    assert words in step.failure.cause
    assert words in caplog.text
    assert int(after) != int(before)


async def test_what_a_flow_printed_before_a_crash_is_kept(harness):
    harness.agents(main="tools: [segfault]")
    await results(harness, call("segfault"))
    assert harness.steps(harness.events[-1], "segfault")[0].printed.startswith("reading the card\n")


@pytest.mark.parametrize(("blocker", "flow"), [("hold_the_interpreter", "pay"), ("hold_the_loop", "async_pid")])
async def test_a_call_that_a_blocked_worker_cannot_start_runs_once_in_a_new_one(harness, blocker, flow):
    first = await direct(harness, flow)
    blocking = asyncio.create_task(direct(harness, blocker))
    await until(lambda: len(harness.log) == 2)
    assert await direct(harness, flow) != first
    assert not blocking.done()
    (harness.root / "go").touch()
    if blocker == "hold_the_loop":
        await blocking
        await until(lambda: has_ended(first))
    blocking.cancel()
    assert len(harness.log) == 3


async def test_a_call_that_was_stopped_before_it_started_never_starts(harness, monkeypatch):
    monkeypatch.setattr(process, "BLOCKED_SECONDS", 60)
    await direct(harness, "async_pid")
    blocking = asyncio.create_task(direct(harness, "hold_the_loop"))
    await until(lambda: len(harness.log) == 2)
    waiting = asyncio.create_task(direct(harness, "async_pid"))
    await asyncio.sleep(0)  # it is sent
    waiting.cancel()
    (harness.root / "go").touch()
    await blocking
    await direct(harness, "async_pid")
    assert harness.log.count("ran") == 2


@linux_only
async def test_a_worker_is_killed_only_after_every_call_in_it_has_had_its_time(harness, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0)
    patient = asyncio.create_task(direct(harness, "wait", name="later"))
    (old,) = await until(lambda: harness.log)
    with pytest.raises(FlowError) as raised:
        await direct(harness, "wait", seconds=0.05)
    assert raised.value.failure.code == "timed_out"
    assert await direct(harness, "pid") != int(old)
    (harness.root / "later").touch()
    assert (await patient)[0] == str(harness.runtime.root)
    await until(lambda: has_ended(old))


async def test_a_late_result_is_put_on_record_and_comes_from_its_own_project(harness, tmp_path_factory):
    other = RuntimeHarness(tmp_path_factory.mktemp("other"), harness.provider)
    for each, branch in ((harness, "North"), (other, "South")):
        each.write(f"=== .env\nBRANCH={branch}\n")
        each.flows(FLOWS)
    harness.agents(main="tools: [wait]\nsettings: {tool_timeout: 0.2}")
    assert (await results(harness, call("wait")))[0].startswith("Timed out")
    assert (await direct(other, "wait", name="."))[1] == "South"
    (harness.root / "go").touch()
    late = await until(lambda: harness.steps(harness.events[-1], "wait")[0].late_result)
    assert late.output == [str(harness.runtime.root), "North"]
    await other.close()


async def test_a_call_that_is_killed_says_so_on_its_step(harness, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0)
    harness.agents(main="tools: [hold_the_interpreter]\nsettings: {tool_timeout: 0.2}")
    await results(harness, call("hold_the_interpreter"))
    late = await until(lambda: harness.steps(harness.events[-1], "hold_the_interpreter")[0].late_result)
    assert late.failure.code == "flow_crashed"


async def test_a_run_that_loses_its_connection_repeats_step_start(harness):
    harness.agents(main="tools: [query, leave]\nhooks: {step_start: Scope}")
    other = call("query", sql="SELECT n + 1 AS n FROM t")
    before, _, after, again = await results(harness, QUERY, call("leave"), QUERY, other)
    assert [before, after, again] == ["n\n9", "n\n9", "n\n10"]
    assert harness.log == ["scope", "scope"]


async def test_a_call_that_moves_to_a_new_worker_finds_what_step_start_prepares(harness):
    blocking = []

    async def after_blocking(request):
        blocking.append(asyncio.create_task(direct(harness, "hold_the_interpreter")))
        await until(lambda: len(harness.log) == 2)
        return call("is_scoped")

    harness.agents(main="tools: [is_scoped]\nhooks: {step_start: Scope}")
    harness.respond(main=[after_blocking, echo])
    assert (await harness.run()).answer == "true"
    await harness.close()
    with pytest.raises(FlowError):
        await blocking[0]


async def test_a_lost_connection_that_a_tool_narrowed_is_not_widened(harness):
    harness.agents(main="tools: [query, leave, narrow]\nhooks: {step_start: Scope}")
    _, before, _, after = await results(harness, call("narrow"), QUERY, call("leave"), QUERY)
    assert before == "n\n1"
    assert after.startswith("Error: The database that a flow had opened was lost")


@linux_only
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
async def test_no_worker_or_child_of_one_outlives_studio(harness, how):
    harness.agents(main="tools: [hire]")
    harness.respond(main=call("hire"))
    command = [sys.executable, "-m", "studio", "run", harness.root, "main", "Go"]
    studio = await asyncio.create_subprocess_exec(*command, stderr=subprocess.DEVNULL, preexec_fn=accept_ctrl_c)
    await until(lambda: len(harness.log) == 3)
    studio.send_signal(how)
    await studio.wait()
    await until(lambda: all(map(has_ended, harness.log)))


@linux_only
async def test_a_flow_finishes_when_a_supervisor_signals_every_process(harness):
    assert [await direct(harness, "signalled") for _ in range(2)] == [1, 1]


async def test_a_server_answers_and_stops_while_a_flow_holds_its_interpreter(harness):
    harness.agents(main="tools: [hold_the_interpreter, pid]")
    harness.respond(main=lambda asked: echo(asked) or call(asked.goal))
    async with serve_process(harness.root) as (server, caller):
        response, started = await caller.begin("hold_the_interpreter")
        (blocked,) = await until(lambda: harness.log)
        assert int((await caller.turn("pid"))[-1]["answer"]) != int(blocked)
        async with caller.http.post(f"/api/v1/chats/{started['chat_id']}/stop") as stopped:
            assert stopped.ok
        assert b'"status":"stopped"' in await response.read()
        server.kill()
