"""An editor attaches to the worker over the Debug Adapter Protocol."""

import asyncio
import itertools
import json
import socket

import pytest

from studio.flows import executor
from tests.flows.helpers import direct
from tests.support.environments import make_venv, python_of
from tests.support.harness import until


class Editor:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self._numbers = itertools.count(1)

    def send(self, command, **arguments):
        body = json.dumps({"seq": next(self._numbers), "type": "request", "command": command, "arguments": arguments})
        self.writer.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())

    async def until(self, **fields):
        while True:
            header = await self.reader.readuntil(b"\r\n\r\n")
            message = json.loads(await self.reader.readexactly(int(header.split()[1])))
            if fields.items() <= message.items():
                return message


@pytest.mark.parametrize("version", ["3.10", "3.13"])
async def test_a_flow_at_a_breakpoint_does_not_time_out(harness, version):
    make_venv(harness.root, python_of(version))
    harness.write("=== Flows/flows.py\ndef total():\n    return 42\n")
    flows = harness.runtime.services.flows
    port = await flows.listen_for_debugger()
    assert await flows.listen_for_debugger() == port
    editor = Editor(*await asyncio.open_connection("127.0.0.1", port))
    editor.send("initialize", adapterID="test")
    editor.send("attach", justMyCode=True)
    await editor.until(event="initialized")
    editor.send("setBreakpoints", source={"path": str(flows.root / "Flows/flows.py")}, breakpoints=[{"line": 2}])
    editor.send("configurationDone")
    await editor.until(command="attach")

    calling = asyncio.create_task(direct(harness, "total", seconds=0.3))
    stopped = await editor.until(event="stopped")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.shield(calling), 1)
    editor.send("continue", threadId=stopped["body"]["threadId"])
    assert await calling == 42
    editor.writer.close()


def is_free(port):
    """Find out by binding, since a connection would count as a debugger."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


async def test_a_closed_port_stays_closed_and_flows_go_on(harness):
    harness.write("=== Flows/flows.py\ndef total():\n    return 42\n")
    flows = harness.runtime.services.flows
    port = await flows.listen_for_debugger()
    assert not is_free(port)
    flows.close_debugger()
    await until(lambda: is_free(port))
    assert await direct(harness, "total") == 42
    assert is_free(port)
    assert await flows.listen_for_debugger(port) == port


async def test_the_port_closes_when_nobody_is_attached(harness, monkeypatch):
    flows = harness.runtime.services.flows
    port = await flows.listen_for_debugger()
    editor = Editor(*await asyncio.open_connection("127.0.0.1", port))
    editor.send("initialize", adapterID="test")
    editor.send("attach", justMyCode=True)
    await editor.until(event="initialized")
    editor.send("configurationDone")
    await until(lambda: flows.worker().is_debugged)

    monkeypatch.setattr(executor, "DEBUGGER_IDLE_SECONDS", 0)
    await flows.listen_for_debugger()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(until(lambda: flows.debugger_port is None), 0.8)
    editor.writer.close()
    await until(lambda: is_free(port))
    assert flows.debugger_port is None
