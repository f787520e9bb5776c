"""Inputs that are named like secrets reach their flows, and are masked wherever they leave the history."""

import json
import time

import pytest

from studio.core.messages import Message
from studio.errors import StudioError
from studio.evals.runner import run_tests
from studio.evals.saving import preview_case, save_case
from studio.runtime.turn.requests import TurnRequest
from studio.store.finalize import chat_questions
from studio.traces.export.bundle import Redaction, masked_bundle
from studio.traces.export.chat_file import export_chat, import_chat
from studio.traces.export.masked_journal import MaskedJournal
from studio.traces.export.secret_inputs import is_secret_name, secret_values
from tests.support.harness import echo, task
from tests.support.provider import call

FIRST = "tok-first-8Xq2"
SECOND = "tok-second-9Lm4"
THIRD = "tok-third-7Zv1"
FLOWS = '''
def fetch(access_token: str):
    """Fetch."""
    _log(access_token)
    return f"used {access_token}"

def login(access_token: str):
    raise ValueError(f"refused {access_token}")
'''


@pytest.fixture
def bank(harness, caller):
    harness.flows(FLOWS)
    harness.agents(main="inputs: [access_token]\ntools: [fetch]")
    harness.respond(main=[call("fetch"), echo])
    return harness


def token(value):
    return {"access_token": value}


def everything_in(harness, chat_id):
    return repr(masked_bundle(harness.journal, chat_id, Redaction()))


@pytest.mark.parametrize(
    "name",
    ["access_token", "accessToken", "apiKey", "APIKey", "X-API-Key", "token", "password2", "client_secret", "pin"],
)
def test_names_of_secrets_are_recognised(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    ["sort_key", "page_token", "nextPageToken", "max_tokens", "key", "token_type", "secretary", "has_password", "spin"],
)
def test_ordinary_names_are_not_secret(name):
    assert not is_secret_name(name)


def test_secrets_are_found_inside_values():
    inputs = {
        "auth": {"user": "alice", "headers": [{"Authorization": "Bearer one"}]},
        "settings": '{"apiKey": "two", "sort_key": "date"}',
        "database": "postgres://ops:three@db",
        "stripe_key": "a1B2c3D4e5F6g7H8i9",
        "issue_key": "SHOP-12",
        "token": True,
        "password": None,
    }
    assert secret_values(inputs) == {"one", "two", "three", "a1B2c3D4e5F6g7H8i9"}


async def test_no_command_prints_an_old_or_a_new_value(bank, tmp_path):
    first = await bank.run(f"Use {FIRST}", inputs=token(FIRST))
    bank.restart()
    second = await bank.run("Again", after=first, inputs=token(SECOND))
    await bank.run("And again", after=first)
    assert bank.log == [FIRST, SECOND, SECOND]
    bank.cli("chats", "--export", first.chat_id, str(tmp_path / "chat.json"), check=True)
    outputs = [(tmp_path / "chat.json").read_text()]
    for words in (
        ["chats", "used"],
        ["chats", "--json"],
        ["chats", "--show", first.chat_id, "--json"],
        ["trace", first.trace_id],
        ["trace", "--json"],
        ["trace", f"{second.trace_id}.m2"],
        ["trace", "--otlp"],
        ["replay", first.trace_id, "--json"],
        ["diff", first.trace_id, second.trace_id, "--json"],
    ):
        outputs.append(bank.cli(*words, check=True).stdout)
    assert [output for output in outputs if "tok-" in output or "[hidden]" not in output] == []


async def test_the_http_routes_mask_a_secret_input(bank, caller):
    events = await caller.turn(inputs=token(FIRST))
    chat_id = events[0]["chat_id"]
    events += await caller.turn(chat_id=chat_id, inputs=token(SECOND))
    chat = await caller.get(f"chats/{chat_id}")
    traces = [await caller.get(f"traces/{turn['trace_id']}") for turn in chat["turns"]]
    assert chat["inputs"] == token("[hidden]")
    assert "tok-" not in json.dumps([chat, traces, [event for event in events if event["type"] == "span"]])
    assert bank.log == [FIRST, SECOND]


async def test_an_error_and_the_log_mask_a_secret_input(bank, caller, caplog):
    bank.agents(main="inputs: [access_token]\nhooks: {step_start: login}")
    await caller.turn(inputs=token(FIRST))
    assert "refused [hidden]" in caplog.text and FIRST not in caplog.text
    assert "refused [hidden]" in (await bank.run(inputs=token(FIRST))).error


async def test_earlier_messages_are_masked_in_an_export(bank):
    request = TurnRequest("main", "Go", token(FIRST), earlier_messages=[Message.of("user", f"It is {FIRST}")])
    done = await bank.runtime.turn(request, lambda event: None)
    (turn,) = masked_bundle(bank.journal, done.chat_id, Redaction()).turns
    assert turn.earlier_messages == [Message.of("user", "It is [hidden]")]


