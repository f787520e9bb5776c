import pytest
from msgspec.structs import replace

from studio.traces.chat_list import ChatFilter, find_chats
from studio.traces.statistics import statistics
from tests.support.synthetic import START, write_chat


def chat_from(journal, origin, **options):
    turn = write_chat(journal, origin, **options)
    journal.put_chat(replace(journal.chat(turn.chat_id), origin=origin))
    return turn


def titles(journal, **wanted):
    return [listed.chat.title for listed in find_chats(journal, ChatFilter(**wanted)).chats]


def test_the_chats_of_experiments_are_listed_only_when_asked_for(journal):
    for number, origin in enumerate(("window", "http", "experiment")):
        chat_from(journal, origin, at=START + number)
    assert titles(journal) == [chat.title for chat in journal.chats()] == ["http", "window"]
    assert titles(journal, text="experiment") == []
    assert titles(journal, origin="experiment") == ["experiment"]
    assert titles(journal, origin="http") == ["http"]
    assert journal.chat(journal.latest_turn().chat_id).origin == "http"


def test_statistics_count_experiments_only_when_asked_for(journal):
    for origin in ("window", "http", "experiment", "experiment", "experiment"):
        chat_from(journal, origin)
    counts = [statistics(journal, origin=origin).total.count for origin in (None, "experiment", "http", "cli")]
    assert counts == [2, 3, 1, 0]


@pytest.mark.parametrize(
    ("verdict", "status"), [("passed", "done"), ("failed", "failed"), ("stale", "failed"), ("error", "failed")]
)
def test_a_chat_whose_test_did_not_pass_is_listed_and_filtered_as_failed(journal, verdict, status):
    journal.set_verdict(chat_from(journal, "test").chat_id, verdict)
    (listed,) = find_chats(journal).chats
    assert (listed.status, listed.marks) == (status, [f"test {verdict}"])
    assert [wanted for wanted in ("done", "failed") if titles(journal, status=wanted)] == [status]
