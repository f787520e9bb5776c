"""CPU time of reading a large history. Run it from the checkout: python -m benchmarks.history"""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from studio.journal.reading import finding
from studio.journal.reading.chats import ChatFilter, find_chats
from studio.journal.reading.comparison import Comparison
from studio.journal.reading.statistics import statistics
from studio.journal.reading.tally import Tally
from studio.journal.sharing.bundle import Redaction
from studio.journal.sharing.chat_file import export_chat, import_chat
from studio.journal.sharing.otlp import otlp_spans
from studio.journal.store import Journal
from studio.journal.tree import SpanTree
from studio.journal.upkeep import delete_chat
from tests.support.synthetic import write_large_trace, write_many_chats

T = TypeVar("T")


def timed(label: str, work: Callable[[], T]) -> T:
    began = time.process_time()
    result = work()
    print(f"  {label:28}{(time.process_time() - began) * 1000:8,.0f} ms", flush=True)
    return result


def many_chats(journal: Journal) -> None:
    print("10,000 chats with answers of 1 kB")
    chat_id = write_many_chats(journal, 10_000, "Twenty letters here " * 50)[0].chat_id
    journal.close()
    timed("open the list", lambda: find_chats(journal))
    timed("search that finds nothing", lambda: find_chats(journal, ChatFilter("absent")))
    timed("statistics", lambda: statistics(journal))
    timed("delete one", lambda: delete_chat(journal, chat_id))


def large_trace(journal: Journal, file: Path) -> None:
    print("100,000 spans")
    turn, other = (write_large_trace(journal, 100_000) for _ in range(2))
    tree = timed("load the tree", lambda: SpanTree(journal.spans(turn.id)))
    timed("filter by text", lambda: finding.filter_spans(tree, finding.SpanFilter("tool_3")))
    timed("next error", lambda: finding.next_error(tree, turn.id))
    timed("agents only", lambda: finding.agents_only(tree))
    timed("critical path", lambda: finding.critical_path(tree))
    timed("summary", lambda: Tally(tree).count())
    timed("compare", lambda: Comparison(journal, turn.id, other.id))
    redaction = Redaction(["pin"], ["a-planted-key"])
    timed("export", lambda: export_chat(journal, turn.chat_id, file, redaction))
    timed("import", lambda: import_chat(journal, file))
    timed("OTLP", lambda: otlp_spans(journal, turn.id, redaction))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Journal(Path(folder))) as history:
        many_chats(history)
        large_trace(history, Path(folder, "chat.json"))
