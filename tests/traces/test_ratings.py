import json
import sqlite3
from contextlib import closing

from studio.cli import main
from studio.runtime.debug.fork import run_fork
from studio.runtime.turn.requests import TurnRequest
from studio.store.opening import journal_of, store_of
from studio.store.retention import delete_chat
from studio.traces.chat_list import ChatFilter, find_chats
from studio.traces.debugging import Edit
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import export_chat, import_chat
from studio.traces.rerun_plan import Fork
from tests.support.synthetic import write_chat


async def rated(harness, message, rating, note="", **options):
    done = await harness.run(message, **options)
    await harness.runtime.store.rate_turn(done.trace_id, rating, note)
    return done


def titles(journal, **wanted):
    return [listed.chat.title for listed in find_chats(journal, ChatFilter(**wanted)).chats]


def chats_command(harness, capsys, *words):
    assert main(["chats", str(harness.root), *words]) == 0
    return capsys.readouterr().out


async def test_a_chat_is_found_by_the_rating_or_the_note_of_any_turn(harness):
    harness.agents(main="")
    await harness.run("Unrated")
    await rated(harness, "Good", 1)
    await rated(harness, "Later", 1, after=await rated(harness, "Mixed", -1, "The FEE is wrong"))
    found = {rating: titles(harness.journal, rating=rating) for rating in (1, -1, 0)}
    assert found == {1: ["Mixed", "Good"], -1: ["Mixed"], 0: ["Unrated"]}
    (listed,) = find_chats(harness.journal, ChatFilter("fee")).chats
    assert (listed.excerpt, listed.marks) == ("The FEE is wrong", ["rated good", "rated bad"])


async def test_the_command_filters_by_rating_and_origin_and_shows_the_note(harness, capsys):
    harness.agents(main="")
    await harness.run("Unrated")
    done = await rated(harness, "Disliked", -1, "Too short")
    origin = harness.runtime.origin
    (chat,) = json.loads(chats_command(harness, capsys, "--rating", "bad", "--origin", origin, "--json"))["chats"]
    assert (chat["id"], chat["ratings"]) == (done.chat_id, {"good": 0, "bad": 1})
    assert chats_command(harness, capsys, "--rating", "bad", "--origin", "import") == ""
    assert "Rated bad: Too short" in chats_command(harness, capsys, "--show", done.chat_id)
    (turn,) = json.loads(chats_command(harness, capsys, "--show", done.chat_id, "--json"))["turns"]
    assert (turn["rating"], turn["note"]) == (-1, "Too short")


async def test_a_secret_input_in_a_note_is_masked_when_it_is_printed(harness, capsys):
    harness.agents(main="inputs: [password]")
    done = await harness.runtime.turn(TurnRequest("main", "Hi", {"password": "open-sesame-99"}), lambda event: None)
    await harness.runtime.store.rate_turn(done.trace_id, -1, "It leaked open-sesame-99")
    for words in (["--show", done.chat_id], ["leaked"]):
        assert "It leaked [hidden]" in chats_command(harness, capsys, *words)


async def test_a_rating_survives_export_and_import_with_its_note_masked(harness, tmp_path):
    harness.agents(main="")
    done = await rated(harness, "Hello", -1, "It said planted-value-123")
    export_chat(harness.journal, done.chat_id, tmp_path / "chat.json", Redaction(secrets=["planted-value-123"]))
    with closing(journal_of(tmp_path)) as other:
        (turn,) = other.turns(import_chat(other, tmp_path / "chat.json").id)
        assert (turn.rating, turn.rating_note) == (-1, "It said [hidden]")
        assert titles(other, rating=-1, origin="import") == ["Hello"]


async def test_deleting_a_chat_erases_its_notes_also_one_that_was_replaced(harness):
    harness.agents(main="")
    await harness.run("Before")
    done = await rated(harness, "Hello", -1, "first-secret-note")
    await harness.run("After")
    await harness.runtime.store.rate_turn(done.trace_id, -1, "second-secret-note " * 400)
    delete_chat(harness.journal, done.chat_id)
    assert not [file for file in harness.journal.path.parent.glob("history*") if b"secret-note" in file.read_bytes()]


async def test_a_rerun_copies_neither_ratings_nor_a_verdict(harness):
    harness.agents(main="")
    second = await rated(harness, "Two", -1, after=await rated(harness, "One", 1, "Fine"))
    harness.journal.set_verdict(second.chat_id, "failed")
    rerun = await run_fork(harness.runtime, Fork(harness.journal, second.trace_id, Edit()), lambda event: None)
    assert [(turn.rating, turn.rating_note) for turn in harness.journal.turns(rerun.chat_id)] == [(0, "")] * 2
    assert harness.journal.chat(rerun.chat_id).verdict is None
    assert [turn.rating for turn in harness.journal.turns(second.chat_id)] == [1, -1]


async def test_a_history_without_the_optional_indexes_is_read_and_then_gets_them(tmp_path):
    with closing(journal_of(tmp_path)) as journal:
        turn = write_chat(journal, "Old")
    with closing(sqlite3.connect(journal.path)) as connection:
        connection.executescript("""
            DROP INDEX turns_rated; DROP INDEX chats_by_time_and_origin; CREATE INDEX chats_by_time ON chats (updated);
            UPDATE turns SET record = json_remove(record, '$.rating', '$.rating_note');
            UPDATE chats SET record = json_remove(record, '$.verdict');""")
    with closing(journal_of(tmp_path, read_only=True)) as journal:
        assert titles(journal, rating=0) == ["Old"]
    store = store_of(tmp_path)
    await store.rate_turn(turn.id, 1)
    assert titles(store.journal, rating=1) == ["Old"]
    assert store.journal.database.rows("SELECT 1 FROM sqlite_master WHERE name = 'turns_rated'")
    await store.close()
