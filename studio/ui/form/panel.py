"""The form: the common keys, then sections that fold. Its widgets are made once, and show one file after another."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QCoreApplication, QEvent, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QScrollArea, QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.project.eval_cases import CaseSource
from studio.project.problems import Problem
from studio.project.schema.fields import AGENT, CONFIG
from studio.ui.editor.page import ConflictBanner
from studio.ui.form.case import CaseForm
from studio.ui.form.fields import FieldGroup
from studio.ui.form.model import FormModel, FormServices
from studio.ui.form.model_view import ModelPreview, tokens, view_of
from studio.ui.form.parts import PADDING, Section
from studio.ui.form.sections import FIRST, SECTIONS, TOOLS, summary
from studio.ui.form.tools import ToolFields
from studio.ui.widgets import STRETCH, Button, ElidedLabel, EmptyState, Frame, column, quoted_names
from studio.ui.widgets.controls import tab_stops
from studio.util.wording import counted

MODEL_VIEW = "What the model sees"
_WIDEST = 720
_UNREADABLE = ("unreadable-file", "limit-exceeded")


class Form(Frame):
    """The form of an agent, a test or studio.yaml."""

    escaped = Signal()  # the user pressed Escape

    def __init__(self, workspace: Workspace, services: FormServices) -> None:
        super().__init__("panel")
        self.form_model = FormModel(workspace, services, self)
        self._blocking_error: Problem | None = None
        self.banner = ConflictBanner(services.actions)  # too wide for the form, so its owner places it
        self.heading = ElidedLabel("", "heading")
        self.heading.setContentsMargins(PADDING, 12, PADDING, 6)
        self.first = FieldGroup(self.form_model, (), AGENT, FIRST, "brief")
        self.config = FieldGroup(self.form_model, (), CONFIG, CONFIG.keys)
        for fields in (self.first, self.config):
            fields.setContentsMargins(PADDING, 0, PADDING, 12)
        self.sections = {title: self._section(title, partial(self._fields, title)) for title in SECTIONS}
        self.sections[MODEL_VIEW] = self._section(MODEL_VIEW, partial(ModelPreview, self.form_model))
        self._agent = Frame("")
        self.case = CaseForm(self.form_model)
        self._body = Frame("")
        self._body.setMaximumWidth(_WIDEST)
        self.scroll_area = QScrollArea(widgetResizable=True, alignment=Qt.AlignmentFlag.AlignHCenter)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scroll_area.setWidget(self._body)
        self._show_line = Button("Show the Line", "primary", on_click=self._go_to_blocking_error)
        self.notice = EmptyState("", "", self._show_line, icon="error")
        # From the outside in, since Qt restyles all that is in a widget whenever it moves.
        self.setLayout(column(self.scroll_area, self.notice))
        self._body.setLayout(column(self.heading, self._agent, self.config, self.case, STRETCH))
        self._agent.setLayout(column(self.first, *self.sections.values()))
        self.setMinimumWidth(280)
        self.setAccessibleName("Form")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.sections[TOOLS].set_open(True)
        self.form_model.changed.connect(self.refresh)
        workspace.buffers_changed.connect(self._show_conflict)
        QTimer.singleShot(1, self, self.first.make_all)

    def show_file(self, path: str, agent_id: str) -> None:
        if path != self.form_model.path:
            self.scroll_area.verticalScrollBar().setValue(0)
        self.form_model.path = path
        self.form_model.agent_id = agent_id
        self.refresh()

    def refresh(self) -> None:
        form_model = self.form_model
        source = form_model.workspace.project.sources.get(form_model.path)
        agent = form_model.agent
        if source is None:  # it has gone, and the next file is on its way
            return
        form_model.read()
        self._show_conflict()
        unreadable = (problem for problem in source.problems if problem.code in _UNREADABLE)
        self._blocking_error = form_model.values.document.error or next(unreadable, None)
        self.scroll_area.setVisible(self._blocking_error is None)
        self.notice.setVisible(self._blocking_error is not None)
        blocking_error = self._blocking_error
        if blocking_error:
            name = form_model.path.rpartition("/")[2]
            cause = (
                f"has a syntax error on line {blocking_error.line}"
                if blocking_error.code == "yaml-syntax"
                else "cannot be read"
            )
            self.notice.title.setText(f"{name} {cause}")
            self.notice.hint.setText(quoted_names(blocking_error.message))
            return
        is_case = isinstance(source, CaseSource)
        self.heading.setText((agent.name if agent else form_model.path).upper())
        self.heading.setVisible(not is_case)
        self.case.setVisible(is_case)
        self._agent.setVisible(agent is not None)
        self.config.setVisible(agent is None and not is_case)
        if is_case:
            self.case.refresh()
            return
        if agent is None:
            self.config.refresh()
            return
        self.first.refresh()
        for title, section in self.sections.items():
            if section.is_open and isinstance(section.body, FieldGroup | ModelPreview):
                section.body.refresh()
            text, tone = self._summary(title)
            section.set_summary(text, tone)

    def reveal(self, key: str) -> QWidget:
        """Unfold a key of the agent, and scroll to it."""
        section = next(self.sections[title] for title, names in SECTIONS.items() if key in names)
        section.set_open(True)
        field = section.body.fields[key] if isinstance(section.body, FieldGroup) else section
        self.settle_layout()
        self.scroll_area.verticalScrollBar().setValue(field.mapTo(self._body, QPoint()).y() - PADDING)
        return field

    def focus_on(self, key: str = "") -> None:
        """Focus the first control of a key's field or, without a key, of the form."""
        controls = self._controls(self.reveal(key) if key and not self._blocking_error else self)
        if controls:
            controls[0].setFocus(Qt.FocusReason.TabFocusReason)
            self.scroll_area.ensureWidgetVisible(controls[0])

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Move the focus in visual order. Fields are made as needed, so Qt's own order would be wrong."""
        controls = self._controls(self)
        for before, after in zip([self, *controls], controls, strict=False):
            self.setTabOrder(before, after)
        return super().focusNextPrevChild(forward)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.escaped.emit()
        else:
            super().keyPressEvent(event)

    def _controls(self, part: QWidget) -> list[QWidget]:
        """The focusable widgets in a part of the form, from top to bottom."""
        self.settle_layout()
        positions = {widget: widget.mapTo(self, QPoint()) for widget in tab_stops(part) if widget.focusProxy() is None}
        return sorted(positions, key=lambda widget: (positions[widget].y(), positions[widget].x()))

    def settle_layout(self) -> None:
        """Lay out now what Qt would lay out later. Each level of nesting asks the next."""
        for _ in range(8):
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)

    def _section(self, title: str, make: Callable[[], QWidget]) -> Section:
        return Section(title, make, self.form_model.changed.emit)

    def _fields(self, title: str) -> FieldGroup:
        names = SECTIONS[title]
        if title == TOOLS:
            return ToolFields(self.form_model, names)
        return FieldGroup(self.form_model, (), AGENT, names, "untitled" if names == (title.lower(),) else "full")

    def _summary(self, title: str) -> tuple[str, str]:
        """The text beside a section's title, and its tone."""
        form_model = self.form_model
        body = self.sections[title].body
        if title == MODEL_VIEW:
            route = body.route if isinstance(body, ModelPreview) else None
            return tokens(view_of(form_model, route).tokens), ""
        problems = []
        for name in SECTIONS[title]:
            problems += form_model.problems((name,))
        for severity in ("error", "warning"):
            count = sum(problem.severity == severity for problem in problems)
            if count:
                return counted(count, severity), severity
        return summary(form_model, title), ""

    def _show_conflict(self) -> None:
        self.banner.show_for(self.form_model.workspace.buffers.get(self.form_model.path))

    def _go_to_blocking_error(self) -> None:
        problem = self._blocking_error
        if problem:
            self.form_model.services.navigator.open_location(problem.path, problem.line, problem.column)
