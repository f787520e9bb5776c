"""A history that an earlier version wrote opens whole. The files in stored/ are never regenerated."""

import sqlite3
from contextlib import closing
from pathlib import Path

from studio.core.records import Decision
from studio.runtime.turn.requests import TurnRequest
from studio.store.finalize import chat_questions
from tests.support.harness import echo

FLOWS = 'def pay(amount: int) -> str:\n    """Pay."""\n    return f"paid {amount}"'
AGENTS = {"main": "background_tasks: true", "main__card": "tools: [{pay: {approve: true}}]"}


async def test_a_history_of_format_1_opens_and_its_waiting_turn_goes_on(harness):
    (harness.root / ".studio").mkdir()
    with closing(sqlite3.connect(harness.root / ".studio/history.db")) as connection:
        connection.executescript((Path(__file__).parent / "stored/history-1.sql").read_text("utf-8"))
    harness.flows(FLOWS)
    harness.agents(**AGENTS)
    (chat,), (task,) = harness.journal.chats(), harness.journal.tasks()
    assert (chat.title, chat.inputs, task.status) == ("Remind me", {"customerId": "7"}, "scheduled")
    assert [(turn.status, turn.answer) for turn in harness.journal.turns(chat.id)] == [
        ("done", "Queued"),
        ("waiting", ""),
    ]
    (question,) = chat_questions(harness.journal, chat.id)
    harness.respond(main=echo, card=echo)
    order = TurnRequest("main", chat_id=chat.id, answers={question.id: Decision("approve")})
    done = await harness.runtime.turn(order, lambda event: None)
    assert (done.answer, done.usage.tokens) == ("paid 5", 60)
    assert [message["content"] for message in harness.provider.requests[-1].messages if message["role"] == "user"] == [
        "Remind me",
        "Pay",
    ]
