"""Tests, Save as test, builds, a server's start and imports, each beside a floor: python -m benchmarks.shipping

Every figure is the CPU time of a fresh process, with its peak memory. In the window it is that of the window and its
worker, from the click to the report, with the longest stall. Add `tests`, `saving`, `deploying` or `imports`
to time only those.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from benchmarks import big_project
from benchmarks.contestants import write_project
from benchmarks.mock_model import serving

MESSAGE = "fan=2"  # six model calls and four tool calls, in three agents
PROMPT = "".join(f"{number}. Check rule {number} of the handbook before you answer.\n" for number in range(1, 31))

# What is timed, then the words for `benchmarks.shipping_ways` of its floor, its command and its work in the window.
Row = tuple[str, list[object], list[object], list[object]]


def way(*words: object) -> list[str]:
    """The words that it printed. The last two are its seconds and one more figure."""
    command = [sys.executable, "-m", "benchmarks.shipping_ways", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        printed = []
        for line in process.stdout:
            printed.append(line)
            if line.startswith("Serving on"):
                process.terminate()
    assert process.returncode == 0, "".join(printed[-20:])
    return "".join(printed).split()


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def tests(folder: Path, scale: int, model: str) -> Iterator[Row]:
    count = 20 * scale
    write_project(model, folder)
    case = f"message: {MESSAGE}\nexpect: {{contains: w99, went_to: worker, called: ping}}\nreal: ping\n"
    write(folder / "AI/Agents/manager/Evals", {f"case-{number}.yaml": case for number in range(count)})
    floor = ["turns", folder, "manager", MESSAGE, count]
    yield f"record {count} tests", floor, ["test", folder, "--record"], ["record", folder]
    yield f"replay {count} tests", floor, ["test", folder], ["replay", folder]


def saving(folder: Path, scale: int, model: str) -> Iterator[Row]:
    write_project(model, folder)
    floor = ["turns", folder, "solo", f"steps={20 * scale}", 1]
    trace_id = way(*floor)[0]
    command = ["test", folder, "--save", trace_id, "--name", "saved"]
    yield f"save {20 * scale} tool steps", floor, command, ["save", folder, trace_id]


def deploying(folder: Path, scale: int, model: str) -> Iterator[Row]:
    project, archive, size = folder / "project", folder / "app.zip", f"{100 * scale:,} agents, {5 * scale} MB"
    big_project.write(project, 100 * scale)
    with (project / "data.bin").open("wb") as file:
        file.writelines(random.Random(number).randbytes(10**6) for number in range(5 * scale))
    floor = ["zip", project, folder / "floor.zip"]
    yield f"build {size}", floor, ["build", project, "-o", archive], ["build", project, folder / "window.zip"]
    floor, command = ["unzip", archive, folder / "floor"], ["serve", archive, "--port", 0]
    yield f"serve {size}", floor, command, []
    yield "serve it again", floor, command, []


def imports(folder: Path, scale: int, model: str) -> Iterator[Row]:
    """One agent in ten calls nine others, where the format can say so."""
    count, block = 100 * scale, "".join(f"      {line}\n" for line in PROMPT.splitlines())
    adk, cagent, claude = {}, "agents:\n", {}
    for number in range(count):
        name, called = f"desk_{number}", [f"desk_{number + step}" for step in range(1, 10) if number % 10 == 0]
        head = f"name: {name}\ndescription: Handles {name}\n"
        links = ", ".join(f"config_path: {other}.yaml" for other in called)
        adk[f"{name}.yaml"] = f"{head}model: gemini-2.5-flash\nsub_agents: [{links}]\ninstruction: |\n{block}"
        cagent += f"  {name}:\n    model: openai/gpt-4o\n    description: Handles {name}\n"
        cagent += f"    sub_agents: [{', '.join(called)}]\n    instruction: |\n{block}"
        claude[f".claude/agents/{name}.md"] = f"---\n{head}model: sonnet\ntools: Read, Grep\n---\n{PROMPT}"
    write_project(model, folder / "open")
    for title, files in {"ADK": adk, "cagent": {"team.yaml": cagent}, "Claude Code": claude}.items():
        source = write(folder / title, files)
        floor, command = ["copy", source, f"{source}-floor"], ["import", source, f"{source}-command"]
        yield f"import {count:,} {title}", floor, command, ["import", folder / "open", source, f"{source}-window"]


@cache
def floor_seconds(*words: object) -> float:
    return float(way(*words)[-2])


def show(title: str, floor: list[object], command: list[object], window: list[object]) -> None:
    least = floor_seconds(*floor)
    seconds, megabytes = map(float, way("command", *command)[-2:])
    line = f"{title:27} floor {least:5.2f} s | command {seconds:5.2f} s ({seconds / least:4.1f}x) {megabytes:4.0f} MB"
    if window:
        seconds, stall = map(float, way("window", *window)[-2:])
        line += f" | window {seconds:5.2f} s ({seconds / least:4.1f}x), stall {stall * 1000:3.0f} ms"
    print(line, flush=True)


def main(chosen: list[str]) -> None:
    groups: list[Callable[[Path, int, str], Iterator[Row]]] = [tests, saving, deploying, imports]
    with serving() as port, tempfile.TemporaryDirectory() as name:
        os.environ.update(OPENAI_API_KEY="mock", STUDIO_TOKEN="bench", STUDIO_HOME=name)
        for group in (group for group in groups if group.__name__ in chosen or not chosen):
            for scale in (1, 10):
                for row in group(
                    folder := Path(name, f"{group.__name__}-{scale}"), scale, f"http://127.0.0.1:{port}/v1"
                ):
                    show(*row)
                shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
