"""Choosing a model in the window: Test, a server's list of models, and the status bar's menu."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from studio.ui.chat import connect
from studio.ui.chat.connect import PROVIDERS, SERVER
from tests.support.files import write_files
from tests.support.provider import fail
from tests.support.ui import click, dialog, shown_dialog, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, wait_for_turn

LEAD = "AI/Agents/lead/agent.yaml"


@pytest.fixture
def window_with(open_window, tmp_path, provider):
    def open_(settings="{max_retries: 0}", **interfaces):
        root = trusted_project(tmp_path, provider, f"=== {LEAD}\nsystem_prompt: Lead.\nsettings: {settings}")
        (root / "studio.yaml").write_text(f"llm_interfaces: {json.dumps(interfaces)}")
        return open_window(root)

    return open_


@pytest.fixture
def server():
    """A server that gives `reply` to every GET, and notes each one in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            status, body = server.reply
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.reply = (200, json.dumps({"data": [{"id": "qwen3"}, {"id": "gemma4"}]}))
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def open_connect(window):
    window.actions.trigger("run.connect")
    return dialog()


def offered(form):
    return [form.model.itemText(index) for index in range(form.model.count())]


def test_test_sends_the_settings_that_a_run_sends(window_with, provider):
    params = {"temperature": 0.5, "extra_body": {"min_p": 0.1}, "extra_headers": {"X-Team": "blue"}}
    window = window_with(
        "{thinking: low}", default={"model": "openai/fake", "api_base": provider.url, "params": params}
    )
    form = open_connect(window)
    click(form, "Test")
    wait_until(lambda: "answered in" in form.outcome.text())
    form.reject()
    send_message(window, "Go")
    wait_for_turn(window, "done")
    tested, ran = (request.body | {"messages": None, "tools": None} for request in provider.requests)
    assert tested == ran
    assert (tested["temperature"], tested["min_p"], tested["reasoning_effort"]) == (0.5, 0.1, "low")
    assert provider.requests[0].headers["X-Team"] == "blue"


def test_an_untrusted_project_adds_only_portable_params_to_a_test(open_window, tmp_path, provider):
    params = {"temperature": 0.5, "extra_headers": {"X-Team": "blue"}}
    interfaces = {"default": {"model": "openai/fake", "api_base": provider.url, "params": params}}
    files = f"=== {LEAD}\nsystem_prompt: Lead.\n=== studio.yaml\nllm_interfaces: {json.dumps(interfaces)}"
    form = open_connect(open_window(write_files(tmp_path / "team", files)))
    click(form, "Test")
    wait_until(lambda: "answered in" in form.outcome.text())
    (request,) = provider.requests
    assert request.body["temperature"] == 0.5
    assert "X-Team" not in request.headers


def test_connect_drops_a_param_that_the_new_model_refuses_and_says_so(window_with, provider):
    params = {"temperature": 0, "max_tokens": 99}
    window = window_with(default={"model": "openai/fake", "api_base": provider.url, "params": params})
    form = open_connect(window)
    form.provider.setCurrentIndex(0)
    assert form.losses.text().endswith(": params.temperature.")
    click(form, "Connect")
    wait_until(lambda: not shown_dialog())
    assert window.workspace.fresh().team.config.interface("default").params == {"max_tokens": 99}


def test_a_servers_models_are_listed_only_when_the_button_is_pressed(window_with, server):
    form = open_connect(window_with(default={"model": "openai/mine", "api_base": server.url}))
    form.key.setText("sk-planted-key")
    click(form, "List models")
    wait_until(lambda: offered(form) == ["gemma4", "qwen3"])
    assert form.model.currentText() == "mine"
    assert server.asked == [("/v1/models", "Bearer sk-planted-key")]


def test_picking_the_local_server_lists_its_models(window_with, server, monkeypatch):
    monkeypatch.setattr(connect, "_DEFAULT_ADDRESS", server.url)
    form = open_connect(window_with(default={"model": "openrouter/x"}))
    assert form.list_button.isHidden()
    QTest.keyClick(form.provider, Qt.Key.Key_Down)
    assert PROVIDERS[form.provider.currentIndex()] is SERVER
    wait_until(lambda: "Asking" not in form.outcome.text())
    assert (form.outcome.text(), form.model.currentText()) == ("The server has 2 models.", "gemma4")


@pytest.mark.parametrize(
    ("reply", "said"),
    [((401, ""), "Check the key"), ((200, "<html>"), "no list of models"), ((200, '{"data": null}'), "no model yet")],
)
def test_a_server_without_a_list_is_explained(window_with, server, reply, said):
    server.reply = reply
    form = open_connect(window_with(default={"model": "openai/mine", "api_base": server.url}))
    click(form, "List models")
    wait_until(lambda: said in form.outcome.text())
    assert form.model.currentText() == "mine"


def test_the_status_bar_puts_the_agent_on_another_interface(window_with, provider):
    served = {name: {"model": f"openai/{name}", "api_base": provider.url} for name in ("default", "small")}
    window = window_with(**served)
    click(window, "Model: openai/default")
    menu = wait_until(QApplication.activePopupWidget)
    items = {action.text(): action for action in menu.actions()}
    assert items["default (openai/default)"].isChecked()
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(items["small (openai/small)"]).center())
    wait_until(lambda: window.run_controller.model.text() == "Model: openai/small")
    assert "llm_interface: small" in (window.workspace.root / LEAD).read_text()
    send_message(window, "Go")
    wait_for_turn(window, "done")
    assert provider.requests[0].body["model"] == "small"
    window.workspace.undo()
    wait_until(lambda: window.run_controller.model.text() == "Model: openai/default")


def test_test_reaches_a_hosted_provider_on_its_default_transport(window_with, provider):
    provider.respond = lambda request: fail(402, "No credit is left")
    interface = {"model": "anthropic/claude-haiku-5-5", "api_base": provider.url.removesuffix("/v1")}
    form = open_connect(window_with(default=interface | {"params": {"max_tokens": 77}}))
    click(form, "Test")
    wait_until(lambda: "No credit is left" in form.outcome.text())
    assert provider.requests[0].body["max_tokens"] == 77
