"""Save as test, Build… and Import…, with clicks and keys, through real workers."""

import json
import subprocess
import sys
import zipfile

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from studio.ui.tests.save_dialog import suggested_name
from studio.ui.theme import theme
from studio.util import user_state
from tests.support.files import write_files
from tests.support.processes import KILL_STUDIO
from tests.support.provider import Provider
from tests.support.ui import click, delete_pending, dialog, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.tests_panel import EVALS, LEAD, TEAM, respond, show_tests, wait_for_statuses

SCRIPTED = f"""
=== studio.yaml
llm_interfaces:
  default: {{script: script.yaml}}
=== script.yaml
rules:
  - when: die
    calls: [die: {{}}]
  - when: slow
    calls: [dawdle: {{}}]
  - reply: Hello
=== {LEAD}
description: Leads
system_prompt: You are lead.
tools: [die, dawdle]
=== Flows/scales.py
import asyncio, os, pathlib

def die() -> None:
    "Die."
    {KILL_STUDIO}

async def dawdle() -> None:
    "Take a long time."
    pathlib.Path(os.environ["BEGAN"]).touch()
    await asyncio.sleep(600)
=== .gitignore
notes.txt
=== notes.txt
Private.
"""


@pytest.fixture
def root(tmp_path):
    with Provider(respond) as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def with_case(root, text):
    return write_files(root, f"{SCRIPTED}=== {EVALS}/only.yaml\n{text}\n")


def outcome(form):
    return wait_until(lambda: form.job is None and form.message.text())


def replace_text(form, text):
    press(form, "Ctrl+A")
    type_text(form, str(text))


def test_a_chat_becomes_a_test_once_its_data_has_been_shown(window, root):
    assert "Save as test" in visible_text(show_tests(window))
    write_files(root, f"=== {EVALS}/taken.recording.json\n{{}}\n")
    send_message(window, "weigh")
    click(wait_for_turn(window, "done"), "Save as test")
    form = dialog()
    assert outcome(form) == f"{EVALS}/weigh.yaml"
    assert "lead: weigh result\n5" in form.report.toPlainText()
    for name, cause in (("Taken", "is taken"), ("../up", "starts with a letter")):
        replace_text(form, f"{name}\n")
        assert cause in form.message.text()
    assert [file.name for file in (root / EVALS).iterdir()] == ["taken.recording.json"]
    replace_text(form, "five\n")
    wait_for_statuses(window, five="passed")
    assert window.editors.current.buffer.path == f"{EVALS}/five.yaml"
    assert not any(form._placeholder_name in file.read_text() for file in (root / EVALS).iterdir())


