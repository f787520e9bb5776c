"""What is wrong with a field, and links to the quick fixes."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from studio.project.problems import Problem
from studio.ui.editor.gutter import SEVERITY_TONES
from studio.ui.form.model import FormModel
from studio.ui.form.parts import FlowFrame, discard
from studio.ui.widgets import Button, Label, column, quoted_names

_MOST_SHOWN = 3


class FieldProblems(QWidget):
    """The first few Problems of a field, shown below it."""

    def __init__(self, form_model: FormModel) -> None:
        super().__init__()
        self._form_model = form_model
        self._shown: object = None
        self._widgets: list[QWidget] = []
        self._parts = column(spacing=2)
        self.setLayout(self._parts)
        self.hide()

    def show_problems(self, problems: Sequence[Problem], validation_error: str = "") -> None:
        """Show the Problems, or in their place the editor's own, more exact `validation_error`."""
        problems = [] if validation_error else problems[:_MOST_SHOWN]
        shown = (validation_error, [(problem.path, problem.message) for problem in problems])
        if shown == self._shown:
            return
        self._shown = shown
        for widget in self._widgets:
            discard(widget)
        self._widgets = [Label(validation_error, "small", tone="error", wrap=True)] if validation_error else []
        for problem in problems:
            tone = SEVERITY_TONES[problem.severity]
            self._widgets.append(Label(quoted_names(problem.message), "small", tone=tone, wrap=True))
            fixes = self._form_model.services.fixes.for_problem(problem)[:_MOST_SHOWN]
            if fixes:
                links = FlowFrame(framed=False)
                self._widgets.append(links)
                links.arrange([Button(fix.title, "link", on_click=fix.apply) for fix in fixes])
        for widget in self._widgets:
            self._parts.addWidget(widget)
        self.setVisible(bool(self._widgets))
