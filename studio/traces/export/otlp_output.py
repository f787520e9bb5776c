"""The turns of a chat as OTLP, to a file or a collector. Both give the number of spans."""

from collections.abc import Mapping
from pathlib import Path

from studio.store.journal import Journal
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import write_whole
from studio.traces.export.collector import send_spans
from studio.traces.export.otlp import Spans, otlp_request


def save_traces(journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction, path: Path) -> int:
    spans = Spans(journal, chat_id, trace_id, redaction)
    write_whole(path, otlp_request(spans))
    return len(spans)


def send_traces(
    journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction, address: str, headers: Mapping[str, str]
) -> int:
    spans = Spans(journal, chat_id, trace_id, redaction)
    send_spans(spans, address, headers)
    return len(spans)
