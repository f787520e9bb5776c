"""Time agent runtimes side by side, each in a process of its own, in interleaved rounds.

    python -m benchmarks.runtime studio agno floor
    python -m benchmarks.runtime studio studio_plain --work steps=20
    python -m benchmarks.runtime studio_litellm litellm --work steps=20
    python -m benchmarks.runtime studio agno=other-venv/bin/python --work 'fan=1000 wait=50' --rounds 1

Studio runs a project's flows, in their worker, whose CPU time and memory count on Linux.
A run counts only if its answer, its number of requests and its tool results are right.
Compile the code first (python -m compileall): without bytecode, `start` times the compiler.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from benchmarks import contestants
from benchmarks.mock_model import answer, serving
from benchmarks.system import allow_many_sockets, cpu_seconds, peak_megabytes

WORK = ["start", "steps=20", "steps=200", "chunks=2000", "fan=100 wait=50", "fan=1000 wait=50"]
STAY_LOCAL = {
    "OPENAI_API_KEY": "mock",
    "AGNO_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}


def served(port: int) -> int:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/count")
    counts = json.load(connection.getresponse())
    assert not counts["wrong"], "a tool result was wrong"
    return int(counts["served"])


async def measure(name: str, work: str, port: int, folder: Path) -> tuple[float, float]:
    """CPU seconds for one piece of work, and peak memory in MB."""
    run = getattr(contestants, name)(f"http://127.0.0.1:{port}/v1", folder)
    assert (await run("hello", False)).strip() == answer(100)
    times = [cpu_seconds()]
    if work != "start":
        order = {k: int(v) for k, v in re.findall(r"(\w+)=(\d+)", work)}
        requests = 2 * order["fan"] + 2 if "fan" in order else order.get("steps", 0) + 1
        await run("fan=2" if "fan" in order else "steps=2", "fan" in order)
        times = []
        for _ in range(5 if requests < 50 else 1):
            before, began = served(port), cpu_seconds()
            text = await run(work, "fan" in order)
            await asyncio.sleep(0.1)  # work put off until after the answer counts too
            times.append(cpu_seconds() - began)
            assert text.strip() == answer(order.get("chunks", 100)), "wrong answer"
            assert served(port) - before == requests, "wrong number of requests"
    return median(times), peak_megabytes()


async def report(name: str, work: str, port: str, folder: str) -> None:
    print(json.dumps(await measure(name, work, int(port), Path(folder))), flush=True)
    os._exit(0)


def compare(entrants: list[str], works: list[str], rounds: int) -> dict[str, dict[str, list[float]]]:
    """Median [CPU seconds, MB] for each piece of work and each entrant (NAME or NAME=PYTHON)."""
    allow_many_sockets()
    runs: dict[str, dict[str, list[list[float]]]] = {work: {} for work in works}
    with serving() as port:
        for work in works * rounds:
            for entrant in entrants:
                name, _, python = entrant.partition("=")
                with tempfile.TemporaryDirectory() as folder:
                    command = [python or sys.executable, "-m", __spec__.name, "--one", name, work, port, folder]
                    output = subprocess.check_output(command, env=os.environ | STAY_LOCAL, timeout=300)
                runs[work].setdefault(name, []).append(json.loads(output.splitlines()[-1]))
    return {w: {n: [median(c) for c in zip(*r, strict=True)] for n, r in by.items()} for w, by in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("entrants", nargs="+")
    parser.add_argument("--work", action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for work, results in compare(options.entrants, options.work or WORK, options.rounds).items():
        first = next(iter(results.values()))[0]
        cells = [f"{n} {cpu * 1000:.1f} ms {mb:.0f} MB ({cpu / first:.2f}x)" for n, (cpu, mb) in results.items()]
        print(f"{work:18}", " | ".join(cells))


if __name__ == "__main__":
    asyncio.run(report(*sys.argv[2:])) if sys.argv[1:2] == ["--one"] else main()
