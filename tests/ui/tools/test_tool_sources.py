"""Adding an MCP server or an API, signing in, and storing keys."""

import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PySide6.QtGui import QDesktopServices

from studio.ui.tools.api_dialog import ApiDialog
from studio.ui.tools.keys_dialog import KeysDialog
from studio.ui.tools.mcp_dialog import McpDialog
from studio.ui.tools.try_dialog import TryDialog
from tests.support import notes_server
from tests.support.mcp_http import HttpServer, OAuthServer
from tests.support.ui import click, click_row, finish, wait_until
from tests.ui.helpers.form import click_control, control
from tests.ui.helpers.workbench import boxes, enter, opened, work

TOKEN = "tok-9f8e7d6c5b4a39281706"
SPEC = {
    "openapi": "3.0.0",
    "paths": {
        "/orders/{id}": {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}],
            "get": {"operationId": "getOrder", "summary": "Read an order"},
            "delete": {"operationId": "cancelOrder", "summary": "Cancel an order"},
        },
        "/stock": {"get": {"operationId": "stock"}},
    },
}


def desk(window):
    return window.workspace.fresh().find_agent("desk")


def save(dialog):
    closed = []
    dialog.accepted.connect(lambda: closed.append(True))
    click(dialog, "Save")
    wait_until(lambda: closed or not dialog.busy)
    assert closed, dialog.message.text()


def add_mcp(window, target, token=""):
    click_control(window, "Add MCP Server…")
    dialog = opened(window, McpDialog)
    enter(dialog, "Name", "notes")
    enter(dialog, "Command or address", target)
    enter(dialog, "Token", token)
    return dialog


def tried(window, pattern, **arguments):
    finish(window.tools.try_tool("desk", pattern))
    dialog = opened(window, TryDialog)
    for name, text in {"customer": "ann", **arguments}.items():
        enter(dialog, name, text)
    assert work(dialog, "Run").startswith("Done"), boxes(dialog)
    result = boxes(dialog)["Result"]
    dialog.close()
    return result


def test_a_command_is_tested_and_only_its_ticked_tools_are_offered(window, root):
    dialog = add_mcp(window, f"{sys.executable} {notes_server.__file__}", TOKEN)
    assert "Name the variable" in work(dialog, "Connect")
    enter(dialog, "Header or variable", "NOTES_KEY")
    assert work(dialog, "Connect") == "Connected. It has 8 tools."
    click(dialog, "None")
    assert not dialog.accept_button.isEnabled()
    click_row(dialog.ticks.list, "read_env")
    save(dialog)
    assert desk(window).mcp_tool_filters == {"notes": ("read_env",)}
    assert "NOTES_KEY" in tried(window, "MCP__notes__*")
    assert TOKEN not in (root / "studio.yaml").read_text()


def test_a_server_that_cannot_start_says_why_and_nothing_is_written(window, root):
    before = (root / "studio.yaml").read_text()
    dialog = add_mcp(window, f'''{sys.executable} -c "raise SystemExit('no disk'.upper())"''')
    assert "NO DISK" in work(dialog, "Connect")
    assert dialog.accept_button.text() == "Connect"
    assert (root / "studio.yaml").read_text() == before


def test_a_typed_token_is_tested_and_then_stored_outside_git(window, root, tmp_path):
    with HttpServer(tmp_path) as server:
        dialog = add_mcp(window, server.url, TOKEN)
        work(dialog, "Connect")
        assert {seen.authorization for seen in server.seen} == {f"Bearer {TOKEN}"}
        assert not (root / ".env").exists()
        save(dialog)
        tried(window, "MCP__notes__whoami")
        assert server.requests("tools/call")[0].authorization == f"Bearer {TOKEN}"
    assert (root / ".env").read_text() == f"NOTES_TOKEN={TOKEN}\n"
    assert ".env" in (root / ".gitignore").read_text().split()


def test_a_server_that_wants_a_sign_in_gets_one_and_can_be_signed_out_of(window, tmp_path, monkeypatch):
    with OAuthServer(tmp_path) as server:
        browsing = []

        def open_url(url):
            browsing.append(asyncio.ensure_future(server.browse(url.toEncoded().toStdString())))
            return True

        monkeypatch.setattr(QDesktopServices, "openUrl", open_url)
        dialog = add_mcp(window, server.url)
        work(dialog, "Connect")
        assert work(dialog, "Sign In…") == "Connected. It has 5 tools."
        save(dialog)
        assert tried(window, "MCP__notes__whoami").startswith("Bearer")
        click_control(window, "notes")
        click_control(window, "Connect notes")
        dialog = opened(window, McpDialog)
        assert work(dialog, "Sign Out") == "Signed out."
        work(dialog, "Connect")
        assert dialog.error_code == "sign_in_required"
        dialog.close()


