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

from studio.analysis.edits.changes import Change, TextEdit
from studio.analysis.edits.variants import variant_of
from studio.traces.experiments.records import Plan
from studio.ui.chat.questions import OptionButton
from studio.ui.explorer.preview import PreviewDialog
from studio.ui.shell.window import MainWindow
from studio.ui.theme import Mode, theme
from studio.util import user_state
from studio.util.resources import RESOURCES
from studio.util.wording import counted

AGENTS = "customer_bank/AI/Agents/banking"
DATA_SET = f"{AGENTS}/Evals/questions.csv"
MODES: tuple[Mode, ...] = ("light", "dark")
SETTLING_SECONDS = 0.5
# In words that the example's script does not route.
HARDER_QUESTIONS = """\
visa,How much is left on my Visa?,1001,credit-card,
car,What would it take to clear the car?,1001,loan,
salary,Did my salary come in?,1001,dda,
abroad,Why was my Visa declined abroad?,1002,credit-card,
mortgage,When is my next mortgage payment due?,1001,loan,
rent,Has the rent gone out yet?,1002,dda,
complaint,Did anyone read my complaint?,1001,support,
"""
# The example's model is a script, which reads no prompt. So its variants change what the script's rules match.
VARIANTS = {
    "wider": {
        "when: card|limit|charge|dispute\n": "when: card|limit|charge|dispute|visa\n",
        "banking\n    when: loan\n": "banking\n    when: loan|mortgage|the car\n",
        "when: account|balance|savings|checking\n": "when: account|balance|savings|checking|salary|rent\n",
        "when: ticket|support\n": "when: ticket|support|complaint\n",
    },
    "simpler": {"when: card|limit|charge|dispute\n": "when: card|visa|pay\n"},
}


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


async def stage_experiment(window: MainWindow) -> None:
    """Two variants on the example's data set, with a row selected that one of them breaks."""
    workspace = window.workspace
    header, rows = (workspace.root / DATA_SET).read_text("utf-8").split("\n", 1)
    (workspace.root / DATA_SET).write_text(f"{header}\n{HARDER_QUESTIONS}{rows}", "utf-8")
    await workspace.rescan()
    script = workspace.project.sources["demo-script.yaml"]
    variants = []
    for name, rules in VARIANTS.items():
        starts = {old: script.text.index(old) for old in rules}
        edits = tuple(TextEdit(script.path, start, start + len(old), rules[old]) for old, start in starts.items())
        variants.append(variant_of(name, workspace.project, Change(f"{counted(len(rules), 'rule')} edited", edits)))
    window.navigator.open_location(DATA_SET)
    window.experiments.begin(Plan(tuple(variants), ("banking/questions",)))
    session = window.experiments.session
    await session.run()
    await until(lambda: session.results and session.results.experiment.is_complete)
    table = window.experiments.view.results.rows
    assert table
    table.setCurrentIndex(table.model().index(11, 4))


async def shoot(root: Path, folder: Path) -> None:
    window = MainWindow(root)
    window.resize(1440, 900)
    window.show()
    try:
        await until(lambda: window.ready)
        for name, sizes in {"explorer": [250, 1190], "side": [760, 430], "bottom": [350, 480]}.items():
            window.docks.splitters[name].setSizes(sizes)
        await stage_experiment(window)  # before the chats, which change the example's data
        await save(window, folder, "experiment", ("light",))
        window.editors.close_work(window.experiments.view)
        await window.editors.close_files([DATA_SET])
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
