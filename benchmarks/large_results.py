"""Measure how long a flow's large result holds up the event loop, in this turn and the next one of its chat.

python -m benchmarks.large_results [CASE…]

A stall is the CPU time that the process used between two ticks of the loop, on any thread. Other programs on the
machine add nothing to it.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from studio import open_project

KEY = "sk-abcdefghijklmnopqrstuvwxyz123456"
ROWS = '[{"id": number, "name": NAME, "v": [1.5]} for number in range(%d // 37)]'
CASES = {  # the body of the flow
    "text-1M": 'return "é\\n" * 500_000',
    "text-45M": 'return "é\\n" * 22_500_000',
    "emoji-50M": 'return "😀" * 50_000_000',
    "text-300M": 'return "é\\n" * 150_000_000',
    "lists-50K": "return [[]] * 16_000",  # the most objects that are still decoded
    "escapes-250K": 'import os; return "\\x01" * 249_900 + os.environ["OPENAI_API_KEY"]',  # likewise, for text
    "rows-5M": f"NAME = 'abc'; return {ROWS % 5_000_000}",
    "rows-45M": f"NAME = 'abc'; return {ROWS % 45_000_000}",
    "rows-with-keys": f"import os; NAME = os.environ['OPENAI_API_KEY']; return {ROWS % 2_000_000}",
    "string-with-keys": 'import os; return [("é\\n" * 500 + os.environ["OPENAI_API_KEY"]) * 20_000]',
    "password-250K": 'return "lorem " * 41_000 + "postgres"',  # a short password is looked for by a regular expression
    "password-5M": 'return [["lorem " * 1000, "postgres"]] * 800',
    "empty-lists": "return [[]] * 5_000_000",
    "error-100M": 'raise ValueError("é" * 100_000_000)',
}
FLOWS = """
def dump():
    "Give a lot."
    {body}

def check(result):
    return result
"""
FILES = {
    ".env": f"OPENAI_API_KEY={KEY}\nDB_PASSWORD=postgres\n",
    "studio.yaml": "llm_interfaces:\n  default: {script: script.yaml}\n",
    "script.yaml": "rules:\n  - {after: dump, reply: Done}\n  - calls: [dump]\n",
    "AI/Agents/main/agent.yaml": "description: Main\nsystem_prompt: Main\ntools: [dump: {after: check}]\n",
}


async def watch(stalls: list[float]) -> None:
    while True:
        began = time.process_time()
        await asyncio.sleep(0.002)
        stalls.append(time.process_time() - began)


async def measure(root: Path, names: list[str]) -> None:
    agent = open_project(root).agent("main")
    for name in [None, *names]:  # the first round only imports what a turn needs
        (root / "Flows/dump.py").write_text(FLOWS.format(body=CASES[name] if name else "return 1"), encoding="utf-8")
        stalls: list[float] = []
        watcher = asyncio.create_task(watch(stalls))
        began = time.perf_counter()
        first = await agent.run("Go")
        (root / "Flows/dump.py").write_text(FLOWS.format(body="return 1"), encoding="utf-8")
        second = await agent.run("Go on", chat=first.chat_id)
        assert first.status == second.status == "done", (first.error, second.error)
        seconds = time.perf_counter() - began
        await asyncio.sleep(0.01)
        watcher.cancel()
        if name:
            print(f"{name:17} longest stall {max(stalls) * 1000:4.0f} ms, both turns {seconds:.1f} s", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name, text in (FILES | {"Flows/dump.py": ""}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        asyncio.run(measure(root, sys.argv[1:] or list(CASES)))


if __name__ == "__main__":
    main()
