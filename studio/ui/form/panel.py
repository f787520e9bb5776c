"""The form: the common keys, then sections that fold. Its widgets are made once, and show one file after another."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QCoreApplication, QEvent, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QScrollArea, QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.project.problems import Problem
from studio.project.schema.fields import AGENT, CONFIG
from studio.ui.editor.page import ConflictBanner
from studio.ui.form.fields import FieldGroup
from studio.ui.form.model import FormModel, FormServices
from studio.ui.form.model_view import ModelPreview, tokens, view_of
from studio.ui.form.parts import PADDING, Section
from studio.ui.form.sections import FIRST, SECTIONS, summary
from studio.ui.widgets import STRETCH, Button, ElidedLabel, EmptyState, Frame, column, quoted_names
from studio.ui.widgets.rows import counted

MODEL_VIEW = "What the model sees"
_WIDEST = 720
_UNREADABLE = ("unreadable-file", "limit-exceeded")


class Form(Frame):
    left = Signal()  # by Escape

    def __init__(self, workspace: Workspace, services: FormServices) -> None:
        super().__init__("panel")
        self.sheet = FormModel(workspace, services, self)
        self._blocking_error: Problem | None = None
        self.banner = ConflictBanner(services.actions)  # too wide for the form, so its owner places it
        self.heading = ElidedLabel("", "heading")
        self.heading.setContentsMargins(PADDING, 12, PADDING, 6)
        self.first = FieldGroup(self.sheet, (), AGENT, FIRST, "brief")
        self.config = FieldGroup(self.sheet, (), CONFIG, CONFIG.keys)
        for fields in (self.first, self.config):
            fields.setContentsMargins(PADDING, 0, PADDING, 12)
        self.sections = {title: self._section(title, partial(self._fields, names)) for title, names in SECTIONS.items()}
        self.sections[MODEL_VIEW] = self._section(MODEL_VIEW, partial(ModelPreview, self.sheet))
        self._agent = Frame("", column(self.first, *self.sections.values()))
        self._body = Frame("", column(self.heading, self._agent, self.config, STRETCH))
        self._body.setMaximumWidth(_WIDEST)
        self.scroll_area = QScrollArea(widgetResizable=True, alignment=Qt.AlignmentFlag.AlignHCenter)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scroll_area.setWidget(self._body)
        self._show_line = Button("Show the Line", "primary", on_click=self._go_to_blocking_error)
        self.notice = EmptyState("", "", self._show_line, icon="error")
        self.setLayout(column(self.scroll_area, self.notice))
        self.setMinimumWidth(280)
        self.setAccessibleName("Form")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.sheet.changed.connect(self.refresh)
        workspace.buffers_changed.connect(self._show_conflict)
        QTimer.singleShot(1, self, self.first.make_all)

    def show_file(self, path: str, agent_id: str) -> None:
        if path != self.sheet.path:
            self.scroll_area.verticalScrollBar().setValue(0)
        self.sheet.path, self.sheet.agent_id = path, agent_id
        self.refresh()

    def refresh(self) -> None:
        sheet = self.sheet
        source, agent = sheet.workspace.project.sources.get(sheet.path), sheet.agent
        if source is None:  # it has gone, and the next file is on its way
            return
        sheet.read()
        self._show_conflict()
        unreadable = (problem for problem in source.problems if problem.code in _UNREADABLE)
        self._blocking_error = sheet.now.document.error or next(unreadable, None)
        self.scroll_area.setVisible(self._blocking_error is None)
        self.notice.setVisible(self._blocking_error is not None)
        if blocking_error := self._blocking_error:
            name = sheet.path.rpartition("/")[2]
            cause = (
                f"has a syntax error on line {blocking_error.line}"
                if blocking_error.code == "yaml-syntax"
                else "cannot be read"
            )
            self.notice.title.setText(f"{name} {cause}")
            self.notice.hint.setText(quoted_names(blocking_error.message))
            return
        self.heading.setText((agent.name if agent else sheet.path).upper())
        self._agent.setVisible(agent is not None)
        self.config.setVisible(agent is None)
        (self.first if agent else self.config).refresh()
        for title, section in self.sections.items() if agent else ():
            if section.is_open and isinstance(section.body, FieldGroup | ModelPreview):
                section.body.refresh()
            section.set_summary(*self._summary(title))

    def reveal(self, key: str) -> QWidget:
        """Unfold a key of the agent, and scroll to it."""
        section = next(self.sections[title] for title, names in SECTIONS.items() if key in names)
        section.set_open(True)
        field = section.body.fields[key] if isinstance(section.body, FieldGroup) else section
        self.settle()
        self.scroll_area.verticalScrollBar().setValue(field.mapTo(self._body, QPoint()).y() - PADDING)
        return field

    def focus_on(self, key: str = "") -> None:
        controls = self._controls(self.reveal(key) if key and not self._blocking_error else self)
        if controls:
            controls[0].setFocus(Qt.FocusReason.TabFocusReason)
            self.scroll_area.ensureWidgetVisible(controls[0])

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Fields are made as they are needed, so their order is taken from where they stand."""
        controls = self._controls(self)
        for before, after in zip([self, *controls], controls, strict=False):
            self.setTabOrder(before, after)
        return super().focusNextPrevChild(forward)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.left.emit()
        else:
            super().keyPressEvent(event)

    def _controls(self, part: QWidget) -> list[QWidget]:
        self.settle()
        tab = Qt.FocusPolicy.TabFocus.value
        found = [it for it in part.findChildren(QWidget) if it.focusPolicy().value & tab and it.isVisible()]
        places = {it: it.mapTo(self, QPoint()) for it in found if it.focusProxy() is None}
        return sorted(places, key=lambda it: (places[it].y(), places[it].x()))

    def settle(self) -> None:
        """Lay out now what Qt would lay out later. Each level of nesting asks the next."""
        for _ in range(8):
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)

    def _section(self, title: str, make: Callable[[], QWidget]) -> Section:
        return Section(title, make, self.sheet.changed.emit)

    def _fields(self, names: tuple[str, ...]) -> FieldGroup:
        return FieldGroup(self.sheet, (), AGENT, names, "untitled" if len(names) == 1 else "full")

    def _summary(self, title: str) -> tuple[str, str]:
        """A text and its tone."""
        sheet, body = self.sheet, self.sections[title].body
        if title == MODEL_VIEW:
            return tokens(view_of(sheet, body.route if isinstance(body, ModelPreview) else None).tokens), ""
        problems = [problem for name in SECTIONS[title] for problem in sheet.problems((name,))]
        for severity in ("error", "warning"):
            if count := sum(problem.severity == severity for problem in problems):
                return counted(count, severity), severity
        return summary(sheet, title), ""

    def _show_conflict(self) -> None:
        self.banner.show_for(self.sheet.workspace.buffers.get(self.sheet.path))

    def _go_to_blocking_error(self) -> None:
        if problem := self._blocking_error:
            self.sheet.services.navigator.open_location(problem.path, problem.line, problem.column)
