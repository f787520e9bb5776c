"""Run a command without blocking the window."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from studio.errors import StudioError

_LINES_REPORTED = 12


async def run_command(command: Sequence[str], folder: Path, on_line: Callable[[str], object]) -> None:
    """Cancelling ends the process. A failure is a StudioError with the last lines of its output."""
    pipes = asyncio.subprocess
    process = await asyncio.create_subprocess_exec(
        *command, cwd=folder, stdin=pipes.DEVNULL, stdout=pipes.PIPE, stderr=pipes.STDOUT, limit=2**24
    )
    assert process.stdout is not None
    last: deque[str] = deque(maxlen=_LINES_REPORTED)
    try:
        async for raw in process.stdout:
            if line := raw.decode(errors="replace").strip()[:300]:
                last.append(line)
                on_line(line)
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise StudioError("\n".join(last) or f"{Path(command[0]).name} ended with status {process.returncode}.")
