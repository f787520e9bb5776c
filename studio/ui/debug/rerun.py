"""Edit and rerun from here."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox, QScrollArea, QWidget

from studio.core.messages import Message
from studio.core.records import OPEN, Span
from studio.core.step_path import background_run_of
from studio.core.steps import FlowStep, Step
from studio.errors import StudioError
from studio.protocol.messages import PlanRerun, Reply, RerunFrom
from studio.traces.debugging import Edit, apply_edit, editable_output
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.debug.step_editor import StepEditor
from studio.ui.trace.reading import RequestReader
from studio.ui.widgets import STRETCH, Dialog, Label, column, restyle, scrolling
from studio.ui.widgets.rows import Row, RowList
from studio.util.wording import counted, one_line

_VISIBLE_ROWS = 5
_RECORDED = (
    "While this is off, any other flow or MCP call gets the original's recorded result or, if it is new, "
    "waits for your approval. Hooks and read-only tools still run."
)
_LIVE = "Flows and MCP tools run for real, so a payment or an email can happen twice. Your approval rules still hold."


class _PlanKey(NamedTuple):
    """What decides which calls may run again."""

    gives_output: bool
    live_tools: bool


def can_rerun(state: TurnState, span: Span) -> bool:
    """Whether the step's turn, or its background task, has come far enough to be rerun."""
    if state.in_code:
        return False
    if task_run := background_run_of(span.id):
        return state.turn.status not in OPEN and state.tree.spans[task_run].status not in ("running", "paused")
    return state.turn.status != "running"


class RerunDialog(Dialog):
    """Edits a step and starts a rerun from it. It stays open, with what was typed, until the new chat has started."""

    def __init__(
        self,
        parent: QWidget,
        runs: Runs,
        step: Step,
        on_start: Callable[[TurnState], object],
        reply: Message | None = None,
        note: str = "",
    ) -> None:
        """With a `reply`, a model call gets that one unless the user writes another."""
        name = "this model call" if step.span.kind == "model" else step.span.name
        super().__init__(parent, f"Rerun from {name}", "Rerun")
        self._runs = runs
        self._step = step
        self._on_start = on_start
        self._plans: dict[_PlanKey, Reply | None] = {}  # None until the answer comes
        self._sending = self._closed = False
        self.setMinimumWidth(580)
        shown = replace(step, output=reply) if reply else step
        self._given_output = editable_output(shown) if reply else None
        self.editor = StepEditor(shown, with_input=True)
        self.effect = Label("", "muted", wrap=True)
        self.warning = Label("", "strong", wrap=True)
        self.error = Label(tone="error", wrap=True)
        if step.span.kind == "model":
            reader = RequestReader(self, runs.root, runs.state(step.span.trace_id), step.span)
            reader.read(0, self.editor.offer_tools, lambda _: None)  # the plan or the inspector says what is wrong
        self.again = RowList("Calls that may run again")
        self.live_tools = QCheckBox("Live tools: run every call, even one that the original made")
        self.live_tools.setAccessibleName("Live tools")
        self.other_calls = Label("", "muted", wrap=True)
        fields = QScrollArea()
        page = QWidget()
        page.setLayout(column(self.editor, STRETCH))
        scrolling(fields, page)
        fields.setMinimumHeight(min(max(page.sizeHint().height(), 200), 300))
        about = "A new chat keeps the earlier steps, and runs the rest with today's files."
        about = f"{about} {note}".strip()
        for widget in (Label(about, "muted", wrap=True), fields, self.effect, self.warning, self.again):
            self.body.addWidget(widget)
        self.body.addSpacing(4)
        for part in (self.live_tools, self.other_calls, self.error):
            self.body.addWidget(part)
        self.body.setStretchFactor(fields, 1)
        self.editor.changed.connect(self._refresh)
        self.live_tools.toggled.connect(self._refresh)
        self.editor.submitted.connect(self.accept_button.click)
        self.finished.connect(self._note_closed)
        self.editor.setFocus()
        self._refresh()

    def accept(self) -> None:
        try:
            edit = self._validated_edit()
        except StudioError as error:
            self._refused(str(error))
        else:
            self._sending = True
            self._refresh()
            request = RerunFrom(self._step.span.id, edit, self.live_tools.isChecked())
            self._runs.send(request, self._started, self._refused)

    def _validated_edit(self) -> Edit:
        edit = self.editor.edit()
        if edit.output is None:
            edit = Edit(edit.input, self._given_output)
        trial = deepcopy(self._step)
        if isinstance(trial, FlowStep):
            trial.output = None  # the edit would decode a large one, to note what it replaces
        apply_edit(trial, edit)  # raises if the edit does not fit
        return edit

    def _refresh(self) -> None:
        self.error.hide()
        is_replaced = self.editor.gives_output or self._given_output is not None
        is_live = self.live_tools.isChecked()
        plan_key = _PlanKey(is_replaced, is_live)
        if plan_key not in self._plans:
            self._plans[plan_key] = None
            # Which calls are dropped depends only on whether there is an output, so one that always fits stands in.
            edit = Edit(output="approve" if is_replaced else None)
            self._runs.call(PlanRerun(self._step.span.id, edit, is_live), partial(self._planned, plan_key))
        plan = self._plans[plan_key]
        if is_replaced:
            self.effect.setText("The step does not run: your text takes its place.")
        else:
            self.effect.setText("The step runs again. Change its output to skip it instead.")
        self._show_plan(plan)
        self.other_calls.setText(_LIVE if is_live else _RECORDED)
        restyle(self.other_calls, tone="warning" if is_live else "")
        self.live_tools.setEnabled(not self._sending)
        self.accept_button.setEnabled(bool(plan and not plan.error) and not self._sending)
        self.accept_button.set_title("Starting…" if self._sending else "Rerun")
        self.reject_button.setEnabled(not self._sending)

    def _show_plan(self, plan: Reply | None) -> None:
        calls = plan.value if plan and not plan.error else []
        tone = "muted"
        if plan is None:
            text = "Looking for the calls that may run again…"
        elif plan.error:
            text = plan.error
            tone = "error"
        elif calls:
            text = f"{counted(len(calls), 'call')} had run, and may run again:"
            tone = "warning"
        else:
            text = "No flow, hook or MCP tool that had run will run again."
        self.warning.setText(text)
        restyle(self.warning, tone=tone)
        rows = [Row(index, name, kind, kind, detail=about) for index, (kind, name, about) in enumerate(calls)]
        self.again.set_rows(rows)
        self.again.setFixedHeight(min(len(calls), _VISIBLE_ROWS) * self.again.verticalHeader().defaultSectionSize())
        self.again.setVisible(bool(calls))

    def _planned(self, plan_key: _PlanKey, reply: Reply) -> None:
        if not self._closed:
            self._plans[plan_key] = reply
            self._refresh()

    def _started(self, state: TurnState) -> None:
        if not self._closed:
            super().accept()
        self._on_start(state)

    def _refused(self, error: str) -> None:
        if not self._closed:
            self._sending = False
            self._refresh()
            self.error.setText(one_line(error, 600))
            self.error.show()

    def _note_closed(self) -> None:
        self._closed = True
