"""A large result is shown and rerun without being decoded, which would hold up the window."""

import json

import pytest

from studio.core.large_values import LargeValue
from studio.ui.widgets.values import preview, whole_text
from tests.support.provider import Provider, call
from tests.support.ui import click, dialog, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn

TEAM = '''
=== AI/Agents/lead/agent.yaml
system_prompt: You are lead.
tools: [rows]
=== Flows/rows.py
def rows(count: int) -> list:
    """List rows."""
    return [{"id": number, "name": f"customer {number}"} for number in range(count)]
'''


@pytest.fixture
def root(tmp_path):
    def respond(request):
        return request.last[:20] if request.results else call("rows", count=int(request.goal))

    with Provider(respond) as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def select_result(window, count):
    send_message(window, str(count))
    window.show_span(wait_for_turn(window, "done").state.id + ".t1-1")


def test_the_inspector_and_the_rerun_dialog_decode_only_its_start(window, monkeypatch):
    decoded = []
    monkeypatch.setattr(LargeValue, "decode", lambda value: decoded.append(value))
    select_result(window, 20_000)
    assert "- id: 1\n  name: customer 1\n" in visible_text(window.trace.inspector)
    window.actions.trigger("debug.rerun")
    rerun = dialog()
    assert "too long to edit" in rerun.editor.output.placeholderText()
    rerun.editor.output.setPlainText("No rows")
    wait_until(rerun.accept_button.isEnabled)
    click(rerun, "Rerun")
    wait_until(lambda: "No rows" in visible_text(window.chat))
    assert decoded == []


def test_one_that_fits_a_field_can_be_edited(window):
    select_result(window, 1550)
    window.actions.trigger("debug.rerun")
    assert len(json.loads(dialog().editor.output.text)) == 1550
    dialog().reject()


@pytest.mark.parametrize(
    "value", [[{"a": 'x,"]\\', "b": [1.5, None]}] * 2000, {"text": "é\n" * 20_000}, {"a": [[7] * 20_000]}]
)
def test_it_reads_like_the_decoded_value(value):
    large = LargeValue.of([json.dumps(value)], is_text=False)
    assert preview({"result": large}) == preview({"result": value})
    assert json.loads(whole_text({"result": large})) == {"result": value}


def test_its_start_is_decoded_wherever_it_is_cut():
    text = json.dumps([0, {"a": 'x,"]\\é', "b": [1.5, None, True], "c": {}}])
    large = LargeValue.of([text], is_text=False)
    assert all(large.decode_start(length)[0] == 0 for length in range(2, len(text)))
