"""The dialogs that choose what an experiment runs, and how."""

import math

from PySide6.QtWidgets import QCheckBox, QLineEdit, QSpinBox, QWidget

from studio.project.eval_cases import Case
from studio.traces.experiments.records import Plan
from studio.ui.widgets import Dialog, Frame, Label, column
from studio.ui.widgets.rows import Row, RowList
from studio.util.wording import counted

_MOST_REPEATS = 100
_MOST_CHATS = 10_000
USUAL_CHATS = 20


def _number_field(value: int, most: int) -> QSpinBox:
    field = QSpinBox(minimum=1, maximum=most, value=value)
    field.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
    return field


class TestsDialog(Dialog):
    """Asks which tests to run. A click or Space ticks one."""

    def __init__(self, parent: QWidget, cases: list[Case], plan: Plan) -> None:
        super().__init__(parent, "Choose the tests", "Choose")
        self._cases = cases
        self._ticked = {case.name for case in cases if case.name in plan.tests or not plan.tests}
        self.list = RowList("Tests to run")
        self.list.setMinimumHeight(240)
        self.body.addWidget(Frame("card", column(self.list, margins=(1, 3, 1, 3))))
        self.list.picked.connect(self._toggle)
        self.list.entered_row.connect(self.accept_button.click)
        self._show()
        self.list.select_row(0)
        self.list.setFocus()

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(case.name for case in self._cases if case.name in self._ticked)

    def _toggle(self, picked: Row) -> None:
        self._ticked ^= {picked.key}
        self._show()

    def _show(self) -> None:
        rows = []
        for case in self._cases:
            icon, color = ("check", "fine") if case.name in self._ticked else ("circle", "muted")
            size = counted(len(case.rows), "row") if case.has_data_set else ""
            rows.append(Row(case.name, case.name, icon, color, detail=size if case.skip_reason is None else "skipped"))
        self.list.set_rows(rows)
        self.accept_button.setEnabled(bool(self._ticked))


class ChatsDialog(Dialog):
    """Asks how many past chats to run."""

    def __init__(self, parent: QWidget, plan: Plan) -> None:
        super().__init__(parent, "Try it on past chats", "Choose")
        self.count = _number_field(plan.chats or USUAL_CHATS, _MOST_CHATS)
        self.add_field("Chats", self.count, "The latest are taken.")
        self.count.selectAll()
        self.count.setFocus()


class OptionsDialog(Dialog):
    """Asks for the repeats, the limit of cost, and whether replies are reused."""

    def __init__(self, parent: QWidget, plan: Plan, max_cost: float | None) -> None:
        super().__init__(parent, "How to run it")
        self.max_cost = max_cost
        self.repeat = _number_field(plan.repeat, max(_MOST_REPEATS, plan.repeat))
        self.limit = QLineEdit("" if max_cost is None else f"{max_cost:g}", placeholderText="None")
        self.fresh = QCheckBox("Reuse no replies")
        self.fresh.setChecked(plan.fresh)
        self._error = Label("Write an amount above 0, such as 2.50.", tone="error")
        self.add_field("Repeat", self.repeat, "Runs of each row on each variant.")
        self.add_field("Limit", self.limit, "It stops once it has spent this many US dollars.")
        self.body.addWidget(self._error)
        self.body.addSpacing(8)
        self.body.addWidget(self.fresh)
        about_reuse = "Otherwise a request that was already made for the same row gets its earlier reply, at no cost."
        self.body.addWidget(Label(about_reuse, "muted", wrap=True))
        self._error.hide()
        self.limit.textChanged.connect(self._read_limit)
        self.repeat.selectAll()
        self.repeat.setFocus()

    def _read_limit(self, text: str) -> None:
        text = text.strip().removeprefix("$")
        try:
            self.max_cost = float(text) if text else None
            is_valid = self.max_cost is None or 0 < self.max_cost < math.inf
        except ValueError:
            is_valid = False
        self._error.setVisible(not is_valid)
        self.accept_button.setEnabled(is_valid)