def test_an_edited_chat_says_that_its_test_will_not_pass_yet(open_window, root):
    def run(*words):
        command = [sys.executable, "-m", "studio", words[0], root, *words[1:], "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    forked = run("fork", run("run", "lead", "hi")["trace_id"], "--output", "Bye")
    window = open_window(root)
    show_tests(window)
    window.run_controller.open_chat(forked["chat_id"])
    click(wait_for_turn(window, "done"), "Save as test")
    form = dialog()
    assert outcome(form) == f"{EVALS}/hi.yaml"
    wait_until(lambda: "will not pass yet, because you edited a model's reply in lead" in visible_text(form))
    press(form, "Return")
    wait_for_statuses(window, hi="stale")


def test_a_chat_from_before_an_edit_is_refused(window, root):
    send_message(window, "hi")
    wait_for_turn(window, "done")
    window.navigator.open_location(LEAD, 2, 28)
    type_text(window, "s")
    press(window, "Ctrl+Shift+P")
    type_text(window, "Save as Test\n")
    form = dialog()
    assert "The project has changed since this chat ran" in outcome(form)
    press(form, "Return")
    assert not (root / EVALS).exists()


@pytest.mark.parametrize(
    ("message", "name"),
    [("What's my limit, 8,000 or more?", "whats-my-limit-or"), ("你好", "chat"), ("Hi", "hi-2"), ("nul", "nul-2")],
)
def test_the_suggested_name_is_free_and_valid(message, name):
    assert suggested_name(message, ["HI"]) == name


def test_a_build_is_refused_mended_and_written(open_window, root, tmp_path):
    window = open_window(with_case(root, "message: hi\nexpect: {contains: Bye}"))
    output = tmp_path / "out.zip"
    press(window, "Ctrl+Shift+B")
    form = dialog()
    replace_text(form, "out.zip\n")
    assert outcome(form) == "Archive: give a full path."
    replace_text(form, f"{output}\n")
    wait_until(lambda: "because 1 test failed" in form.message.text())
    assert "lead/only: failed" in form.report.toPlainText()
    click(form, "Show in Tests")
    wait_for_statuses(window, only="failed")

    window.navigator.open_location(f"{EVALS}/only.yaml")
    replace_text(window, "mesage: hi")
    press(window, "Ctrl+Shift+B")
    click(form := dialog(), "Build")
    assert "the project has errors" in outcome(form)
    click(form, "Show Problems")
    assert window.docks.bottom.current == "problems"

    window.navigator.open_location(f"{EVALS}/only.yaml")
    replace_text(window, "message: hi")
    output.write_text("Something else")
    press(window, "Ctrl+Shift+B")
    click(form := dialog(), "Build")
    click(wait_until(lambda: next((d for d in form.children() if getattr(d, "accept_button", None)), None)), "Replace")
    assert "1 test passed" in outcome(form)
    assert all(
        part in form.report.toPlainText()
        for part in ("Left out: notes.txt", "Left out: Evals/", "not a real one", LEAD)
    )
    with zipfile.ZipFile(output) as archive:
        assert LEAD in archive.namelist()


def test_a_stale_test_refuses_a_build_with_its_difference(open_window, root):
    window = open_window(with_case(root, "message: hi"))
    show_tests(window)
    click(window, "Record")
    click(window, "Run All")
    wait_for_statuses(window, only="passed")
    window.navigator.open_location(LEAD, 2, 28)
    type_text(window, "s")
    press(window, "Ctrl+Shift+B")
    press(form := dialog(), "Return")
    assert outcome(form) == "No archive was written, because 1 test is stale:"
    added = form.report.document().find("+You are leads.").charFormat()
    assert added.foreground().color() == theme.color("fine")
    assert added.font().family() == theme.code_font().family()
    assert "studio.local.yaml" not in form.report.toPlainText()


def test_a_build_names_an_mcp_server_that_it_could_not_start(open_window, root):
    server = "llm_interfaces: {default: {script: script.yaml}}\nmcp_interfaces: {crm: {command: [made-up-launcher]}}"
    write_files(root, f"{SCRIPTED}=== {LEAD}\nmcp_interfaces: [crm]\n=== studio.yaml\n{server}\n")
    press(open_window(root), "Ctrl+Shift+B")
    press(form := dialog(), "Return")
    assert "Wrote" in outcome(form) and "made-up-launcher is not installed here" in form.report.toPlainText()


def test_a_cancelled_build_leaves_no_file(open_window, root, monkeypatch):
    monkeypatch.setenv("BEGAN", str(root / "began"))  # a build tests a copy of the project
    window = open_window(with_case(root, "message: slow\nreal: dawdle"))
    press(window, "Ctrl+Shift+B")
    press(form := dialog(), "Return")
    wait_until(lambda: (root / "began").exists() and form.step.text() == "Testing… · 0 of 1")
    press(form, "Escape")
    assert outcome(form) == "Cancelled."
    assert not (root / "dist").exists()


def test_a_build_whose_worker_dies_says_so_and_can_be_tried_again(open_window, root):
    window = open_window(with_case(root, "message: die\nreal: die"))
    press(window, "Ctrl+Shift+B")
    press(form := dialog(), "Return")
    assert "The runtime crashed" in outcome(form)
    assert form.accept_button.isEnabled()
    assert not form.progress.isVisible()
    assert not (root / "dist").exists()


def test_an_import_reports_and_opens_an_untrusted_project(window, tmp_path):
    source = write_files(
        tmp_path / "kiosk", "=== root_agent.yaml\nname: kiosk\ninstruction: Sell.\ntools:\n  - name: shop.weigh\n"
    )
    opened = []
    window.closed.connect(opened.append)
    menu = window.actions.menu("File")
    press(window, "Alt+F")
    wait_until(menu.isVisible)
    place = menu.actionGeometry(window.actions.item("file.import")).center()
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=place)
    form = dialog()
    type_text(form, f"{tmp_path / 'absent'}\n")
    assert "absent" in outcome(form)
    form.source.setFocus()
    replace_text(form, f"{source}\n")
    wait_until(lambda: "Imported 1 agent from Google ADK" in form.message.text())
    assert "Left out · root_agent.yaml:4" in form.report.toPlainText()
    press(form, "Return")
    assert wait_until(lambda: opened) == [tmp_path / "kiosk-agents"]
    delete_pending()
    assert (opened[0] / "studio.yaml").exists()
    assert not user_state.is_trusted(opened[0])
    assert not shown_dialog()


def test_a_cancelled_import_writes_nothing(window, tmp_path):
    agent = "=== .claude/agents/a{0}.md\n---\nname: a{0}\ndescription: Number {0}\n---\nWork.\n"
    source = write_files(tmp_path / "crowd", "".join(map(agent.format, range(300))))
    window.actions.trigger("file.import")
    type_text(form := dialog(), f"{source}\n")
    wait_until(lambda: form.job)
    click(form, "Cancel")
    assert outcome(form) == "Cancelled."
    assert not (tmp_path / "crowd-agents").exists()
