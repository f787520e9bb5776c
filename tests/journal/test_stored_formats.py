"""A history that an earlier version wrote opens whole. The files in stored/ are never regenerated."""

import sqlite3
from contextlib import closing
from pathlib import Path

from studio.journal.closing import chat_questions
from studio.journal.records import Decision
from studio.runtime.orders import Order
from tests.support.lab import echo

FLOWS = 'def pay(amount: int) -> str:\n    """Pay."""\n    return f"paid {amount}"'
AGENTS = {"main": "background_tasks: true", "main__card": "tools: [{pay: {approve: true}}]"}


async def test_a_history_of_format_1_opens_and_its_waiting_turn_goes_on(lab):
    (lab.root / ".studio").mkdir()
    with closing(sqlite3.connect(lab.root / ".studio/history.db")) as connection:
        connection.executescript((Path(__file__).parent / "stored/history-1.sql").read_text("utf-8"))
    lab.flows(FLOWS)
    lab.agents(**AGENTS)
    (chat,), (task,) = lab.journal.chats(), lab.journal.tasks()
    assert (chat.title, chat.inputs, task.status) == ("Remind me", {"customerId": "7"}, "scheduled")
    assert [(turn.status, turn.answer) for turn in lab.journal.turns(chat.id)] == [("done", "Queued"), ("waiting", "")]
    (question,) = chat_questions(lab.journal, chat.id)
    lab.respond(main=echo, card=echo)
    order = Order("main", chat_id=chat.id, answers={question.id: Decision("approve")})
    done = await lab.runtime.turn(order, lambda event: None)
    assert (done.answer, done.usage.tokens) == ("paid 5", 60)
    assert [message["content"] for message in lab.provider.requests[-1].messages if message["role"] == "user"] == [
        "Remind me",
        "Pay",
    ]
