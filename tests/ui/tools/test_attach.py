"""An editor attaches to the flow worker over the Debug Adapter Protocol, as VS Code does."""

import asyncio
import json
import socket
from itertools import count

import pytest

from studio.ui.tools.attach_dialog import LAUNCH_FILE, AttachDialog
from studio.ui.tools.try_dialog import TryDialog
from tests.support.ui import click, finish, wait_until
from tests.ui.helpers.workbench import boxes, enter, opened, work


class DebugClient:
    """A blocking client. The window's events go on while `call` waits for it."""

    def __init__(self, host, port):
        self._socket = socket.create_connection((host, port), timeout=60)
        self._stream = self._socket.makefile("rb")
        self._numbers = count(1)
        self._received = []

    def close(self):
        self._stream.close()
        self._socket.close()

    def send(self, command, **arguments):
        number = next(self._numbers)
        body = json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments}).encode()
        self._socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return number

    def request(self, command, **arguments):
        response = self.receive(request_seq=self.send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def receive(self, **wanted):
        return finish(asyncio.to_thread(self._read_until, wanted))

    def _read_until(self, wanted):
        while True:
            for message in self._received:
                if wanted.items() <= message.items():
                    self._received.remove(message)
                    return message
            length = int(self._stream.readline().partition(b":")[2])
            self._stream.readline()
            self._received.append(json.loads(self._stream.read(length)))


def listen(window, port):
    window.actions.trigger("run.attach")
    dialog = opened(window, AttachDialog)
    enter(dialog, "Port", str(port))
    return dialog, work(dialog, "Listen")


@pytest.fixture
def client(window, root):
    """Attached with the launch file that the dialog wrote, and with a breakpoint in findOrder."""
    dialog, _ = listen(window, 0)
    click(dialog, f"Create {LAUNCH_FILE}")
    click(dialog, "Done")
    (configuration,) = json.loads((root / LAUNCH_FILE).read_text())["configurations"]
    assert configuration["connect"]["host"] == "127.0.0.1"
    client = DebugClient(**configuration["connect"])
    client.request("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True, columnsStartAt1=True)
    attach = client.send("attach", **configuration)
    client.receive(event="initialized")
    flows = root / "Flows/orders.py"
    line = flows.read_text().splitlines().index("    if number < 0:") + 1
    client.request("setBreakpoints", source={"path": str(flows)}, breakpoints=[{"line": line}])
    client.request("configurationDone")
    assert client.receive(request_seq=attach)["success"]
    yield client
    client.close()


def start_trial(window):
    finish(window.tools.try_tool("desk", "findOrder"))
    dialog = opened(window, TryDialog)
    enter(dialog, "customer", "ann")
    enter(dialog, "number", "7")
    click(dialog, "Run")
    return dialog


def change_number_at_breakpoint(client, number):
    thread = client.receive(event="stopped")["body"]["threadId"]
    frame = client.request("stackTrace", threadId=thread)["stackFrames"][0]
    assert frame["name"] == "findOrder"
    assert client.request("evaluate", expression="number", frameId=frame["id"])["result"] == "7"
    client.request("setExpression", expression="number", value=str(number), frameId=frame["id"])
    client.request("continue", threadId=thread)


def test_a_breakpoint_holds_the_flow_also_after_its_file_was_edited(window, root, client):
    dialog = start_trial(window)
    change_number_at_breakpoint(client, 8)
    wait_until(lambda: not dialog.busy)
    assert "number: 8" in boxes(dialog)["Result"]
    with (root / "Flows/orders.py").open("a") as flows:
        flows.write("EDITED = True\n")
    click(dialog, "Run")
    change_number_at_breakpoint(client, 9)
    wait_until(lambda: not dialog.busy)
    assert "number: 9" in boxes(dialog)["Result"]


def test_a_port_that_is_taken_is_reported_and_another_can_be_chosen(window):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        dialog, message = listen(window, taken.getsockname()[1])
    assert "cannot listen" in message
    enter(dialog, "Port", "0")
    assert work(dialog, "Listen").startswith("Listening on port")


def test_the_dialog_shows_a_port_that_is_open_and_can_close_it(window):
    dialog, _ = listen(window, 0)
    port = int(dialog.port.text())
    click(dialog, "Done")
    window.actions.trigger("run.attach")
    dialog = opened(window, AttachDialog)
    assert dialog.message.text().startswith(f"Listening on port {port}.")
    assert work(dialog, "Close Port") == "The port is closed."
    socket.create_server(("127.0.0.1", port)).close()
    assert work(dialog, "Listen").startswith(f"Listening on port {port}.")
