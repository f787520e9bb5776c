import random
from contextlib import closing
from datetime import datetime

import pytest
from msgspec.structs import replace

from studio.core.records import Task
from studio.core.usage import Usage
from studio.errors import StudioError
from studio.store.opening import journal_of
from studio.store.retention import Cleared, clear_out, delete_chat, plan_clearing, rename_chat
from studio.traces.chart_data import Bar, charts
from studio.traces.chat_list import ChatFilter, chat_agents, find_chats
from studio.traces.statistics import statistics
from tests.support.harness import until
from tests.support.provider import call
from tests.support.synthetic import START, write_chat, write_many_chats


def titles(journal, *filter_, **more):
    return [listed.chat.title for listed in find_chats(journal, ChatFilter(*filter_, **more)).chats]


def give_task(journal, turn, status="scheduled", working=False):
    journal.put_task(Task(f"k{turn.id}", turn.chat_id, turn.id, "Later", "desk", status, 4e9, False), working=working)


@pytest.mark.parametrize("text", ["", "hello"])
def test_pages_hold_every_chat_once_even_with_equal_times(journal, text):
    ids = {write_chat(journal, at=START + number // 4).chat_id for number in range(21)}
    seen = []
    page = None
    while page is None or page.next:
        page = find_chats(journal, ChatFilter(text), after=page and page.next, limit=7)
        seen += [listed.chat.id for listed in page.chats]
        write_chat(journal, at=START + 100)
    assert sorted(seen) == sorted(ids)


def test_chats_are_filtered_by_text_agent_status_and_time(journal):
    write_many_chats(journal, 1100)
    assert titles(journal, "#3. question") == ["Question 3"]
    assert titles(journal, agent="Agent-1", status="failed", before=START + 600 * 49) == ["Question 19"]
    assert titles(journal, agent="shop/agent-2", since=START + 600 * 1097) == ["Question 1097"]
    assert titles(journal, agent="1") == []
    assert chat_agents(journal) == ["shop/agent-0", "shop/agent-1", "shop/agent-2"]


@pytest.mark.parametrize("text", ["100%", "a_b", '"so"', "it's", "c:\\new", "ÉCOLE", "e\u0301cole", "银行", "(x*"])
def test_search_treats_special_characters_as_plain_text(journal, text):
    write_chat(journal, "Other", "1000 axb so its c: new ecole x")
    write_chat(journal, "Wanted", '100% a_b "so" it\'s c:\\new école 去银行吧 (x*)')
    assert titles(journal, text) == ["Wanted"]
    assert titles(journal, "answer") == titles(journal, "null") == []


def test_a_row_has_the_latest_turns_status_and_the_usage_of_all(journal):
    turn = write_chat(journal, answer="word " * 50 + "needle", status="failed")
    journal.put_turn(replace(turn, id="second", number=2, status="waiting"))
    journal.put_turn(replace(turn, id="post", number=3, status="done", task_id="k", usage=Usage(1, 1, None)))
    (listed,) = find_chats(journal, ChatFilter("needle", status="waiting")).chats
    assert listed.status == "waiting"
    assert listed.trace_ids == [turn.id, "second"]
    assert listed.usage == Usage(21, 11, None)
    assert listed.excerpt == "…" + "word " * 6 + "needle"


def test_statistics_add_up_by_day_agent_and_model(journal):
    noon = datetime(2024, 3, 1, 12).timestamp()
    write_chat(journal, at=noon, calls=[("loans", [])])
    write_chat(journal, at=noon + 86_400, status="failed", usage=Usage(7, 0, None), model="ollama/x")
    found = statistics(journal)
    assert found.total.count == 2
    assert found.total.failures == 1
    assert found.total.usage == Usage(37, 15, None)
    assert found.total.known_cost == 0.06
    assert found.total.unpriced_calls == 1
    assert {day.day: (each.median_seconds, each.usage.cost) for day, each in found.by_day.items()} == {
        1: (3, 0.06),
        2: (1, None),
    }
    assert {name: (each.count, each.usage.tokens) for name, each in found.by_agent.items()} == {
        "main": (2, 37),
        "loans": (1, 15),
    }
    assert {name: (each.count, each.failures) for name, each in found.by_model.items()} == {
        "openai/main": (3, 0),
        "ollama/x": (1, 1),
    }
    late = statistics(journal, noon + 2, noon + 3)
    assert late.total.count == 0
    assert late.by_agent["main"].usage.tokens == 15


def test_steps_that_a_fork_kept_are_not_spent_again(journal):
    turn = write_chat(journal, calls=[("rate", "done")])
    step = journal.step(f"{turn.id}.m1")
    step.span.reused = True
    journal.put_steps([step])
    assert statistics(journal).total.usage.tokens == 15


def test_a_new_title_is_put_on_one_line_and_cannot_be_empty(journal):
    turn = write_chat(journal)
    rename_chat(journal, turn.chat_id, " <b>New</b>\nname ")
    assert titles(journal, "new") == ["<b>New</b> name"]
    with pytest.raises(StudioError, match="1 to 200"):
        rename_chat(journal, turn.chat_id, " ")


def test_deleted_text_is_in_none_of_the_history_files(journal, tmp_path):
    sizes = random.Random(1)
    turns = [write_chat(journal, f"Mark{n}x", f"Mark{n}x " * sizes.choice([1, 30, 3000])) for n in range(60)]
    give_task(journal, turns[0])
    with closing(journal_of(tmp_path)) as window:
        window.chats()
        for turn in turns[:12]:
            rename_chat(journal, turn.chat_id, "Renamed")
            delete_chat(journal, turn.chat_id)
        stored = b"".join(path.read_bytes() for path in journal.database.folder.glob("history.db*"))
        assert [n for n in range(60) if f"Mark{n}x".encode() in stored] == list(range(12, 60))
        assert len(window.chats()) == 48
        assert window.tasks() == []
        assert statistics(window).total.count == 48


def test_a_running_chat_is_not_deleted_until_its_process_has_ended(journal, tmp_path):
    with closing(journal_of(tmp_path)) as other:
        running = write_chat(other, status="running")
        tasked = write_chat(other)
        give_task(other, tasked, "running", working=True)
        for turn in (running, tasked):
            with pytest.raises(StudioError, match="is running"):
                delete_chat(journal, turn.chat_id)
    for turn in (running, tasked):
        delete_chat(journal, turn.chat_id)
    assert journal.chats() == []


def test_clearing_out_spares_what_is_recent_or_unfinished(journal):
    _, scheduled, posted = (write_chat(journal, title) for title in ("Old", "Scheduled", "Posted"))
    give_task(journal, scheduled)
    journal.put_turn(replace(posted, id="post", number=2, task_id="k", started=START + 50))
    write_chat(journal, "Running", status="running")
    write_chat(journal, "New", at=START + 10)
    assert clear_out(journal, START + 10) == Cleared(1, 2)
    assert sorted(titles(journal)) == ["New", "Posted", "Running", "Scheduled"]


def test_the_agent_filter_finds_sub_agents_but_no_model_of_that_name(journal):
    write_chat(journal, "Deep", calls=[("shop/cards", [("shop/cards/disputes", [])])])
    write_chat(journal, "Direct", agent="shop/cards/disputes", at=START + 1)
    write_chat(journal, "Model", model="shop/cards/disputes")
    assert titles(journal, agent="disputes") == ["Direct", "Deep"]
    assert titles(journal, agent="shop/cards") == ["Deep"]
    assert chat_agents(journal) == ["main", "shop/cards", "shop/cards/disputes"]


def test_a_forks_row_counts_only_what_it_spent(journal):
    turn = write_chat(journal, calls=[("rate", "done")])
    journal.put_chat(replace(journal.chat(turn.chat_id), forked_from="gone.t1-1"))
    reused = journal.step(f"{turn.id}.m1")
    reused.span.reused = True
    journal.put_steps([reused])
    assert turn.usage.tokens == 30
    assert find_chats(journal).chats[0].usage == Usage(10, 5, 0.02)


def test_charts_tell_an_idle_day_from_one_with_no_price(journal):
    noon = datetime(2024, 3, 1, 12).timestamp()
    free = Usage(7, 0, None)
    for day, usage in ((0, Usage(1, 1, 0.5)), (0, free), (2, free)):
        write_chat(journal, at=noon + day * 86_400, usage=usage)
    assert {day.name: day.bars[0] for day in charts(journal, None, None).calendar} == {
        "2024-03-01": Bar(0.5, "$0.500 + 1 unpriced", unknown=True),
        "2024-03-02": Bar(0, "$0"),
        "2024-03-03": Bar(0, "no price", unknown=True),
    }


def test_clearing_out_deletes_only_the_chats_in_its_plan(journal):
    old = write_chat(journal, "Old")
    scheduled = write_chat(journal, "Scheduled")
    give_task(journal, scheduled)
    plan = plan_clearing(journal, START + 10)
    assert plan.chat_ids == [old.chat_id]
    assert plan.turns == 1
    assert plan.spared == 1
    assert plan.newest[0].title == "Old"
    give_task(journal, scheduled, "done")
    clear_out(journal, START + 10, plan.chat_ids)
    assert titles(journal) == ["Scheduled"]


def test_no_chat_is_deleted_if_one_of_them_is_at_work(journal):
    finished = write_chat(journal)
    running = write_chat(journal, "Running", status="running")
    with pytest.raises(StudioError, match="“Running” is running"):
        delete_chat(journal, finished.chat_id, running.chat_id)
    assert len(journal.chats()) == 2


async def test_a_background_task_counts_before_it_posts_and_once_after(harness):
    harness.agents(main="background_tasks: true", main__desk="")
    later = call("delegate_task", target_agent="desk", title="T", instruction="I")
    harness.respond(main=[later, "Started"], desk=[call("ask_user", question="?"), "Done"])
    done = await harness.run()
    harness.runtime.tasks.start(lambda event: None)
    await until(lambda: any(span.status == "waiting" for span in harness.journal.spans(done.trace_id)))
    await until(lambda: not harness.journal.is_working_on(harness.journal.tasks()[0]))
    assert find_chats(harness.journal).chats[0].usage.tokens == 45
    await harness.runtime.tasks.cancel(harness.journal.tasks()[0].id)
    assert find_chats(harness.journal).chats[0].usage.tokens == 45


def test_an_excerpt_finds_its_word_when_case_folding_changes_the_length(journal):
    write_chat(journal, answer="Große Straße… " * 40 + "The Needle is here")
    (listed,) = find_chats(journal, ChatFilter("needle")).chats
    assert listed.excerpt == "…oße Straße… Große Straße… The Needle is here"
