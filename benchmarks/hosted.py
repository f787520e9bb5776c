"""Time whole turns on Anthropic's and OpenAI's protocols, against Agno on the same protocol.

    python -m benchmarks.hosted other-venv/bin/python

That Python has the packages of peers.txt. Studio keeps its journal on disk, and Agno stores nothing.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import contestants, runtime
from benchmarks.mock_model import serving

MODELS = {"messages": "anthropic/claude-sonnet-5-5", "chat": "openai/gpt-5.5", "responses": "openai/responses/gpt-5.5"}
WORK = ["steps=20", "chunks=2000"]


def studio(protocol: str, base: str, folder: Path) -> contestants.Run:
    from studio import open_project

    contestants.write_project(base, folder)
    (folder / "studio.yaml").write_text(f"llm_interfaces:\n  default: {{model: {MODELS[protocol]}}}\n")
    agent = open_project(folder).agent("solo")

    async def run(message: str, manager: bool) -> str:
        events = [event async for event in agent.stream(message)]
        return str(events[-1].answer)

    return run


def agno(protocol: str, base: str, folder: Path) -> contestants.Run:
    from agno.agent import Agent
    from agno.models.anthropic import Claude
    from agno.models.openai import OpenAIChat, OpenAIResponses

    # With `store`, it would send only the newest message, and the mock keeps no conversation.
    kinds = {"messages": Claude, "chat": OpenAIChat, "responses": partial(OpenAIResponses, store=False)}
    model = kinds[protocol](id=MODELS[protocol].rpartition("/")[2])
    agent = Agent(model=model, instructions=contestants.PROMPT, tools=[contestants.ping], telemetry=False)

    async def run(message: str, manager: bool) -> str:
        events = agent.arun(message, stream=True)
        return "".join([event.content async for event in events if event.event == "RunContent" and event.content])

    return run


async def report(name: str, protocol: str, work: str, port: str, folder: str) -> None:
    contestants.hosted = partial({"studio": studio, "agno": agno}[name], protocol)  # where `measure` looks
    await runtime.report("hosted", work, port, folder)


def cpu_seconds(python: str, name: str, protocol: str, work: str, port: str) -> float:
    origin = f"http://127.0.0.1:{port}"
    addresses = {"OPENAI_BASE_URL": f"{origin}/v1", "ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_BASE": origin}
    environment = os.environ | runtime.STAY_LOCAL | addresses | {"ANTHROPIC_API_KEY": "mock"}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", __spec__.name, "--one", name, protocol, work, port, folder]
        output = subprocess.check_output(command, env=environment, timeout=300)
    return float(json.loads(output.splitlines()[-1])[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agno_python")
    parser.add_argument("--protocol", action="append", choices=MODELS)
    parser.add_argument("--work", action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    pythons = {"studio": sys.executable, "agno": options.agno_python}
    with serving() as port:
        for protocol in options.protocol or MODELS:
            for work in options.work or WORK:
                rounds = [
                    [cpu_seconds(python, name, protocol, work, port) for name, python in pythons.items()]
                    for _ in range(options.rounds)
                ]
                ours, theirs = (median(column) * 1000 for column in zip(*rounds, strict=True))
                print(f"{protocol:10} {work:12} studio {ours:.1f} ms | agno {theirs:.1f} ms | {ours / theirs:.2f}")


if __name__ == "__main__":
    asyncio.run(report(*sys.argv[2:])) if sys.argv[1:2] == ["--one"] else main()
