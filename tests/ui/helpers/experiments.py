"""A team whose routing depends on one description, and ways to drive the experiments tab."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.provider import call
from tests.support.ui import click, click_row, dialog, shown_dialog, wait_until

HOME = "AI/Agents/lead"
CARDS = f"{HOME}/Subagents/cards.yaml"
CASE = f"{HOME}/Evals/routing.yaml"
DATA = f"{HOME}/Evals/routing.csv"
DISPUTES = "".join(f"d{number},Dispute {number},cards\n" for number in range(7))
ROWS = f"id,question,team\nc,My card,cards\nl,My loan,loans\n{DISPUTES}"
TEAM = f"""
=== {HOME}/agent.yaml
description: Leads
system_prompt: lead
delegate: true
=== {CARDS}
# Ours.
description: Cards
system_prompt: cards
=== {HOME}/Subagents/loans.yaml
description: Loans
system_prompt: loans
=== {CASE}
dataset: routing.csv
message: "{{question}}"
expect:
  went_to: "{{team}}"
=== {DATA}
{ROWS}"""


def respond(request):
    """The lead sends a dispute to cards only if a description mentions disputes."""
    agent = request.system.split()[0]
    if agent != "lead":
        return f"Here is {agent}."
    knows_disputes = "and disputes" in str(request.body)
    is_for_cards = "card" in request.goal or (knows_disputes and "Dispute" in request.goal)
    return call("delegate", agent="cards" if is_for_cards else "loans", goal=request.goal)


def click_cell(table, row, column, *, twice=False):
    index = table.model().index(row, column)
    table.scrollTo(index)
    centre = table.visualRect(index).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=centre)
    if twice:
        QTest.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=centre)


def texts(table, row):
    return [cell.text for cell in table.cells_of(row)]


def close_dialog(button):
    shown = dialog()
    click(shown, button)
    wait_until(lambda: shown_dialog() is not shown)


def add_sharper(window):
    """Add a variant in which cards also covers disputes."""
    session = window.experiments.session
    click(window.experiments.view, "Variant")
    shown = dialog()
    QTest.keyClicks(shown.name, "sharper")
    click_row(shown.edits.agents, "cards")
    QTest.keyClick(shown.edits.description, Qt.Key.Key_End)
    QTest.keyClicks(shown.edits.description, " and disputes")
    close_dialog("Add")
    wait_until(lambda: session.plan.variants)


def run_to_the_end(window, button="Run"):
    session = window.experiments.session
    before = session.results
    click(window.experiments.view, button)
    wait_until(lambda: (session.results is not before or session.failure) and is_at_rest(session))


def is_at_rest(session):
    return not session.busy and (session._reader is None or session._reader.done())
