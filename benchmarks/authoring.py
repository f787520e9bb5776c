"""What authoring costs, at a usual size and at ten times that: python -m benchmarks.authoring [AGENTS]

Each team of ten has two tests. The last column is one parent file that lists all the other agents.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import thread_time

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from benchmarks import big_project
from benchmarks.validate import STUDIO, seconds
from studio.analysis.edits.changes import Change
from studio.analysis.edits.refactor.rename import rename_agent
from studio.analysis.edits.structure import set_muted
from studio.analysis.edits.values import set_value
from studio.analysis.ide.text_search import search
from studio.ui.app import show_windows
from studio.ui.form.sub_agents import restructure
from studio.ui.shell.window import MainWindow
from studio.ui.theme import theme
from studio.util.positions import line_and_column

ROUNDS = 3
WAIT = 0.25  # seconds; longer than the pause after which the window follows an edit
Figures = dict[str, float]  # seconds, by title


async def longest_stall(work: Callable[[], object], wait: float = WAIT) -> float:
    """In CPU time of the window's thread, with all that follows from the work, such as painting."""
    ticks, timer = [thread_time()], QTimer(interval=1)
    timer.timeout.connect(lambda: ticks.append(thread_time()))
    timer.start()
    work()
    await asyncio.sleep(wait)
    timer.stop()
    return max(map(float.__sub__, [*ticks[1:], thread_time()], ticks))


def cpu(work: Callable[[], object]) -> float:
    began = thread_time()
    work()
    return thread_time() - began


async def in_the_window(root: Path) -> Figures:
    shown = asyncio.ensure_future(show_windows(root))
    await asyncio.sleep(0)
    (window,) = (one for one in QApplication.topLevelWidgets() if isinstance(one, MainWindow) and one.isVisible())
    figures = {"filling in": 0.0}
    while not window.ready:
        figures["filling in"] = max(figures["filling in"], await longest_stall(lambda: None))
    workspace, trigger = window.workspace, window.actions.trigger
    agents = list(workspace.project.team.agents.values())
    agent = agents[len(agents) // 2 + 3]
    parent = workspace.project.team.agents[agent.parent_id or ""]

    async def time(title: str, work: Callable[[], object], rounds: int = 1, wait: float = WAIT) -> None:
        """The worst round counts."""
        figures[title] = max([await longest_stall(work, wait) for _ in range(rounds)])

    def put_cursor_after(path: str, text: str) -> None:
        whole = workspace.text(path)
        window.navigator.open_location(path, *line_and_column(whole, whole.index(text) + len(text)))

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
        restructure(window.workspace, window.actions, set_muted, parent.id, agent.id, True)

    await time("selecting an agent", partial(window.navigator.open_location, agent.path))
    await time("a key in the form", partial(describe, False))
    await time("opening its source", partial(put_cursor_after, agent.path, "Check rule"))
    await time("a key and its Problems", key_and_problems, ROUNDS)
    await time("saving", workspace.save_all)
    await time("a saved change", partial(describe, True))
    await time("muting right after a save", save_and_mute)
    await time("undo", partial(trigger, "edit.undo"))
    await longest_stall(partial(put_cursor_after, parent.path, "Check rule"), 1)
    await time("a key and its Problems, in the parent", key_and_problems, ROUNDS)
    await longest_stall(partial(put_cursor_after, parent.path, "name: desk-"))
    await time("completion", partial(trigger, "edit.complete"))
    window.assistant.suggestions.hide()
    await time("a key that misspells a sub-agent", key_and_problems)
    await longest_stall(partial(trigger, "edit.undo"))
    workspace.save_all()
    await longest_stall(partial(put_cursor_after, agent.path, "lookUp"))
    await time("finding references", partial(trigger, "go.references"))
    await time("go to definition", partial(trigger, "go.definition"))
    await longest_stall(partial(put_cursor_after, window.editors.shown_path, "Look up"))
    await time("a key and its Problems, in a flow", key_and_problems)
    await longest_stall(partial(trigger, "edit.undo"))
    await time("the palette", partial(window.command_palette.begin, "desk"))
    await time("a key in the palette", partial(window.command_palette.query.insert, "-"))
    window.command_palette.hide()
    await time("search", partial(window.search.query.setText, "rule"))
    figures["search in vain, in a thread"] = cpu(partial(search, workspace.project, "nowhere"))
    window.docks.show("problems")
    window.editors.source().setFocus()  # Undo in the search field would take back only its text
    work = partial(rename_agent, workspace.fresh(), agent.id, "x")
    figures["working out a rename, in a thread"] = cpu(work)
    await time("a rename", partial(workspace.apply, work().change()))
    await time("undoing it", partial(trigger, "edit.undo"))
    assert agent.id in workspace.project.nodes
    await time("opening 10,000 lines", partial(window.navigator.open_location, "long.py", 1), wait=2)
    await time("a key in them", key)
    await time("saving them", workspace.save_all)
    await window.leave()
    await shown
    return figures


def on_the_command_line(root: Path) -> Figures:
    rounds = [
        {
            "studio add": seconds([*STUDIO, "add", root, "team-0", f"new-{number}"]),
            "studio set": seconds([*STUDIO, "set", root, "team-0", "settings.max_retries", str(number)]),
            "studio rename": seconds([*STUDIO, "rename", root, f"team-0/desk-{number}", f"renamed-{number}"]),
            "studio schema": seconds([*STUDIO, "schema"]),
        }
        for number in range(ROUNDS)
    ]
    return {title: median(figures[title] for figures in rounds) for title in rounds[0]}


def show(heading: str, columns: dict[str, Figures]) -> None:
    print(f"{heading:40}", *(f"{name:>12}" for name in columns))
    for title in next(iter(columns.values())):
        print(f"  {title:38}", *(f"{figures[title] * 1000:12.0f}" for figures in columns.values()), flush=True)


def main(agents: int) -> None:
    application = QApplication(["studio"])
    application.setQuitOnLastWindowClosed(False)
    theme.install("light")
    sizes = {
        f"{agents // 10:,} agents": (agents // 10, big_project.with_tests),
        f"{agents:,} agents": (agents, big_project.with_tests),
        "one family": (agents, big_project.one_family),
    }
    with tempfile.TemporaryDirectory() as folder, QEventLoop(application) as loop:
        asyncio.set_event_loop(loop)
        os.environ["STUDIO_HOME"] = str(Path(folder, "home"))
        roots = {name: Path(folder, str(number)) for number, name in enumerate(sizes)}
        for name, root in roots.items():
            big_project.write(root, *sizes[name])
            (root / "long.py").write_text("def following(number):\n    return number + 1  # one more\n" * 5000)
        stalls = {name: loop.run_until_complete(in_the_window(root)) for name, root in roots.items()}
        show("The window's longest stall, ms of CPU", stalls)
        show("Commands, ms by the clock", {name: on_the_command_line(root) for name, root in roots.items()})


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
