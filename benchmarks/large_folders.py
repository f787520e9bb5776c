"""The CPU of one turn in a project whose folder holds much else: python -m benchmarks.large_folders

It uses only the public API, so it also runs on other versions of Studio.
"""

import asyncio
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import studio

ROUNDS = 15
TURNS = 10  # in a round
FILES = {
    "studio.yaml": "llm_interfaces:\n  default: {script: script.yaml}\n",
    "script.yaml": "rules:\n  - {after: report, reply: Done.}\n  - {calls: [report]}\n",
    "AI/Agents/desk/agent.yaml": "description: Writes reports.\ntools: [report]\nsearch_reference: true\n",
    "AI/Agents/desk/References/faq.md": "Ask.\n",
    "Flows/reports.py": (
        "import pathlib, uuid\n\n"
        "def report() -> str:\n"
        '    """Write a report."""\n'
        '    (pathlib.Path(__file__).parents[1] / "out" / uuid.uuid4().hex).touch()\n'
        '    return "written"\n'
    ),
    "out/first": "",
    ".gitignore": "cache/\nout/\n",
}


def write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


CASES: dict[str, Callable[[], dict[str, str]]] = {
    "bare": dict,
    "5,000 ignored folders": lambda: {f"cache/{n // 100}/{n}/data": "" for n in range(5_000)},
    "50,000 files in out/": lambda: {f"out/{n}.txt": "" for n in range(50_000)},
    "2,000 references": lambda: {f"AI/Agents/desk/References/{n}.md": f"Rule {n}.\n" for n in range(2_000)},
    "2,000 files in Flows/lib/": lambda: {f"Flows/lib/part_{n}.py": "" for n in range(2_000)},
}


async def milliseconds_per_turn(agent: studio.Runnable) -> float:
    began = time.process_time()
    for _ in range(TURNS):
        result = await agent.run("Write it.")
        assert result.answer == "Done.", result
    return (time.process_time() - began) * 1000 / TURNS


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        projects = {}
        for number, (name, files) in enumerate(CASES.items()):
            root = Path(folder, str(number))
            write(root, FILES | files())
            projects[name] = studio.open_project(root)
        figures: dict[str, list[float]] = {name: [] for name in projects}
        for _ in range(ROUNDS):  # in turns, so that a busy machine slows all alike
            for name, project in projects.items():
                figures[name].append(await milliseconds_per_turn(project.agent("desk")))
        for name, project in projects.items():
            project.close()
            cost = median(figures[name])
            print(f"{name:27} {cost:6.1f} ms ({cost / median(figures['bare']):.2f}x)")


if __name__ == "__main__":
    asyncio.run(main())
