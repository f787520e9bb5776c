import json

import pytest

from studio.cli import main
from tests.support.synthetic import write_many_chats


@pytest.fixture
def chats(harness, capsys):
    def chats(*words, root=harness.root):
        try:
            code = main(["chats", str(root), *map(str, words)])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return chats


async def test_chats_are_listed_searched_and_counted(harness, chats):
    assert chats() == (0, "", "This project has no chats.\n")
    write_many_chats(harness.journal, 60)
    harness.agents(main="")
    done = await harness.run("Where is my café?")
    _, out, err = chats()
    assert len(out.splitlines()) == 51
    assert done.chat_id in out.splitlines()[1]
    assert "There are more" in err
    found = json.loads(chats("CAFÉ", "--agent", "main", "--status", "Done", "--since", "2024-01-01", "--json")[1])
    assert [chat["trace_ids"] for chat in found["chats"]] == [[done.trace_id]]
    assert found["more"] is False
    assert json.loads(chats("--stats", "--json")[1])["total"]["failures"] == 6
    assert "openai/main" in chats("--stats", "--since", "2024-01-01")[1]


async def test_a_chat_is_exported_imported_renamed_and_deleted(harness, chats, tmp_path):
    harness.agents(main="")
    done = await harness.run("Is planted-value-123 a key? My pin: 43219999")
    harness.configure("redact: [pin]", default=", api_key_env: GATEWAY")
    (harness.root / ".env").write_text("GATEWAY=planted-value-123\n")
    (other := tmp_path / "other").mkdir()
    assert chats("--export", done.chat_id, file := tmp_path / "chat.json")[0] == 0
    assert "planted" not in file.read_text()
    assert "43219999" not in file.read_text()
    assert chats("--import", file, root=other)[:2] == (0, f"{done.chat_id}\n")
    chats("--rename", done.chat_id, "From a colleague", root=other)
    assert "From a colleague" in chats(root=other)[1]
    assert chats("--delete", done.chat_id, root=other)[0] == 0
    assert chats(root=other)[1] == ""


@pytest.mark.parametrize("text", ["redact: [pin", "redcat: [pin]", "redact: {pin: 1}"])
async def test_nothing_is_exported_while_the_redact_list_is_in_doubt(harness, chats, tmp_path, text):
    (turn,) = write_many_chats(harness.journal, 1)
    harness.configure(text)
    code, _, err = chats("--export", turn.chat_id, tmp_path / "chat.json")
    assert code == 2
    assert "studio.yaml has an error" in err
    assert (tmp_path / "chat.json").exists() is False


async def test_clearing_out_needs_a_yes_and_takes_no_filter(harness, chats):
    write_many_chats(harness.journal, 3)
    assert "up to 3 chats" in chats("--clear-before", "2024-01-01")[2]
    assert "does not take --agent" in chats("--clear-before", "2024-01-01", "--yes", "--agent", "agent-1")[2]
    assert "is not a date" in chats("--clear-before", "01/02/2024", "--yes")[2]
    assert len(harness.journal.chats()) == 3
    assert chats("--clear-before", "2024-01-01", "--yes") == (0, "", "Deleted 3 chats.\n")
    assert harness.journal.chats() == []
