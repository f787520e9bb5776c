"""No edit is lost, stale or misread, from the keyboard through to the model."""

import subprocess
import threading

import pytest
from PySide6.QtWidgets import QApplication

import studio
from tests.support.ui import (
    click,
    click_row,
    delete_pending,
    dialog,
    finish,
    press,
    shown_dialog,
    type_text,
    wait_until,
)
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.editor import confirm, files_of, open_source, wait_for_preview
from tests.ui.helpers.form import control, fill

LEAD = "AI/Agents/lead/agent.yaml"
AIDE = "AI/Agents/lead/Subagents/aide.yaml"
TEAM = f"""
=== {LEAD}
description: Leads   # aligned by hand
system_prompt: 'You are lead.'
sub_agents: [ aide ]
=== {AIDE}
description: Helps
system_prompt: You are aide.
"""


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM)


def prompt_of_next_turn(window, provider, number=1):
    send_message(window, "Go")
    wait_for_turn(window, "done", number)
    return provider.requests[-1].system


def test_form_and_source_share_one_history(window, root):
    before = files_of(root)
    click(window, "Tree")
    fill(window, "Description", "Leads well")
    page = open_source(window, LEAD)
    type_text(window, "# top\n")
    click(window, "Tree")
    control(window, "Description").setFocus()
    for _ in range(2):
        press(window, "Ctrl+Z")
    assert page.buffer.text == before[LEAD].decode().replace("Leads", "Leads well")
    press(window, "Ctrl+Z")
    assert control(window, "Description").toPlainText() == "Leads"
    press(window, "Ctrl+Shift+Z")
    press(window, "Ctrl+S")
    assert files_of(root) == before | {LEAD: before[LEAD].replace(b"Leads", b"Leads well")}


def test_an_invalid_draft_outlasts_a_tab_switch_and_a_run_that_never_starts(window, root, provider):
    page = open_source(window, LEAD, "[ aide")
    type_text(window, ", [")
    draft = page.buffer.text
    click_row(window.explorer.tree, "studio.yaml")
    send_message(window, "Go")
    wait_until(lambda: "agent.yaml" in visible_text(window.chat))
    assert page.buffer.text == (root / LEAD).read_text() == draft
    assert not provider.requests


def test_a_misplaced_key_stops_the_run_until_its_fix_is_taken(window, root, provider):
    open_source(window, LEAD)
    press(window, "Ctrl+End")
    type_text(window, "max_iterations: 3")
    (row,) = wait_until(lambda: window.problems.list.rows)
    assert row.detail == "lead/agent.yaml 4:1"
    send_message(window, "Go")
    wait_until(lambda: "max_iterations" in visible_text(window.chat))
    assert not provider.requests
    window.docks.show("problems")
    click_row(window.problems.list, row.title, window.problems.list.placed_links(row)[0][1] + 3)
    assert (root / LEAD).read_text().rstrip().endswith("settings:\n  max_iterations: 3")
    assert not window.workspace.problems


def test_a_reply_streams_on_under_the_rename_dialog(window, provider):
    release = threading.Event()
    provider.respond = lambda request: release.wait(30) and "Done"
    send_message(window, "Go")
    wait_for_turn(window, "running")
    open_source(window, AIDE)
    press(window, "F2")
    form = dialog()
    release.set()
    assert wait_for_turn(window, "done").answer.source == "Done"
    assert form.isVisible()


def test_opening_and_closing_a_preview_leaks_nothing(window):
    def alive_after(rounds):
        for _ in range(rounds):
            press(window, "F2")
            type_text(form := dialog(), "x")
            press(form, "Esc")
            delete_pending()
        wait_until(lambda: not shown_dialog())
        return len(QApplication.allWidgets())

    open_source(window, AIDE)
    assert alive_after(1) == alive_after(200)


def test_the_next_turn_follows_typing_and_a_git_checkout(window, root, provider):
    def git(*words):
        subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)

    git("init")
    git("add", "AI")
    page = open_source(window, LEAD, "You are ")
    type_text(window, "the new ")
    assert prompt_of_next_turn(window, provider).startswith("You are the new lead.")
    git("checkout", "AI")
    wait_until(lambda: "the new" not in page.buffer.text)
    assert not page.buffer.dirty
    assert prompt_of_next_turn(window, provider, 2).startswith("You are lead.")


@pytest.mark.parametrize("word", ["off", "0123", "1.10", "12:30"])
def test_what_yaml_might_take_for_a_number_reaches_the_model_as_typed(window, provider, word):
    open_source(window, LEAD, "system_prompt: ")
    press(window, "Shift+End")
    type_text(window, word)
    assert prompt_of_next_turn(window, provider).split()[0] == word


def test_a_rename_to_a_yaml_word_keeps_bom_crlf_and_wide_characters(open_window, root):
    text = "\ufeff# 漢字 😀\r\n" + (root / LEAD).read_text().replace("\n", "\r\n")
    (root / LEAD).write_bytes(text.encode())
    window = open_window(root)
    open_source(window, AIDE)
    press(window, "F2")
    type_text(dialog(), "off")
    confirm(wait_for_preview())
    assert [entry.name for entry in window.workspace.project.find_agent("lead").sub_agents] == ["off"]
    assert (root / LEAD).read_bytes().replace(b'"', b"") == text.replace("aide", "off").encode()
    press(window, "Ctrl+Z")
    assert (root / LEAD).read_bytes() == text.encode()


def test_a_folder_of_agents_in_code_opens_on_its_runs(open_window, tmp_path, provider, monkeypatch):
    (folder := tmp_path / "code").mkdir()
    window = open_window(folder)
    finish(window.workspace.rescan())
    assert [problem.code for problem in window.workspace.problems] == ["no-data-product"]
    monkeypatch.chdir(folder)
    studio.Agent(model={"model": "openai/fake", "api_base": provider.url})("Hi")
    window = open_window(folder)
    assert window.docks.bottom.current == "runs"
    assert window.workspace.problems == []
