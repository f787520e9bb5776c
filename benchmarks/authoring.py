"""How long each edit holds the window, at 1,000 agents. Run it from the checkout: python -m benchmarks.authoring"""

import asyncio
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import thread_time

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from benchmarks.big_project import write
from studio.edits.changes import Change
from studio.edits.renaming import rename_agent
from studio.edits.structure import set_muted
from studio.edits.values import set_value
from studio.ui.app import show_windows
from studio.ui.form.sub_agents import restructure
from studio.ui.theme import theme
from studio.ui.window import MainWindow


async def longest_stall(title: str, work: Callable[[], object], seconds: float = 0.8) -> None:
    """In CPU time of the window's thread, with all that follows from the work, such as painting."""
    ticks, timer = [thread_time()], QTimer(interval=1)
    timer.timeout.connect(lambda: ticks.append(thread_time()))
    timer.start()
    work()
    await asyncio.sleep(seconds)
    timer.stop()
    print(f"{title:32}{max(map(float.__sub__, ticks[1:], ticks)) * 1000:5.0f} ms", flush=True)


async def measure(root: Path) -> None:
    shown = asyncio.ensure_future(show_windows(root))
    await asyncio.sleep(0)
    (window,) = (widget for widget in QApplication.topLevelWidgets() if isinstance(widget, MainWindow))
    await longest_stall("filling in", lambda: None, 8)
    workspace, trigger = window.workspace, window.actions.trigger
    agent = list(workspace.project.team.agents.values())[503]

    def key() -> None:
        window.editors.source().editor.insertPlainText("x")

    def key_and_problems() -> None:
        key()
        workspace.fresh()

    def describe(save: bool) -> None:
        edits = set_value(workspace.text(agent.path), ["description"], f"Saved: {save}", agent.path)
        workspace.apply(Change("Describe", tuple(edits)), save)

    def save_and_mute() -> None:
        describe(False)
        workspace.save_all()
        restructure(window, set_muted, agent.parent_id, agent.id, True)

    await longest_stall("selecting an agent", partial(window.open_location, agent.path))
    await longest_stall("a key in the form", partial(describe, False))
    window.open_location(agent.path, 3, 15)
    await longest_stall("a key in the source", key)
    for attempt in range(1, 4):
        await longest_stall(f"a key and its Problems, {attempt} of 3", key_and_problems)
    await longest_stall("saving", workspace.save_all)
    await longest_stall("a saved change", partial(describe, True))
    await longest_stall("muting right after a save", save_and_mute)
    await longest_stall("undo", partial(trigger, "edit.undo"))
    await longest_stall("completion", partial(trigger, "edit.complete"))
    await longest_stall("finding references", partial(trigger, "go.references"))
    await longest_stall("search", partial(window.search.query.setText, "rule"))
    window.show_panel("problems")
    await longest_stall("a rename", partial(workspace.apply, rename_agent(workspace.fresh(), agent.id, "x").change()))
    await longest_stall("opening 10,000 lines", partial(window.open_location, "long.py", 1), 4)
    await longest_stall("a key in them", key)
    await longest_stall("saving them", workspace.save_all)
    await window.leave()
    await shown


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STUDIO_HOME"] = str(Path(folder, "home"))
        write(root := Path(folder, "big"), 1000)
        (root / "long.py").write_text("def following(number):\n    return number + 1  # one more\n" * 5000)
        application = QApplication(["studio"])
        application.setQuitOnLastWindowClosed(False)
        theme.install("light")
        with QEventLoop(application) as loop:
            asyncio.set_event_loop(loop)
            loop.run_until_complete(measure(root))


if __name__ == "__main__":
    main()
