"""An editor attaches to the worker over the Debug Adapter Protocol."""

import asyncio
import itertools
import json

import pytest

from tests.flows.helpers import direct
from tests.support.environments import make_venv, python_of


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
