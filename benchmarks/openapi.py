"""What a large OpenAPI file adds to opening, typing and a turn: python -m benchmarks.openapi FILE OPERATION"""

import asyncio
import gc
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from studio.analysis.diagnostics import check
from studio.analysis.ide.completion import complete
from studio.project.loading.loader import ProjectLoader
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest

AGENT = "AI/Agents/main/agent.yaml"
ROUNDS = 20


def cpu_ms(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def write_project(root: Path, file: Path | None, tool: str) -> None:
    config = "llm_interfaces: {default: {script: script.yaml}}\n"
    (root / AGENT).parent.mkdir(parents=True)
    if file:
        shutil.copy(file, root / "api")
        config += "api_interfaces: {api: {openapi: api, base_url: 'http://127.0.0.1:1'}}\n"
    (root / "studio.yaml").write_text(config)
    (root / "script.yaml").write_text("rules: [reply: Hello]")
    (root / AGENT).write_text(f"tools: [{tool}]\ndescription: A")


async def turn_ms(root: Path) -> float:
    runtime = Runtime(root, origin="benchmark")
    times = []
    for _ in range(ROUNDS):
        began = time.process_time()
        done = await runtime.turn(TurnRequest("main", "Hi"), lambda event: None)
        assert done.status == "done", done.error
        times.append((time.process_time() - began) * 1000)
    await runtime.aclose()
    return median(times)


def measure(label: str, root: Path) -> None:
    gc.collect()  # a file is not read again while its description is in memory
    first = cpu_ms(lambda: check(ProjectLoader(root).load()))
    gc.collect()
    loader = ProjectLoader(root)
    again = cpu_ms(lambda: check(loader.load()))
    text = (root / AGENT).read_text()

    def type_letters(count: int) -> None:
        check(loader.load({AGENT: text + "a" * count}, rescan=False))

    def suggest(count: int) -> None:
        typed = "tools: [API__" + "a" * count
        complete(loader.load({AGENT: typed}, rescan=False), AGENT, typed, len(typed))

    typing = median(cpu_ms(partial(type_letters, count)) for count in range(ROUNDS))
    completion = median(cpu_ms(partial(suggest, count)) for count in range(ROUNDS))
    print(
        f"{label:<16} first open {first:6.1f} ms | next open {again:6.1f} ms | keystroke {typing:5.1f} ms"
        f" | completion {completion:5.1f} ms | turn {asyncio.run(turn_ms(root)):6.1f} ms"
    )


def main(file: str, operation: str) -> None:
    cases = {
        "no API": (None, ""),
        "one operation": (Path(file), f"API__api__{operation}"),
        "all operations": (Path(file), "API__api__*"),
    }
    for label, (path, tool) in cases.items():
        with tempfile.TemporaryDirectory() as name:
            os.environ["STUDIO_HOME"] = f"{name}/home"
            write_project(Path(name, "project"), path, tool)
            measure(label, Path(name, "project"))


if __name__ == "__main__":
    main(*sys.argv[1:])
