import json

import pytest

from studio.cli import main
from studio.errors import StudioError
from studio.traces.export import collector as sending
from studio.traces.export.bundle import Redaction
from studio.traces.export.otlp import OtlpSpans
from tests.support.collector import collecting, parse
from tests.support.harness import task
from tests.support.provider import call, fail
from tests.support.synthetic import write_chat


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


@pytest.fixture
def collector():
    with collecting() as server:
        yield server


async def test_exported_spans_follow_the_genai_conventions(harness):
    harness.configure("redact: [account]", default=", params: {temperature: 1, max_tokens: 99}")
    harness.flows('def look(account: str) -> str:\n    """Look."""\n    return account')
    harness.agents(main="tools: [look]", main__loans="")
    harness.respond(main=[[call("look", account="AC-77"), task("loans")], "Done"], loans=fail(400, "Bad"))
    done = await harness.run()
    printed = harness.cli("trace", "--otlp").stdout
    root, asked, look, hand_off, loans, failed, answered = spans = parse(printed)
    assert [span.name for span in (root, asked, look)] == ["invoke_agent main", "chat main", "execute_tool look"]
    assert {(len(span.trace_id), len(span.span_id)) for span in spans} == {(16, 8)}
    assert root.parent_span_id == b""
    assert loans.parent_span_id == hand_off.span_id
    assert root.start_time_unix_nano <= asked.start_time_unix_nano < asked.end_time_unix_nano <= root.end_time_unix_nano
    assert failed.status.code == 2
    assert "Bad" in failed.status.message
    assert attributes(failed)["error.type"] == "failed"
    assert sum(attributes(span).get("gen_ai.usage.input_tokens", 0) for span in spans) == done.usage.input_tokens
    last = attributes(answered)
    names = ("provider.name", "request.temperature", "request.max_tokens", "conversation.id")
    assert [last[f"gen_ai.{name}"] for name in names] == ["openai", 1.0, 99, done.chat_id]
    kinds = [part["type"] for message in json.loads(last["gen_ai.input.messages"]) for part in message["parts"]]
    assert kinds == ["text"] * 2 + ["tool_call"] * 2 + ["tool_call_response"] * 2
    assert attributes(look)["gen_ai.tool.call.result"] == "[hidden]"
    assert "AC-77" not in printed


def test_a_collector_gets_every_span_in_batches(journal, collector, monkeypatch, tmp_path):
    monkeypatch.setattr(sending, "BATCH_BYTES", 3000)
    write_chat(journal, calls=[("rate", "done")] * 9)
    assert main(["trace", str(tmp_path), "--otlp", "--collector", collector.url, "--header", "X-Team=a=b"]) == 0
    sent = {(path, headers["Content-Type"], headers["X-Team"]) for path, headers, _ in collector.received}
    assert sent == {("/v1/traces", "application/json", "a=b")}
    span_ids = set()
    for *_, body in collector.received:
        span_ids.update(span.span_id for span in parse(body))
    assert len(span_ids) == 12
    assert 1 < len(collector.received) < 12


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (401, b"Unknown key planted-key", "401 Unauthorized Unknown key [hidden]"),
        (307, b"", "307"),
        (200, b'{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "Too old"}}', "2 of the spans. Too old"),
    ],
)
def test_an_error_from_the_collector_is_reported(journal, collector, tmp_path, capsys, status, reply, message):
    write_chat(journal)
    collector.status = status
    collector.reply = reply
    words = ["--collector", f"{collector.url}/v1/traces/", "--header", "Authorization=Bearer planted-key"]
    assert main(["trace", str(tmp_path), *words]) == 1
    assert message in capsys.readouterr().err
    assert [path for path, *_ in collector.received] == ["/v1/traces"]


@pytest.mark.parametrize(
    "form", ["127.0.0.1:{}", "grpc://127.0.0.1:{}", "http://a:b@127.0.0.1:{}", "http://127.0.0.1:{}x", ""]
)
def test_a_wrong_address_sends_nothing(journal, collector, form):
    spans = OtlpSpans(journal, write_chat(journal).chat_id, None, Redaction())
    with pytest.raises(StudioError, match="address"):
        sending.send_spans(spans, form.format(collector.server_port), {})
    assert collector.received == []
