"""What is wrong with a field, and the offers to mend it."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from studio.project.problems import Problem
from studio.ui.editor.gutter import SEVERITY_TONES
from studio.ui.form.model import FormModel
from studio.ui.form.parts import FlowFrame, discard
from studio.ui.widgets import Button, Label, column, quoted_names

_MOST = 3


class FieldProblems(QWidget):
    def __init__(self, sheet: FormModel) -> None:
        super().__init__()
        self._sheet = sheet
        self._shown: object = None
        self._widgets: list[QWidget] = []
        self._parts = column(spacing=2)
        self.setLayout(self._parts)
        self.hide()

    def show_problems(self, problems: Sequence[Problem], validation_error: str = "") -> None:
        """A `mistake` is the editor's own, more exact account of what is wrong."""
        problems = [] if validation_error else problems[:_MOST]
        if (shown := (validation_error, [(problem.path, problem.message) for problem in problems])) == self._shown:
            return
        self._shown = shown
        for widget in self._widgets:
            discard(widget)
        self._widgets = [Label(validation_error, "small", tone="error", wrap=True)] if validation_error else []
        for problem in problems:
            tone = SEVERITY_TONES[problem.severity]
            self._widgets.append(Label(quoted_names(problem.message), "small", tone=tone, wrap=True))
            if offers := self._sheet.services.fixes.for_problem(problem)[:_MOST]:
                self._widgets.append(links := FlowFrame(framed=False))
                links.arrange([Button(offer.title, "link", on_click=offer.take) for offer in offers])
        for widget in self._widgets:
            self._parts.addWidget(widget)
        self.setVisible(bool(self._widgets))