@pytest.mark.parametrize("value", [FIRST, "token", "access"])
async def test_a_saved_test_masks_a_secret_input_and_replays(bank, value):
    done = await bank.run(inputs=token(value))
    preview = await preview_case(bank.root, done.trace_id, "one")
    assert ("inputs", '{"access_token":"[hidden]"}') in preview.data
    assert not any(f"used {value}" in text or FIRST in text for text in preview.files.values())
    save_case(bank.root, preview)
    assert [result.status for result in await run_tests(bank.root)] == ["passed"]


async def test_a_waiting_turn_uses_the_renewed_value_and_every_value_stays_masked(bank):
    bank.agents(main="inputs: [access_token]\ntools: [{fetch: {approve: true}}]")
    bank.respond(main=[call("fetch"), call("fetch"), echo])
    done = await bank.run(inputs=token(FIRST))
    for value in (SECOND, THIRD):
        bank.restart()
        done = await bank.run(None, after=done, answers={done.questions[0].id: "approve"}, inputs=token(value))
    assert done.status == "done"
    assert bank.log == [SECOND, THIRD]
    assert MaskedJournal(bank.journal).turn(done.trace_id).answer == "used [hidden] | used [hidden]"
    assert "tok-" not in everything_in(bank, done.chat_id)
    assert "tok-" not in str((await preview_case(bank.root, done.trace_id, "one")).files)


async def test_a_task_that_is_still_to_run_uses_the_renewed_value(harness):
    harness.flows(FLOWS)
    harness.agents(
        main="inputs: [access_token]\nbackground_tasks: true", main__desk="tools: [{fetch: {approve: true}}]"
    )
    later = call("delegate_task", target_agent="desk", title="Report", instruction="Go", run_at="2099-01-01")
    harness.respond(main=[later, "Queued"])
    done = await harness.run(inputs=token(FIRST))
    harness.respond(main="Noted", desk=[call("fetch"), call("fetch"), echo])
    await harness.run(after=done, inputs=token(SECOND))
    harness.restart()
    (stored,) = harness.journal.tasks()
    stored.run_at = time.time()
    harness.journal.put_task(stored)
    await harness.runtime.tasks.start_due()
    await harness.runtime.tasks.idle()
    for inputs in ({}, token(THIRD)):
        (question,) = chat_questions(harness.journal, done.chat_id)
        await harness.run(None, after=done, answers={question.id: "approve"}, inputs=inputs)
    assert harness.log == [SECOND, THIRD]
    assert "used [hidden] | used [hidden]" in harness.cli("tasks").stdout


async def test_a_secret_that_a_model_gave_a_sub_agent_is_masked(harness):
    harness.agents(main="", main__desk="inputs: [access_token]")
    harness.respond(main=[task("desk", args=token(FIRST)), "Done"], desk="Fine")
    done = await harness.run()
    assert FIRST not in everything_in(harness, done.chat_id) + repr(MaskedJournal(harness.journal).steps(done.trace_id))


async def test_only_the_secret_part_of_an_input_may_change(harness):
    harness.agents(main="")
    inputs = {"auth": {"user": "alice", "token": FIRST}, "page_token": "one", "password": FIRST}
    done = await harness.run(inputs=inputs)
    await harness.run(after=done, inputs={"auth": {"user": "alice", "token": SECOND}})
    for change in ({"auth": {"user": "bob", "token": THIRD}}, {"page_token": "two"}, token(THIRD)):
        with pytest.raises(StudioError, match="keeps the inputs"):
            await harness.run(after=done, inputs=change)
    for value in ("[hidden]", "", None):
        with pytest.raises(StudioError, match="empty or masked"):
            await harness.run(after=done, inputs={"password": value})
    assert harness.journal.chat(done.chat_id).inputs == inputs | {"auth": {"user": "alice", "token": SECOND}}


async def test_an_imported_chat_goes_on_when_it_is_given_the_secret_again(bank, tmp_path):
    done = await bank.run(inputs=token(FIRST))
    export_chat(bank.journal, done.chat_id, tmp_path / "chat.json", Redaction())
    chat = import_chat(bank.journal, tmp_path / "chat.json")
    await bank.runtime.turn(TurnRequest("main", "Again", token(SECOND), chat.id), lambda event: None)
    assert bank.log == [FIRST, SECOND]


async def test_a_short_secret_is_masked_only_as_a_word(harness):
    harness.agents(main="")
    harness.respond(main="The latest is test.")
    done = await harness.run(inputs={"password": "test"})
    assert MaskedJournal(harness.journal).turn(done.trace_id).answer == "The latest is [hidden]."
