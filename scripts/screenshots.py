"""Drive the real window on the banking example, and write the screenshots of the README and the manual.

python scripts/screenshots.py [FOLDER]      # docs/images by default; without a display, put xvfb-run before it
"""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QApplication, QLineEdit, QWidget
from qasync import QEventLoop

from studio.ui.chat.questions import OptionButton
from studio.ui.explorer.preview import PreviewDialog
from studio.ui.shell.window import MainWindow
from studio.ui.theme import Mode, theme
from studio.util import user_state
from studio.util.resources import RESOURCES

AGENTS = "customer_bank/AI/Agents/banking"
MODES: tuple[Mode, ...] = ("light", "dark")
SETTLING_SECONDS = 0.5


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def save(window: QWidget, folder: Path, scene: str, modes: tuple[Mode, ...] = MODES) -> None:
    for mode in modes:
        theme.install(mode)
        await asyncio.sleep(SETTLING_SECONDS)
        window.grab().save(str(folder / f"{scene}-{mode}.png"))


async def stage_authoring(window: MainWindow) -> None:
    """The team as a tree, with a missing sub-agent and a misspelt tool."""
    await window.editors.close_files(window.editors.paths)
    for file, old, new in (
        ("agent.yaml", "sub_agents:\n", "sub_agents:\n  - loyalty\n"),
        ("Subagents/credit-card.yaml", "- query\n", "- query\n  - current_datetme\n"),
    ):
        path = window.workspace.root / AGENTS / file
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    await window.workspace.rescan()
    window.docks.side.hide()
    window.docks.show("problems")
    window.docks.splitters["bottom"].setSizes([715, 115])
    for file in ("agent.yaml", "Subagents/credit-card.yaml"):
        window.navigator.open_location(f"{AGENTS}/{file}")


async def stage_renaming(window: MainWindow) -> PreviewDialog:
    window.workspace.select_agent("customer_bank/banking/credit-card/disputes")
    window.actions.trigger("agent.rename")
    dialog = window.findChild(PreviewDialog)
    assert dialog
    dialog.findChildren(QLineEdit)[0].setText("chargebacks")
    await until(lambda: dialog.changes.rows)
    return dialog


async def shoot(root: Path, folder: Path) -> None:
    window = MainWindow(root)
    window.resize(1440, 900)
    window.show()
    try:
        await until(lambda: window.ready)
        for name, sizes in {"explorer": [250, 1190], "side": [760, 430], "bottom": [350, 480]}.items():
            window.docks.splitters[name].setSizes(sizes)
        window.navigator.open_location(f"{AGENTS}/Subagents/credit-card.yaml", 1)
        for starter in (1, 0):  # a first turn's timeline would show imports, not the agents
            window.chat.new_chat()
            window.chat.findChildren(OptionButton)[starter].click()
            await until(lambda: window.chat.status == "done")
        spans = window.trace.table.rows.spans
        window.show_span(next(span.id for span in spans if span.name == "updateCreditCardLimit"))
        await save(window, folder, "debug")
        await save(dialog := await stage_renaming(window), folder, "rename", ("light",))
        dialog.reject()
        await stage_authoring(window)
        await save(window, folder, "author")
        misspelt = next(problem for problem in window.workspace.problems if problem.code == "missing-flow")
        window.navigator.open_location(misspelt.path, misspelt.line, misspelt.column)
        await save(window, folder, "fixes", ("dark",))
    finally:
        await window.shut_down()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STUDIO_HOME"] = str(Path(scratch, "home"))
        root = Path(shutil.copytree(RESOURCES / "examples" / "banking", Path(scratch, "banking-demo")))
        user_state.trust_project(root)
        application = QApplication(["studio"])
        application.setQuitOnLastWindowClosed(False)
        theme.install(MODES[0])
        with QEventLoop(application) as loop:
            asyncio.set_event_loop(loop)
            loop.run_until_complete(shoot(root, folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images")