def test_try_asks_for_the_input_without_which_a_server_lists_no_tools(window, root, tmp_path):
    with HttpServer(tmp_path) as server:
        with (root / "studio.yaml").open("a") as config:
            config.write(
                f"mcp_interfaces: {{notes: {{url: '{server.url}', headers: {{X-User: '${{input.user}}'}}}}}}\n"
            )
        with (root / "AI/Agents/desk/agent.yaml").open("a") as agent:
            agent.write("mcp_interfaces: [notes]\n")
        finish(window.workspace.rescan())
        finish(window.tools.try_tool("desk", "MCP__notes__whoami"))
        dialog = opened(window, TryDialog)
        assert "“user”" in dialog.message.text()
        enter(dialog, "user", "ann")
        enter(dialog, "customer", "ann")
        work(dialog, "Load Again")
        assert work(dialog, "Run").startswith("Done")
        dialog.close()


@pytest.fixture
def shop():
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.seen.append((self.command, self.path, self.headers["X-Key"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b'{"state": "sent"}')

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def add_api(window, tmp_path, url):
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    click_control(window, "Add API…")
    dialog = opened(window, ApiDialog)
    typed = {"Name": "shop", "OpenAPI file": tmp_path / "spec.json", "Base URL": url, "Token": TOKEN, "Header": "X-Key"}
    for name, text in typed.items():
        enter(dialog, name, str(text))
    return dialog


def test_an_api_is_tested_copied_in_and_its_ticked_operations_can_be_tried(window, root, tmp_path, shop):
    dialog = add_api(window, tmp_path, shop.url)
    assert work(dialog, "Connect").startswith("The file has 3 operations. 127.0.0.1 answers.")
    enter(dialog, "Filter the tools", "order")
    click(dialog, "All")
    save(dialog)
    assert {tool.name for tool in desk(window).tools if tool.api} == {"API__shop__getOrder", "API__shop__cancelOrder"}
    assert not [problem for problem in window.workspace.problems if problem.severity == "error"]
    assert "sent" in tried(window, "API__shop__getOrder", id="7")
    assert shop.seen == [("HEAD", "/", TOKEN), ("GET", "/orders/7", TOKEN)]


def test_the_form_shows_that_an_operation_which_writes_needs_approval(window, tmp_path, shop):
    dialog = add_api(window, tmp_path, shop.url)
    work(dialog, "Connect")
    click_row(dialog.ticks.list, "cancelOrder")
    save(dialog)
    assert click_control(window, "API__shop__cancelOrder").text().endswith("· asks")
    assert control(window, "Approve").isChecked()
    click_control(window, "Approve")
    assert "approve" in desk(window).tools[-1].turned_off


def test_keys_lists_what_is_missing_and_stores_and_removes_it(window, root):
    with (root / "studio.yaml").open("a") as config:
        config.write("mcp_interfaces: {crm: {url: 'http://127.0.0.1:9/mcp', headers: {X-Key: '${CRM_TOKEN}'}}}\n")
    finish(window.workspace.rescan())
    click_control(window, "Keys…")
    dialog = opened(window, KeysDialog)
    assert dialog.progress.window() is dialog
    (row,) = dialog.list.rows
    assert (row.title, row.detail, row.badge[0]) == ("CRM_TOKEN", "MCP server crm", "not set")
    enter(dialog, "Value", "two words")
    assert "Paste it again" in work(dialog, "Store")
    enter(dialog, "Value", TOKEN)
    assert work(dialog, "Store") == "CRM_TOKEN is stored in .env."
    assert dialog.value.text() == ""
    assert (root / ".env").read_text() == f"CRM_TOKEN={TOKEN}\n"
    work(dialog, "Remove")
    assert (root / ".env").read_text() == ""


def test_a_flow_reads_a_key_that_was_just_stored(window):
    click_control(window, "Keys…")
    dialog = opened(window, KeysDialog)
    enter(dialog, "Name", "BANK_PIN")
    enter(dialog, "Value", "abc")
    assert dialog.for_flows.isChecked()
    work(dialog, "Store")
    dialog.close()
    finish(window.tools.try_tool("desk", "refund"))
    trial = opened(window, TryDialog)
    enter(trial, "customer", "ann")
    work(trial, "Run")
    work(trial, "Approve and Run")
    assert boxes(trial)["Result"] == "cba"


def test_an_api_that_is_split_into_files_is_copied_in_whole(window, root, tmp_path, shop):
    dialog = add_api(window, tmp_path, shop.url)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/paths.json").write_text(json.dumps(SPEC["paths"]))
    (tmp_path / "spec.json").write_text(json.dumps(SPEC | {"paths": {"$ref": "parts/paths.json"}}))
    assert work(dialog, "Connect").startswith("The file has 3 operations.")
    click_row(dialog.ticks.list, "getOrder")
    save(dialog)
    assert (root / "shop.openapi/parts/paths.json").exists()
    assert "sent" in tried(window, "API__shop__getOrder", id="7")
