"""The same turns through Python, HTTP and the command line, by the clock: python -m benchmarks.interfaces"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

import aiohttp

import studio
from benchmarks.contestants import write_project
from benchmarks.mock_model import serving
from benchmarks.system import allow_many_sockets

STUDIO = [sys.executable, "-m", "studio"]
# An agent, a message, and how many chats send it at once.
WORK = [("solo", "steps=20", 1), ("solo", "steps=200", 1), ("manager", "fan=100", 1), ("solo", "steps=2", 500)]
ROUNDS = 5

Ask = Callable[[str, str], Awaitable[str]]


async def seconds(ask: Ask, agent: str, message: str, chats: int) -> float:
    began = time.perf_counter()
    answers = await asyncio.gather(*(ask(agent, message) for _ in range(chats)))
    assert all("w99" in answer for answer in answers), "wrong answer"
    return time.perf_counter() - began


async def compare(folder: Path, url: str) -> None:
    project = studio.open_project(folder)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, headers={"Authorization": "Bearer bench"}, connector=connector) as client:

        async def post(route: str, body: dict[str, object]) -> str:
            async with client.post(route, json=body) as response:
                return await response.text()

        async def python(agent: str, message: str) -> str:
            return (await project.agent(agent).run(message)).answer

        async def command(agent: str, message: str) -> str:
            words = [*STUDIO, "run", folder, agent, message]
            return await asyncio.to_thread(subprocess.check_output, words, text=True, stderr=subprocess.DEVNULL)

        ways: dict[str, Ask] = {
            "Python": python,
            "HTTP": lambda agent, message: post("/api/v1/agent", {"agent": agent, "content": message}),
            "OpenAI route": lambda agent, message: post(
                "/v1/chat/completions", {"model": agent, "messages": [{"role": "user", "content": message}]}
            ),
            "command": command,
        }
        for agent, message, chats in WORK:
            names = [name for name in ways if chats == 1 or name != "command"]
            rounds = [[await seconds(ways[name], agent, message, chats) for name in names] for _ in range(ROUNDS)]
            times = [median(column) for column in zip(*rounds, strict=True)]
            cells = (f"{n} {each * 1000:.0f} ms ({each / times[0]:.2f}x)" for n, each in zip(names, times, strict=True))
            print(f"{f'{chats} x {message}':18}", " | ".join(cells))


def main() -> None:
    allow_many_sockets()
    os.environ.update(OPENAI_API_KEY="mock", STUDIO_TOKEN="bench")
    with serving() as port, tempfile.TemporaryDirectory() as name:
        write_project(f"http://127.0.0.1:{port}/v1", Path(name))
        with subprocess.Popen([*STUDIO, "serve", name, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                asyncio.run(compare(Path(name), server.stdout.readline().split()[-1]))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
