"""A caller of the HTTP API, and `studio serve` as a process."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import aiohttp
import openai

TOKEN = "token-for-these-tests"


class Caller:
    def __init__(self, url, token=TOKEN):
        self.url = url
        self.http = aiohttp.ClientSession(
            url, headers={"Authorization": f"Bearer {token}"}, connector=aiohttp.TCPConnector(limit=0)
        )
        self.token = token

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    def openai(self):
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=self.token)

    async def get(self, path):
        async with self.http.get(f"/api/v1/{path}") as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def refusal(self, path, **options):
        async with self.http.post(path, **options) as response:
            return response.status, (await response.json())["error"]["message"]

    async def begin(self, content="Hello", **fields):
        """The open response, and its first event."""
        response = await self.http.post("/api/v1/agent", json={"agent": "main", "content": content, **fields})
        assert (response.status, response.content_type) == (200, "text/event-stream"), await response.text()
        return response, json.loads((await response.content.readuntil(b"\n\n")).removeprefix(b"data: "))

    async def turn(self, content="Hello", **fields):
        response, first = await self.begin(content, **fields)
        events = [first, *await rest_of(response)]
        assert [event for event in events if event["type"] == "done"] == events[-1:]
        text = ""
        for event in events:
            if event["type"] == "text_withdrawn":
                text = ""
            elif event["type"] == "text_delta":
                text += event["text"]
        assert text == events[-1]["answer"]
        return events

    async def chat_when(self, chat_id, condition):
        while not condition(chat := await self.get(f"chats/{chat_id}")):
            await asyncio.sleep(0.01)
        return chat


async def rest_of(response):
    lines = (await response.content.read()).split(b"\n")
    return [json.loads(line.removeprefix(b"data: ")) for line in lines if line.startswith(b"data: ")]


def has_ended(chat):
    return chat["turns"][-1]["ended"]


@asynccontextmanager
async def serve_process(target, *words, token=TOKEN):
    """The process, and a caller once it has printed its address."""
    env = {name: value for name, value in os.environ.items() if name != "STUDIO_TOKEN"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "studio", "serve", target, "--port", "0", *words),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=env | ({"STUDIO_TOKEN": token} if token else {}),
    )
    try:
        line = (await process.stdout.readline()).decode()
        assert line.startswith("Serving on http://127.0.0.1:"), await process.stderr.read()
        token = token or (await process.stdout.readline()).decode().split()[-1]
        async with Caller(line.split()[-1], token) as caller:
            yield process, caller
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()
