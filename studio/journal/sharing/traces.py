"""The turns of a chat as OTLP, to a file or a collector. Both give the number of spans."""

from collections.abc import Mapping
from pathlib import Path

from studio.journal.sharing.bundle import Redaction
from studio.journal.sharing.chat_file import write_whole
from studio.journal.sharing.collector import send_spans
from studio.journal.sharing.otlp import Spans, otlp_request
from studio.journal.store import Journal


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
