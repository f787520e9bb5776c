import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import studio
from tests.support.harness import echo, task, until
from tests.support.provider import call, hang

PAY = '''
    from studio import Context

    def pay(amount: int, customerId: str, context: Context) -> str:
        """Pay."""
        return f"{customerId} paid {amount}"
'''


@pytest.fixture
def main(harness):
    harness.flows(PAY)
    harness.agents(main="inputs: [customerId]", main__card="tools: [pay]")
    harness.respond(main=[task("card"), echo], card=[call("pay", amount=5), echo])
    with studio.open_project(str(harness.root)) as project:
        yield project.agent("main")


def test_a_blocking_call_gives_the_answer_and_its_fields(main, capsys):
    result = main("Pay", inputs={"customerId": "7"}, verbose=True)
    assert isinstance(result, studio.Result)
    assert str(result) == "7 paid 5"
    assert result.status == "done"
    assert result.usage.input_tokens == 40
    assert result.questions == []
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.splitlines()[:2] == ["main → task card", "  card → pay amount 5"]


def test_one_agent_serves_many_threads_each_with_its_own_trace(main, harness):
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda number: main("Pay", inputs={"customerId": number}), range(32)))
    assert [result.answer for result in results] == [f"{number} paid 5" for number in range(32)]
    assert [harness.steps(result, "pay")[0].output for result in results] == [result.answer for result in results]


async def test_a_blocking_call_works_inside_a_running_loop(main):
    assert main("Pay", inputs={"customerId": "7"}).answer == "7 paid 5"


async def test_approving_then_streaming_in_the_same_chat(main, harness):
    harness.agents(main__card="tools: [{pay: {approve: true}}]")
    waiting = await main.run("Pay", inputs={"customerId": "7"})
    assert main.questions(waiting.chat_id) == waiting.questions
    result = await main.run(chat=waiting.chat_id, answers={waiting.questions[0].id: {"decision": "approve"}})
    assert result.answer == "7 paid 5"
    harness.respond(main="You are welcome")
    events = [event async for event in main.stream("Thanks", chat=result.chat_id)]
    assert (
        "".join(event.text for event in events if event.type == "text_delta") == events[-1].answer == "You are welcome"
    )
    assert events[0].type == "turn.started"
    assert events[-1].type == "done"


async def test_leaving_a_stream_or_calling_stop_ends_the_turn(main, harness):
    harness.respond(main=hang("So far"))
    stream = main.stream("Hi", inputs={"customerId": "7"})
    chat_id = (await anext(stream)).chat_id
    await stream.aclose()
    assert [turn.status for turn in harness.journal.turns(chat_id)] == ["stopped"]
    async for event in main.stream("Hi", chat=chat_id):
        if event.type == "text_delta":
            main.stop(chat_id)
    assert event.status == "stopped"
    assert event.answer == "So far"


def test_wrong_calls_raise_and_name_the_cause(main, harness):
    with pytest.raises(studio.StudioError, match="Did you mean `main`"):
        studio.open_project(harness.root).agent("mian")
    with pytest.raises(studio.StudioError, match="does not exist"):
        studio.open_project(harness.root / "nowhere")
    with pytest.raises(studio.StudioError, match="no chat"):
        main("Hi", chat="nope")
    with pytest.raises(studio.StudioError, match="Inputs must be JSON"):
        main("Hi", inputs={"customerId": object()})
    with pytest.raises(studio.StudioError, match="An answer is"):
        main(chat="x", answers={"q": {"decision": "maybe"}})
    with pytest.raises(studio.StudioError, match="no chat"):
        main.stop("nope")
    with pytest.raises(TypeError, match="chat_id"):
        main("Hi", chat_id="x")
    assert "customerId" in str(main("Hi"))


def test_a_config_file_replaces_interfaces_by_name(harness, tmp_path):
    def interface(model):
        return f"llm_interfaces:\n  default: {{model: openai/{model}, api_base: '{harness.provider.url}'}}"

    harness.agents(main="")
    harness.write(f"=== studio.local.yaml\n{interface('local')}")
    (tmp_path / "production.yaml").write_text(interface("production"))
    studio.open_project(harness.root).agent("main")("Hi")
    studio.open_project(harness.root, config=tmp_path / "production.yaml").agent("main")("Hi")
    harness.cli("run", "main", "Hi", "--config", "production.yaml", cwd=tmp_path)
    assert [request.body["model"] for request in harness.provider.requests] == ["local", "production", "production"]


BACKGROUND = call("delegate_task", target_agent="desk", title="T", instruction="I")


def test_a_background_task_outlives_the_callers_loop(harness):
    release = threading.Event()
    harness.agents(main="background_tasks: true", main__desk="")
    harness.respond(main=[BACKGROUND, "Queued"], desk=lambda request: release.wait() and "Written")
    agent = studio.open_project(harness.root).agent("main")
    result = asyncio.run(agent.run("Go"))
    release.set()
    assert [task.result for task in agent.tasks(result.chat_id, wait=True)] == ["Written"]


def test_a_script_that_ends_lets_its_tasks_finish_and_prints_nothing_else(harness):
    harness.agents(main="background_tasks: true", main__desk="")
    harness.respond(main=[BACKGROUND, "Queued"], desk="Written")
    script = f"import studio; print(studio.open_project({str(harness.root)!r}).agent('main')('Go'))"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "Queued\n"
    assert ran.stderr == ""
    assert harness.journal.tasks()[0].status == "done"


async def test_a_program_takes_up_the_tasks_that_another_left_with_their_config(harness, tmp_path_factory):
    config = tmp_path_factory.mktemp("configs") / "other.yaml"
    config.write_text(f"llm_interfaces:\n  default: {{model: openai/other, api_base: '{harness.provider.url}'}}\n")
    harness.agents(main="background_tasks: true", main__desk="", plain="")
    later = call("delegate_task", target_agent="desk", title="T", instruction="I", run_at="2999-01-01T00:00:00")
    harness.respond(main=[later, "Queued"], desk="Written", plain="Hi")
    harness.cli("run", "main", "Go", "--config", str(config))
    (stored,) = harness.journal.tasks()
    stored.run_at = 0
    harness.journal.put_task(stored)
    with studio.open_project(harness.root) as project:
        await project.agent("plain").run("Hi")
        await until(lambda: harness.journal.task(stored.id).status == "done")
    assert [request.body["model"] for request in harness.requests("desk")] == ["other"]


async def test_a_task_at_a_scripts_exit_does_not_look_crashed(harness):
    harness.flows("def wait():\n    _log('begun')\n    while not os.path.exists('go'):\n        time.sleep(0.005)")
    harness.agents(main="background_tasks: true", main__desk="tools: [wait]")
    later = call("delegate_task", target_agent="desk", title="Wait", instruction="Go")
    harness.respond(main=[later, "Started"], desk=[call("wait"), "Waited"])
    script = f"""
import studio
from studio.api import runnable

def tasks_at_work(look=runnable._tasks_at_work):
    print("exiting", flush=True)
    return look()

runnable._tasks_at_work = tasks_at_work
agent = studio.open_project({str(harness.root)!r}).agent("main")
agent("Go")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"exiting\n"
            assert await harness.runtime.store.recover() == []
        finally:
            (harness.root / "go").touch()
            process.communicate()
    assert [task.result for task in harness.journal.tasks()] == ["Waited"]
    assert list((harness.root / ".studio" / "owners").iterdir()) == []
