import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.harness import echo, task, until
from tests.support.processes import accept_ctrl_c
from tests.support.provider import call, fail, hang


@pytest.fixture
def bank(harness):
    harness.flows('def pay(amount: int) -> str:\n    """Pay."""\n    print("noise")\n    return f"paid {amount}"')
    harness.agents(main="", main__card="tools: [pay]")
    harness.respond(main=[["Let me see.", task("card")], echo], card=[call("pay", amount=5), echo])
    return harness


def test_the_answer_alone_goes_to_standard_output(bank):
    ran = bank.cli("run", "main", "Pay")
    assert ran.returncode == 0
    assert ran.stdout == "paid 5\n"
    assert ran.stderr.splitlines()[:2] == ["main → task card", "  card → pay amount 5"]
    assert "60 tokens · $0.080" in ran.stderr


def test_the_result_and_its_trace_are_printed_as_json(bank):
    result = json.loads(bank.cli("run", "main", "--json", "Pay").stdout)
    assert (
        result.items() >= {"status": "done", "answer": "paid 5", "output": None, "error": None, "questions": []}.items()
    )
    assert result["usage"] == {"input_tokens": 40, "output_tokens": 20, "cost": pytest.approx(0.08)}
    trace = json.loads(bank.cli("trace", result["trace_id"], "--json").stdout)
    model, handed, _ = trace["children"]
    (child,) = handed["children"]
    assert trace["usage"] == result["usage"]
    assert handed["kind"] == "tool"
    assert handed["name"] == "task"
    assert child["kind"] == "agent"
    assert child["name"] == "card"
    assert child["input"] == "Go"
    assert child["output"] == "paid 5"
    assert child["usage"]["input_tokens"] == 20
    assert model["input"]["messages"] == bank.provider.requests[0].messages
    assert [line[:18].rstrip() for line in bank.cli("trace").stdout.splitlines()[1:6]] == [
        "main  Pay",
        "├─ model  asks for",
        "├─ task  card",
        "│  └─ card  Go",
        "│     ├─ model  as",
    ]


def test_events_end_with_done_even_after_background_tasks(bank):
    bank.agents(main="background_tasks: true")
    bank.respond(main=[call("delegate_task", target_agent="card", title="T", instruction="I"), "Queued"], card="Paid")
    types = [json.loads(line)["type"] for line in bank.cli("run", "main", "Pay", "--events").stdout.splitlines()]
    assert types[0] == "turn.started"
    assert types[-1] == "done"
    assert types.count("done") == 1
    assert {"subagent.spawn", "subagent.complete", "text_delta", "post"} <= set(types)


def test_questions_and_approvals_are_answered_by_later_commands(bank):
    bank.agents(main__card="tools: [{pay: {approve: true}}]")
    bank.respond(
        main=[task("card"), echo], card=[[call("ask_user", question="Which?"), *[call("pay", amount=5)] * 2], echo]
    )
    ran = bank.cli("run", "main", "Pay", "--json")
    waiting = json.loads(ran.stdout)
    which, first, second = (question["id"] for question in waiting["questions"])
    assert ran.returncode == 3
    assert waiting["status"] == "waiting"
    assert waiting["questions"][1]["arguments"] == {"amount": 5}
    ran = bank.cli("run", "main", "--chat", waiting["chat_id"], "--answer", f"{which}=a=b", "--approve", first)
    assert ran.returncode == 3
    assert f"--approve {second}" in ran.stderr
    ran = bank.cli("run", "main", "--chat", waiting["chat_id"], "--deny", second)
    assert ran.returncode == 0
    assert ran.stdout[:21] == "a=b | paid 5 | Denied"


def test_a_conversation_reads_lines_until_the_end(bank):
    bank.agents(main="tools: [{pay: {approve: true}}]")
    bank.respond(
        main=lambda asked: echo(asked) or (call("pay", amount=5) if asked.goal == "Pay" else f"{len(asked.messages)}")
    )
    assert bank.cli("run", "main", input="Hi\n\nPay\nyes\nBye\n").stdout == "2\npaid 5\n8\n"


def test_text_survives_a_locale_that_is_not_utf8(bank):
    bank.respond(main=lambda request: f"{request.goal} 🙂")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert bank.cli("run", "main", "残高", env=plain).stdout == "残高 🙂\n"


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["run", "mian", "Hi"], 2, "Did you mean `main`"),
        (["run", "main", " "], 2, "empty"),
        (["run", "main", "Hi", "--input", "x"], 2, "NAME=VALUE"),
        (["run", "main", "Hi", "--chat", "nope"], 2, "no chat"),
        (["run", "main", "--approve", "x"], 2, "needs --chat"),
        (["run", "main", "Hi"], 1, "Wrong key"),
        (["trace"], 2, "Nothing has run"),
        (["trace", "nope"], 2, "no trace"),
        (["tasks", "--cancel", "nope"], 2, "no task"),
    ],
)
def test_mistakes_name_their_cause_without_a_traceback(bank, words, status, cause):
    bank.respond(main=fail(401, "Wrong key"))
    ran = bank.cli(*words)
    assert ran.returncode == status
    assert ran.stdout == ""
    assert cause in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_stops_the_turn(bank):
    bank.respond(main=hang("So far"))
    command = [sys.executable, "-m", "studio", "run", bank.root, "main", "Hi", "--events"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=accept_ctrl_c) as process:
        next(line for line in process.stdout if b"text_delta" in line)
        process.send_signal(signal.SIGINT)
        last = json.loads(process.stdout.readlines()[-1])
        assert last["status"] == "stopped"
        assert last["answer"] == "So far"
        assert process.stderr.read() == b""
        assert process.wait() == 130


