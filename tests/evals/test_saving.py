import msgspec
import pytest

from studio.core.records import Decision
from studio.errors import StudioError
from studio.evals.saving import preview_case, save_case
from studio.protocol.eval_results import CasePreview, CaseResult
from tests.support.harness import echo, task, until
from tests.support.provider import call, hang, raw_call

C1 = {"customer": "C1"}


async def test_a_chat_with_an_approval_and_a_question_passes_replayed_and_live(shop):
    harness = shop.harness
    shop.edit("AI/Agents/main/Subagents/clerk.yaml", "Guard}]", "Guard, approve: true}]\nhooks: {step_start: Other}")
    ask = call("ask_user", question="Which?")
    harness.respond(main=[[task("clerk"), task("idle")], echo], clerk=[call("pay", amount=50), echo], idle=[ask, echo])
    done = None
    for decision in (Decision("approve", arguments={"amount": 40}), Decision("deny", "No: #1")):
        done = await harness.run("Pay: me\n  now", after=done, inputs=C1)
        answers = {one.id: decision if one.kind == "approval" else "approve" for one in done.questions}
        done = await harness.answer(done, answers)
    await harness.run("Not part of it", after=done)
    preview = await preview_case(shop.root, done.trace_id, "one")
    assert not shop.folder.exists()
    assert ("clerk: pay result", '{"paid":40}') in preview.data
    assert msgspec.json.decode(msgspec.json.encode(preview), type=CasePreview) == preview
    save_case(shop.root, preview)
    assert {path: (shop.root / path).read_text("utf-8") for path in preview.files} == preview.files
    assert "- {name: pay, with: {amount: 40}}\n" in (shop.folder / "one.yaml").read_text()
    result = await shop.replays()
    assert len(result.trace_ids) == 2
    assert msgspec.json.decode(msgspec.json.encode(result), type=CaseResult) == result
    await shop.passes(live=True)
    assert harness.log.count("paid 40") == 1


@pytest.mark.parametrize("text", ["off", " 0123\t", "a\r\nb\n\n", "- 日本語 😀 #x", "\x1b[31m\u2028\x85", "~", "{a: '"])
async def test_a_saved_test_keeps_any_message_text_unchanged(suite, text):
    suite.harness.agents(main="inputs: [value]")
    suite.harness.respond(main=lambda request: f"<{request.last}>")
    await suite.save(await suite.harness.run(text, inputs={"value": [text, 1e-7, None, {text: True}]}))


async def test_a_chat_that_waits_and_one_with_a_posted_task(suite):
    harness = suite.harness
    harness.agents(main="background_tasks: true", main__later="")
    harness.respond(
        main=[call("delegate_task", target_agent="later", title="T", instruction="Go"), "Set"], later="Found"
    )
    first = await harness.run()
    await until(lambda: len(harness.journal.turns(first.chat_id)) == 2)
    harness.respond(main=call("ask_user", question="Well?"))
    preview = await suite.save(await harness.run("And?", after=first))
    assert ("background task later: T", "Found") in preview.data
    assert len(harness.journal.tasks()) == 1


async def test_keys_and_redacted_values_reach_neither_file(shop):
    harness, key, pasted = shop.harness, "planted-secret-value", "sk-" + "a1B2" * 8
    harness.configure("redact: [customer, iban, amount, vip]")
    harness.write(f"=== .env\nSHOP_TOKEN={key}\n")
    shop.edit("Flows/flows.py", '{"paid": amount}', '{"iban": "XX12 3456", "vip": True, "t": os.environ["SHOP_TOKEN"]}')
    shop.edit("Flows/deep/base.py", "100", "10**6")
    reply = "Sent $73,519 to xx12 3456 for Sample-77"
    harness.respond(main=[task("clerk", "Pay Sample-77"), echo], clerk=[call("pay", amount=73519), reply])
    preview = await shop.save(await harness.run(f"Pay 73519 with {pasted}", inputs={"customer": "Sample-77"}))
    written = "".join(preview.files.values()).lower()
    assert not [value for value in (key, pasted, "73519", "73,519", "xx12", "sample-77") if value.lower() in written]
    assert ("clerk: pay result", '{"iban":"[hidden]","vip":"[hidden]","t":"[hidden]"}') in preview.data
    assert "test values" in preview.notes[-1]


async def test_recording_masks_only_what_the_case_does_not_hold(shop):
    shop.harness.configure("redact: [customer, amount, note]")
    await shop.record(shop.head + "real: pay\nexpect: {called: [pay: {with: {amount: 50}}]}")
    assert "Thank you" not in shop.recording.read_text()


async def test_a_chat_that_would_not_replay_is_not_saved(shop):
    async def refusal(trace_id, name="one"):
        with pytest.raises(StudioError) as raised:
            await preview_case(shop.root, trace_id, name)
        return str(raised.value)

    harness = shop.harness
    done = await harness.run(inputs=C1)
    shop.case("message: Mine", "Taken")
    assert "no trace" in await refusal("nothing")
    assert "is taken" in await refusal(done.trace_id, "taken")
    assert "starts with a letter" in await refusal(done.trace_id, "../one")
    shop.edit("Flows/deep/base.py", "100", "200")
    assert "The code of the hook Guard, in Flows/flows.py, has changed" in await refusal(done.trace_id)
    harness.agents(main="inputs: [customer]\nconstraints: Be brief.")
    assert "+- Be brief." in await refusal(done.trace_id)
    harness.respond(main=hang())
    turn, chat_id = await harness.start(inputs=C1)
    await harness.runtime.stop(chat_id)
    assert "was stopped" in await refusal((await turn).trace_id)
    assert [path.name for path in shop.folder.iterdir()] == ["Taken.yaml"]


