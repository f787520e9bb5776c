"""The dialog that shows rows from the history before they go into a data set."""

from PySide6.QtWidgets import QWidget

from studio.analysis.edits.changes import Change
from studio.analysis.edits.chat_rows import Example, add_examples, case_from_examples
from studio.analysis.workspace.workspace import Workspace
from studio.project.eval_cases import cases_of
from studio.ui.run_history.cells import Cell, CellTable, Column
from studio.ui.widgets import Dialog, Label, picker
from studio.util.wording import counted, one_line

_COLUMNS = (Column("MESSAGE"), Column("INPUTS", "customerId: 100100"), Column("WENT TO", "credit-card-team"))
_ADVICE = (
    "These rows will go into git, with secrets masked. They hold what the agents did, so correct the cells where "
    "that was wrong."
)


class NewRowsDialog(Dialog):
    """Lists the rows, and asks which test's data set gets them. That can be a new one."""

    def __init__(
        self, parent: QWidget, workspace: Workspace, examples: list[Example], shown_path: str, agent_id: str
    ) -> None:
        """`shown_path` is the data set to suggest. With `agent_id`, only that agent's tests are offered."""
        super().__init__(parent, f"Add {counted(len(examples), 'row')} to a data set", "Add")
        self._workspace = workspace
        self._examples = examples
        project = workspace.project
        self._agent_id = agent_id or examples[0].agent_id
        agent = project.team.agents.get(self._agent_id)
        names = {self._agent_id, agent.address if agent else ""}
        usable = [case for case in cases_of(project) if case.data_source and (not agent_id or case.agent in names)]
        self._paths = {f"{case.name} · {case.source.values['dataset']}": case.path for case in usable}
        new = [f"A new test of {agent.address}"] if agent else []
        shown = (title for title, case in zip(self._paths, usable, strict=True) if case.data_path == shown_path)
        self.target = picker([*self._paths, *new], next(shown, ""))
        self.accept_button.setEnabled(self.target.count() > 0)
        self.table = CellTable("New rows", _COLUMNS, self._cells)
        self.table.setMinimumSize(680, 220)
        self.table.show_rows(len(examples))
        self.body.addWidget(self.table)
        self.body.addWidget(Label(_ADVICE, "muted", wrap=True))
        self.add_field("Add to", self.target)

    def change(self) -> Change:
        project = self._workspace.fresh()
        path = self._paths.get(self.target.currentText())
        case = next((case for case in cases_of(project) if case.path == path), None)
        if case:
            return add_examples(case, self._examples)
        return case_from_examples(project, self._agent_id, self._examples)

    def _cells(self, number: int) -> list[Cell]:
        example = self._examples[number]
        inputs = ", ".join(f"{name}: {value}" for name, value in example.inputs.items())
        return [Cell(one_line(example.message, 300), "text"), Cell(one_line(inputs, 300)), Cell(example.went_to)]