def test_what_a_flows_subprocess_prints_stays_out_of_the_results(bank):
    bank.flows('def pay(amount: int) -> None:\n    """Pay."""\n    os.system("echo noise")')
    ran = bank.cli("run", "main", "Pay", "--json")
    assert json.loads(ran.stdout)["status"] == "done"
    assert "noise" not in ran.stderr


def test_a_dotenv_that_the_locale_cannot_spell_still_reaches_flows(bank):
    bank.write("=== .env\nREGION=東京\n")
    bank.flows('def pay(amount: int) -> str:\n    """Pay."""\n    return os.fsencode(os.environ["REGION"]).decode()')
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert bank.cli("run", "main", "Pay", env=plain).stdout == "東京\n"


@pytest.fixture
def other_config(harness, tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "other one.yaml"
    path.write_text(f"llm_interfaces:\n  default: {{model: openai/other, api_base: '{harness.provider.url}'}}\n")
    return str(path)


def test_a_waiting_turn_keeps_its_config_and_says_how_to_go_on(harness, other_config):
    harness.flows("def pay(): ...")
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay"), "Paid"])
    for keeps_the_option in (True, False):
        waiting = harness.cli("run", "main", "Pay", "--config", other_config)
        studio, command, folder, *words = shlex.split(waiting.stderr.rpartition("--deny: ")[2])
        assert studio == "studio"
        assert command == "run"
        assert folder == str(harness.root)
        assert words[3:5] == ["--config", other_config]
        assert harness.cli("run", *words[:3], input="").returncode == 3
        assert harness.cli("run", *(words if keeps_the_option else words[:3] + words[5:])).stdout == "Paid\n"
    assert {request.body["model"] for request in harness.provider.requests} == {"other"}


def test_a_rerun_and_a_replay_keep_the_config_unless_given_another(harness, other_config):
    harness.agents(main="")
    harness.respond(main="Hello")
    trace_id = json.loads(harness.cli("run", "main", "Hi", "--json", "--config", other_config).stdout)["trace_id"]
    rerun_id = json.loads(harness.cli("fork", f"{trace_id}.m1", "--json").stdout)["trace_id"]
    assert harness.cli("replay", rerun_id).returncode == 0
    assert [request.body["model"] for request in harness.provider.requests] == ["other", "other"]
    moved = Path(other_config).rename(harness.root.parent / "moved.yaml")
    assert "other one.yaml does not exist" in harness.cli("fork", f"{trace_id}.m1").stderr
    assert harness.cli("fork", f"{trace_id}.m1", "--config", str(moved)).stdout == "Hello\n"


def test_a_flows_subprocess_cannot_swallow_the_next_message(harness):
    harness.flows("""
        import subprocess, sys

        def eat():
            return subprocess.check_output([sys.executable, "-c", "import sys; print(len(sys.stdin.read()))"])
    """)
    harness.agents(main="tools: [eat]")
    harness.respond(main=[call("eat"), echo])
    command = [sys.executable, "-m", "studio", "run", str(harness.root), "main"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("Eat", file=process.stdin, flush=True)
        assert process.stdout.readline() == "0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="no such signal")
async def test_sigterm_stops_the_turn(harness):
    harness.agents(main="")
    harness.respond(main=hang())
    command = [sys.executable, "-m", "studio", "run", str(harness.root), "main", "Hi", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        await until(lambda: harness.provider.requests)
        process.terminate()
        assert json.loads(process.communicate()[0])["status"] == "stopped"
    assert process.returncode == 143
    assert harness.journal.latest_turn().status == "stopped"


def test_a_step_and_a_chat_can_be_read_whole(bank):
    result = json.loads(bank.cli("run", "main", "--json", "Pay").stdout)
    chat_id = result["chat_id"]
    trace_id = result["trace_id"]
    step = f"{trace_id}.t1-1.run.t1-1"
    assert bank.cli("trace", step).stdout == (
        'pay (tool, done)\n\nINPUT\n{\n  "amount": 5\n}\n\nOUTPUT\npaid 5\n\nPRINTED\nnoise\n'
    )
    assert json.loads(bank.cli("trace", step, "--json").stdout)["output"] == "paid 5"
    assert bank.cli("chats", "--show", chat_id).stdout == f"> Pay\npaid 5\n(done · trace {trace_id})\n\n"
    assert json.loads(bank.cli("chats", "--show", chat_id, "--json").stdout)["turns"][0]["trace_id"] == trace_id
    assert f"is a chat. The trace of its latest turn is {trace_id}" in bank.cli("trace", chat_id).stderr
    assert "is a trace, not a chat" in bank.cli("chats", "--show", trace_id).stderr


def test_a_config_that_replaces_nothing_is_pointed_out(bank, other_config):
    Path(other_config).write_text(Path(other_config).read_text().replace("default", "defualt"))
    assert "`defualt` replaces no interface" in bank.cli("run", "main", "Pay", "--config", other_config).stderr


def test_a_rename_names_the_chat_that_waits_at_the_agent(bank):
    bank.respond(main=task("card"), card=call("ask_user", question="Which?"))
    assert bank.cli("run", "main", "Pay").returncode == 3
    assert "will fail, in the chat “Pay”" in bank.cli("rename", "main/card", "cards", "--dry-run").stderr
