import json
from random import Random

from studio.journal.history import History, sent_request
from studio.journal.outline import printable, trace_json
from studio.journal.sharing.bundle import Redaction
from studio.journal.sharing.otlp import Spans
from tests.support.lab import task
from tests.support.provider import call


async def long_chat(lab):
    """Three turns, with sub-agents and a compaction in the middle of a run."""
    lab.flows('def page(size: int) -> str:\n    """Read."""\n    return "p\\"é\\n" * size')
    compacting = "compaction_threshold_fraction: 0.5, compaction_context_window_tokens: 3000"
    lab.agents(main=f"tools: [page]\nsettings: {{{compacting}}}", main__desk="tools: [page]")
    pages = [call("page", size=size) for size in (1, 2, 900, 3)]
    lab.respond(main=[[task("desk"), task("desk")], *pages, "Read"], desk=[*pages[:2], "Read"], Summarise="Summary")
    done = None
    for _ in range(3):
        done = await lab.run(after=done)
    assert lab.steps(done, "compaction")
    return done


async def test_one_history_gives_each_request_as_it_was_sent_in_whatever_order_it_is_asked(lab):
    done = await long_chat(lab)
    steps = [step for turn in lab.journal.turns(done.chat_id) for step in lab.journal.steps(turn.id).values()]
    calls = sorted((step for step in steps if step.span.kind == "model"), key=lambda step: step.span.started)
    history, sent = History(lab.journal, done.chat_id), [request.messages for request in lab.provider.requests]
    for order in (calls, calls[::-1], Random(1).choices(calls, k=100)):
        requests = [history.sent(step) for step in order]
        assert requests == [sent_request(lab.journal, step) for step in order]
        assert all(request.messages in sent for request in requests)


async def test_what_is_printed_in_pieces_is_whole(lab):
    done = await long_chat(lab)
    assert json.loads(lab.cli("trace", "--json").stdout) == trace_json(lab.journal, lab.journal.turn(done.trace_id))
    spans = map(json.loads, Spans(lab.journal, done.chat_id, None, Redaction()))
    values = [{each["key"]: each["value"] for each in span["attributes"]} for span in spans if span["kind"] == 3]
    told = [json.loads(value["gen_ai.input.messages"]["stringValue"]) for value in values]
    results = [[part["response"] for m in messages for part in m["parts"] if "response" in part] for messages in told]
    sent = [[m["content"] for m in request.messages if m["role"] == "tool"] for request in lab.provider.requests]
    assert sorted(results) == sorted(sent)


def test_no_control_character_but_a_line_end_or_a_tab_reaches_a_terminal():
    assert printable("a\x1b[2J\x00\x7f\x9b\r\n\té\xa0") == "a\ufffd[2J\ufffd\ufffd\ufffd\n\té\xa0"