async def test_a_sub_agents_chat_goes_into_its_own_folder(shop):
    shop.harness.respond(idle="Resting")
    preview = await shop.save(await shop.harness.run(agent="main/idle"))
    assert preview.name == "main/idle/one"
    assert next(iter(preview.files)) == "AI/Agents/main/Subagents/idle/Evals/one.yaml"


HOOKS = """
def Again(final_answer): return "Once more" if final_answer == "First" else None
def Enough(result): return {"stop": True, "result": "Cut short"}
def Sorry(error): return "Sorry"
def Broken(): raise ValueError("no")
def pay(amount: int):
    '''Pay.'''
"""
ASKS = [call("ask_user", question="Which?"), echo]
KINDS_OF_CHAT = {
    "a plan": ("planning: true", {"main": [call("enter_plan_mode", goal="Go"), echo], "You": "1. Do it"}),
    "a parent's answer": (
        "subagent_questions: answer",
        {"main": [task("aide"), call("answer_subagent", id="t1-1.run.t1-1", answer="Red"), echo], "aide": ASKS},
    ),
    "a delegate's question": ("delegate: true", {"main": call("delegate", agent="aide", goal="Go"), "aide": ASKS}),
    "a follow-up": (
        "hooks: {step_end: Again}",
        {"main": lambda request: "First" if request.last == "Hello" else "Two"},
    ),
    "a hook's answer": ("hooks: {post_tool_call: Enough}", {"main": [[call("current_datetime")] * 2]}),
    "a failure": ("hooks: {step_start: Broken, on_error: Sorry}", {}),
    "a child's failure": ("", {"main": [task("aide"), echo], "aide": ""}),
    "bad calls": ("tools: [pay]", {"main": [[call("pay"), call("nothing"), raw_call("pay", '{"am')], echo]}),
    "a limit": ("settings: {max_iterations: 1}", {"main": call("current_datetime")}),
    "too many children": ("settings: {max_sub_agents: 1}", {"main": [[task("aide")] * 2, echo], "aide": "Yes"}),
    "an approval": ("tools: [pay: {approve: true}]", {"main": [call("pay", amount=1), echo]}),
    "a background task": (
        "background_tasks: true",
        {"main": [call("delegate_task", target_agent="aide", title="T", instruction="Go"), echo], "aide": "Yes"},
    ),
    "a copy": ("", {"main": lambda r: "Copied" if r.last == "Go" else echo(r) if r.results else task()}),
}


@pytest.mark.parametrize("kind", KINDS_OF_CHAT)
async def test_every_kind_of_chat_can_be_saved_and_recorded_again(suite, kind):
    harness, (keys, replies) = suite.harness, KINDS_OF_CHAT[kind]
    harness.flows(HOOKS)
    harness.agents(main=keys, main__aide="")
    harness.respond(**replies)
    done = await harness.run()
    for question in done.questions:
        done = await harness.answer(done, {question.id: Decision("approve") if question.kind == "approval" else "Red"})
    await suite.save(done)
    result = await suite.record()
    answer = harness.journal.turn(result.trace_ids[0]).answer
    assert answer == done.answer or '"task_id":"test","run_at":"now"' in answer
    first = suite.recording.read_text()
    await suite.record()
    assert suite.recording.read_text() == first


async def test_a_chat_that_was_compacted_is_recorded_without_the_providers_ids(suite):
    harness = suite.harness
    harness.flows("def read():\n    'Read.'\n    return 'word ' * 2000")
    compaction = "compaction_threshold_fraction: 0.001, compaction_keep_recent_messages: 1"
    harness.agents(main=f"tools: [read]\nsettings: {{{compaction}}}")
    harness.provider.respond = lambda request: call("read") if request.tools and request.last == "Read" else "Done"
    await suite.record("turns: [Read, Read]\nreal: read")
    first = suite.recording.read_text()
    await suite.record()
    assert '"compaction"' in first
    assert suite.recording.read_text() == first


@pytest.mark.parametrize("turns", [1, 2])
async def test_a_check_of_the_answer_is_offered_and_holds(suite, turns):
    suite.harness.respond(main='You owe: "1.5" #now\n\n' + "and more " * 30)
    done = None
    for _ in range(turns):
        done = await suite.harness.run(after=done)
    await suite.save(done)
    suite.edit(suite.folder / "one.yaml", "# contains", "contains")
    await suite.replays()
    suite.harness.respond(main="Nothing")
    assert 'should contain “You owe: "1.5" #now and more' in (await suite.run(live=True)).failures[0]


@pytest.mark.parametrize(
    ("customer", "message", "mask", "named"),
    [
        ("Sample-77", "Pay", '"[hidden]"', "The input `customer`"),
        (73519, "Pay", "1}", "The input `customer`"),
        (None, "Pay pin=88213", "[hidden]", "The message"),
    ],
)
async def test_a_mask_never_runs_live(shop, customer, message, mask, named):
    harness, file = shop.harness, shop.folder / "one.yaml"
    harness.configure("redact: [pin]" if customer is None else "redact: [customer]")
    preview = await shop.save(await harness.run(message, inputs={"customer": customer or "C1"}))
    assert "test values" in preview.notes[-1]
    file.write_text(file.read_text() + "real: pay\n")
    before = harness.log
    for mode in ("live", "record"):
        result = await shop.run(**{mode: True})
        assert result.status == "error"
        assert harness.log == before
        assert f"{named} is masked" in result.failures[0]
    shop.edit(file, mask, "7}" if mask == "1}" else "7")
    await shop.record()
