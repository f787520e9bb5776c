import json
from random import Random

from studio.store.history import History, sent_request
from studio.traces.export.bundle import Redaction
from studio.traces.export.otlp import OtlpSpans
from studio.traces.outline import printable, trace_json
from tests.support.harness import task
from tests.support.provider import call


async def long_chat(harness):
    """Three turns, with sub-agents and a compaction in the middle of a run."""
    harness.flows('def page(size: int) -> str:\n    """Read."""\n    return "p\\"é\\n" * size')
    compacting = "compaction_threshold_fraction: 0.5, compaction_context_window_tokens: 3000"
    harness.agents(main=f"tools: [page]\nsettings: {{{compacting}}}", main__desk="tools: [page]")
    pages = [call("page", size=size) for size in (1, 2, 900, 3)]
    harness.respond(main=[[task("desk"), task("desk")], *pages, "Read"], desk=[*pages[:2], "Read"], Summarise="Summary")
    done = None
    for _ in range(3):
        done = await harness.run(after=done)
    assert harness.steps(done, "compaction")
    return done


async def test_one_history_gives_each_request_as_it_was_sent_in_whatever_order_it_is_asked(harness):
    done = await long_chat(harness)
    steps = [step for turn in harness.journal.turns(done.chat_id) for step in harness.journal.steps(turn.id).values()]
    calls = sorted((step for step in steps if step.span.kind == "model"), key=lambda step: step.span.started)
    history, sent = History(harness.journal, done.chat_id), [request.messages for request in harness.provider.requests]
    for order in (calls, calls[::-1], Random(1).choices(calls, k=100)):
        requests = [history.sent(step) for step in order]
        assert requests == [sent_request(harness.journal, step) for step in order]
        assert all(request.as_json()["messages"] in sent for request in requests)


async def test_what_is_printed_in_pieces_is_whole(harness):
    done = await long_chat(harness)
    assert json.loads(harness.cli("trace", "--json").stdout) == trace_json(
        harness.journal, harness.journal.turn(done.trace_id)
    )
    spans = map(json.loads, OtlpSpans(harness.journal, done.chat_id, None, Redaction()))
    values = [{each["key"]: each["value"] for each in span["attributes"]} for span in spans if span["kind"] == 3]
    told = [json.loads(value["gen_ai.input.messages"]["stringValue"]) for value in values]
    results = [[part["response"] for m in messages for part in m["parts"] if "response" in part] for messages in told]
    sent = [[m["content"] for m in request.messages if m["role"] == "tool"] for request in harness.provider.requests]
    assert sorted(results) == sorted(sent)


def test_no_control_character_but_a_line_end_or_a_tab_reaches_a_terminal():
    assert printable("a\x1b[2J\x00\x7f\x9b\r\n\té\xa0") == "a\ufffd[2J\ufffd\ufffd\ufffd\n\té\xa0"
