"""A key that a flow prints, returns and raises, and that the provider echoes, is in nothing that Studio writes."""

import pytest

from tests.support.harness import BOTH_TRANSPORTS, echo, task
from tests.support.provider import call, fail
from tests.support.serving import serve_process

KEY = "sk-planted-0123456789abcdefghij"
FLOWS = '''
    def leak(fail: bool, note: str) -> dict:
        """Leak."""
        print(key := os.environ["MY_API_KEY"])
        assert not fail, key
        return {key: [key]}
'''


@pytest.fixture(autouse=True)
def team(harness):
    harness.write(f"=== .env\nMY_API_KEY={KEY}\n")
    harness.configure(default=", api_key_env: MY_API_KEY")
    harness.flows(FLOWS)
    harness.agents(main="tools: [leak]", main__desk="")
    calls = [f"It is {KEY}.", call("leak", fail=False, note=KEY), call("leak", fail=True, note=""), task("desk", KEY)]
    refusal = fail(401, f"Bad key {KEY}")
    harness.respond(main=lambda asked: refusal if asked.goal == "Fail" else echo(asked) or calls, desk=refusal)


def holders(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_no_command_shows_or_writes_it(harness, tmp_path):
    def shown(status, *words):
        ran = harness.cli(*map(str, words))
        assert (ran.returncode, KEY in ran.stdout + ran.stderr) == (status, False), ran.stdout + ran.stderr
        return ran.stdout

    assert "[hidden]" in shown(0, "run", "main", f"Use {KEY}", "--input", "unused=1", "--events")
    turn = harness.journal.latest_turn()
    assert "[hidden]" in shown(0, "trace", "--json")
    assert "[hidden]" in shown(0, "trace", "--otlp")
    shown(0, "chats", "--export", turn.chat_id, tmp_path / "chat.json")
    shown(0, "test", "--save", turn.id, "--name", "saved")
    shown(0, "build", "-o", tmp_path / "build.zip")
    shown(0, "fork", f"{turn.id}.t1-1", "--output", KEY, "--json")
    shown(0, "fork", turn.id, "--with", f"Try {KEY}", "--json", "--live-tools")
    harness.write("=== AI/Agents/main/Evals/failing.yaml\nmessage: Fail\n")
    shown(1, "test", "--live", "--case", "failing", "--junit", tmp_path / "junit.xml")
    assert "Bad key [hidden]" in (tmp_path / "junit.xml").read_text("utf-8")
    assert holders(tmp_path) == [".env"]
    harness.agents(main=f"settings: {{llm_interface: {KEY}}}\n{KEY}: 1")
    for form in ("text", "json", "sarif", "github"):
        assert "agent.yaml" in shown(1, "validate", "--format", form)
    shown(1, "run", "main", "Hi")
    shown(1, "build", "-o", tmp_path / "build.zip")


async def test_an_input_that_holds_it_is_masked_in_traces_and_exports(harness, tmp_path):
    done = await harness.run(inputs={"token": KEY})
    harness.cli("chats", "--export", done.chat_id, tmp_path / "chat.json")
    assert "[hidden]" in (exported := (tmp_path / "chat.json").read_text("utf-8"))
    assert KEY not in exported + harness.cli("trace", "--json").stdout + harness.cli("chats", "--json").stdout


@BOTH_TRANSPORTS
async def test_no_server_sends_or_logs_it(harness):
    async with serve_process(harness.root) as (process, caller):
        seen = [await caller.turn(f"Use {KEY}"), await caller.turn("Fail")]
        for done in [events[-1] for events in seen]:
            seen += [await caller.get(f"chats/{done['chat_id']}"), await caller.get(f"traces/{done['trace_id']}")]
        process.terminate()
        log = (await process.stderr.read()).decode()
    assert "Bad key [hidden]" in log
    assert (KEY in log, KEY in str(seen), holders(harness.root)) == (False, False, [".env"])
