"""What came of trying a tool."""

from typing import Any

from PySide6.QtWidgets import QWidget

from studio.protocol.tool_trials import TrialResult
from studio.ui.widgets import Label, column
from studio.ui.widgets.values import ValueBox


def headline(trial: TrialResult) -> tuple[str, str]:
    """Give one line on how the trial went, and its tone."""
    if trial.needs_approval:
        reasons = [guard.reason for guard in trial.guards if guard.decision == "asked"]
        return " ".join([f"{trial.tool} needs approval, so it has not run.", *reasons]), "warning"
    took = "" if trial.seconds is None else f" in {trial.seconds * 1000:,.0f} ms"
    if trial.status == "done":
        return f"Done{took}.", "fine"
    return f"{trial.status.replace('_', ' ').capitalize()}{took}.", "error"


class TrialView(QWidget):
    """The result or the error, what the model would be told, the guards' verdicts, the output and the traceback."""

    def __init__(self, trial: TrialResult) -> None:
        super().__init__()
        self._parts = column(spacing=4)
        self.setLayout(self._parts)
        if trial.failure and not trial.needs_approval:
            self._add("Error", trial.failure.full_text, "error")
        if trial.status == "done" or trial.result is not None:
            self._add("Result", trial.result)
        if trial.model_text is not None and not trial.needs_approval:
            self._add("What the model would be told", trial.model_text)
        if trial.guards:
            verdicts = (f"{guard.flow} {guard.decision}. {guard.reason}".strip() for guard in trial.guards)
            self._add("Guards", "\n".join(verdicts))
        if trial.printed:
            self._add("Output", trial.printed)
        if trial.traceback:
            self._add("Traceback", trial.traceback)
        self._parts.addStretch(1)

    def _add(self, title: str, value: Any, tone: str = "") -> None:
        heading = Label(title, "strong")
        heading.setContentsMargins(0, 6, 0, 0)
        self._parts.addWidget(heading)
        self._parts.addWidget(ValueBox(title, value, tone=tone))
