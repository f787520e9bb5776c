from msgspec.structs import replace

from tests.support.synthetic import START, write_chat
from tests.ui.helpers.run_history import open_history, pick, runs_panel, wait_for_chats


def write_chats(root, *chats):
    """Write a chat for each `(title, origin, verdict)`, so that they are listed in this order."""
    with open_history(root) as journal:
        for age, (title, origin, verdict) in enumerate(chats):
            chat = journal.chat(write_chat(journal, title, at=START - age).chat_id)
            journal.put_chat(replace(chat, origin=origin, verdict=verdict))


def test_only_a_test_that_passed_has_a_green_tick(root, open_window):
    verdicts = ("passed", "failed", "stale", "error", None)
    write_chats(root, *[(str(verdict), "test", verdict) for verdict in verdicts])
    panel = runs_panel(open_window(root))
    wait_for_chats(panel, *map(str, verdicts))
    icons = [panel.list._cells(number)[0].icon[0] for number in range(len(verdicts))]
    assert icons == ["check", "error", "error", "error", "circle"]


def test_experiments_are_listed_only_under_their_origin(root, open_window):
    write_chats(root, ("Trial", "experiment", None), ("Mine", "window", None))
    panel = runs_panel(open_window(root))
    wait_for_chats(panel, "Mine")
    pick(panel.filters.origin, "From experiment")
    wait_for_chats(panel, "Trial")
