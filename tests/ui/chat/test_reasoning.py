"""A model's reasoning in the chat."""

import pytest

from studio.ui.chat.reasoning import ReasoningView
from tests.support.provider import chunks, delta, ending, in_turn
from tests.support.ui import click, wait_until
from tests.ui.helpers.chat import restart, send_message, trusted_project, visible_text, wait_for_turn

THOUGHT = "The user greets me, so I greet back. "


@pytest.fixture
def window(open_window, tmp_path, provider):
    lead = "=== AI/Agents/lead/agent.yaml\nsystem_prompt: Lead.\nsettings: {max_retries: 1}"
    return open_window(trusted_project(tmp_path, provider, lead))


def reasoning_in(view):
    return next((item for item in view.calls.items.values() if isinstance(item, ReasoningView)), None)


def streaming(window, provider, *replies):
    provider.respond = in_turn(*replies)
    send_message(window, "Hi")
    return wait_for_turn(window, "running")


def test_reasoning_shows_while_it_streams(window, provider):
    view = streaming(window, provider, chunks(delta(reasoning_content=THOUGHT), then="hang"))
    wait_until(lambda: "The user greets me" in visible_text(view))
    assert reasoning_in(view).toggle.text() == "Thinking…"


def test_reasoning_is_folded_once_the_answer_begins(window, provider):
    view = streaming(
        window, provider, chunks(delta(reasoning_content=THOUGHT), delta(content="Hello, you. "), then="hang")
    )
    wait_until(lambda: "Hello" in visible_text(view))
    assert "greets" not in visible_text(view)
    click(view, "Reasoning")
    assert "The user greets me" in visible_text(view)


def test_the_reasoning_of_a_failed_request_is_taken_back(window, provider):
    broken = chunks(delta(reasoning_content="A first attempt that breaks off. "), then="drop")
    view = streaming(window, provider, broken, chunks(delta(reasoning_content=THOUGHT), then="hang"))
    wait_until(lambda: "The user greets me" in visible_text(view))
    assert "first attempt" not in visible_text(view)


def test_only_the_end_of_a_long_thought_shows_while_it_streams(window, provider):
    view = streaming(window, provider, chunks(delta(reasoning_content=THOUGHT * 5000 + "So far. " * 9), then="hang"))
    wait_until(lambda: "So far." in visible_text(view))
    assert len(reasoning_in(view).text.toPlainText()) < 1000
    assert reasoning_in(view).show_all.isVisible()


def test_a_stored_chat_has_its_reasoning_folded(window, open_window, provider):
    provider.respond = lambda request: chunks(delta(reasoning_content=THOUGHT), delta(content="Hello"), *ending())
    send_message(window, "Hi")
    wait_for_turn(window, "done")
    view = wait_for_turn(restart(window, open_window), "done")
    assert "greets" not in visible_text(view)
    click(view, "Reasoning")
    assert THOUGHT.strip() in visible_text(view)
