"""A long request is never put together on the window's thread."""

import json

import pytest

from studio.store.history import History
from studio.traces.debugging import Breakpoint
from studio.ui.trace import reading
from studio.ui.trace.details import REQUEST
from tests.support.provider import call
from tests.support.ui import click, dialog, press, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn

TEAM = '''
=== AI/Agents/bank/agent.yaml
system_prompt: You are bank.
tools: [look]
=== Flows/money.py
def look(account: str = "", year: int = 0) -> str:
    """Look."""
    return "All is in order"
'''


@pytest.fixture
def root(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(reading, "_QUICK_STEPS", 0)
    monkeypatch.setattr(History, "sent", lambda *_: pytest.fail("The window read a whole request."))
    provider.respond = lambda request: request.last if request.results else call("look", account="a")
    return trusted_project(tmp_path, provider, TEAM)


def select_call(window, path):
    send_message(window, "Go")
    window.show_span(wait_for_turn(window, "done").state.id + path)


def test_whole_json_comes_from_another_process(window):
    select_call(window, ".m2")
    window.trace.details.choose(REQUEST)
    click(window.trace, "Whole JSON")
    assert json.loads(dialog().view.toPlainText())["messages"][-1]["content"] == "All is in order"


def test_the_rerun_dialog_gets_its_tools_from_another_process(window):
    select_call(window, ".m1")
    press(window, "Ctrl+R")
    wait_until(lambda: "Also takes year" in visible_text(dialog()))


def test_a_pause_gets_its_message_and_tools_from_another_process(window):
    window.debugging.breakpoints.add([Breakpoint("model", "bank")])
    send_message(window, "Is it in order?")
    pane = window.debugging.pane
    wait_until(lambda: "Is it in order?" in visible_text(pane))
    click(pane, "Call a tool…")
    type_text(window, "look\n")
    (editor,) = pane.editors.values()
    assert [name for name, _ in editor.calls] == ["look"]


def test_a_short_request_after_a_huge_result_comes_from_another_process(window, root, monkeypatch):
    monkeypatch.setattr(reading, "_QUICK_STEPS", 300)
    flows = root / "Flows/money.py"
    flows.write_text(flows.read_text().replace('in order"', 'in order" * 200_000'))
    select_call(window, ".m2")
    send_message(window, "Again")
    window.show_span(wait_for_turn(window, "done", 2).state.id + ".m1")
    window.trace.details.choose(REQUEST)
    wait_until(lambda: "Again" in visible_text(window.trace.inspector))
