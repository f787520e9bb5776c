"""One piece of work for `benchmarks.shipping`: a floor, a command, or the same in the window.

Each imports only what it needs, since its start counts.
"""

import sys
import time
from pathlib import Path

from benchmarks.system import peak_megabytes


def turns(folder: str, agent: str, message: str, count: str) -> None:
    """The same turns through the Python API."""
    import asyncio

    import studio

    async def run() -> None:
        chosen = studio.open_project(folder).agent(agent)
        for _ in range(int(count)):
            result = await chosen.run(message)
            assert "w99" in result.answer, "wrong answer"
        print(result.trace_id)

    asyncio.run(run())


def parse(folder: str) -> None:
    """The YAML and the front matter, with libyaml."""
    import yaml

    for path in Path(folder).rglob("*.yaml"):
        yaml.load(path.read_bytes(), yaml.CSafeLoader)
    for path in Path(folder).rglob("*.md"):
        yaml.load(path.read_bytes().split(b"---")[1], yaml.CSafeLoader)


def pack(folder: str, archive: str) -> None:
    import zipfile

    parse(folder)
    with zipfile.ZipFile(archive, "w") as file:
        for path in Path(folder).rglob("*"):
            file.write(path, path.relative_to(folder))


def unpack(archive: str, folder: str) -> None:
    import zipfile

    import aiohttp.web  # noqa: F401 (no server starts without it)

    with zipfile.ZipFile(archive) as file:
        file.extractall(folder)
    parse(folder)


def copy(source: str, folder: str) -> None:
    import shutil

    parse(source)
    shutil.copytree(source, folder)


def command(*words: str) -> None:
    from studio.cli import main

    assert main(words) == 0, "the command failed"


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    if name == "window":
        from benchmarks.shipping_window import measure

        print(*measure(*arguments))
    else:
        {"turns": turns, "zip": pack, "unzip": unpack, "copy": copy, "command": command}[name](*arguments)
        print(time.process_time(), peak_megabytes())
