"""The Trace's two places: the bottom panel, and a tab in the centre."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from studio.ui.editor.tab_contents import WorkTab
from studio.ui.editor.tabs import EditorTabs
from studio.ui.services.docks import Docks
from studio.ui.trace.panel import TracePanel
from studio.ui.widgets import Button, EmptyState, column, row
from studio.util.wording import one_line

_TITLE_CHARS = 40
_MOVE_MS = 30  # bringing back the editor and the chat, and moving the Trace, are too much for one frame


class TraceTab(WorkTab):
    """Holds the Trace while its tab is the current one. At all other times the Trace is in the bottom panel."""

    def __init__(self, trace: TracePanel, docks: Docks, editors: EditorTabs) -> None:
        super().__init__("trace")
        self.setParent(editors)
        self.hide()
        self._trace = trace
        self._docks = docks
        self._editors = editors
        self._page = column()
        self.setLayout(self._page)
        self.setFocusProxy(trace)
        self._moved = EmptyState("The trace is in the tab above", "", Button("Move It Back", on_click=self.toggle))
        self._bottom_page = column(self._moved)
        self._bottom_corner = row()
        self._moved.hide()
        page = QWidget()
        page.setLayout(self._bottom_page)
        corner = QWidget()
        corner.setLayout(self._bottom_corner)
        docks.add_bottom("trace", "Trace", page, corner)
        self._bottom_page.insertWidget(0, trace)  # last, so that Qt restyles its parts only once
        self._bottom_corner.addWidget(trace.bar)
        page.setFocusProxy(trace)
        editors.switched.connect(self._follow_tab)
        editors.wanted.connect(lambda: docks.set_maximised(False))
        docks.maximised_changed.connect(self._follow_room)
        docks.bottom.tab_double_clicked.connect(self._follow_double_click)
        trace.room_wanted.connect(self.open)
        trace.selection_changed.connect(lambda: editors.set_work_title(self, self._title()))

    @property
    def is_current(self) -> bool:
        return self._editors.current_work is self

    def add_banner(self, banner: QWidget) -> None:
        """Put a widget above the Trace, in the tab only."""
        self._page.insertWidget(0, banner)

    def open(self) -> None:
        if not self.is_current:
            self._editors.open_work(self, self._title())
            self._trace.setFocus()

    def toggle(self) -> None:
        """Open the tab or, if it is the current one, close it and show the Trace in the bottom panel."""
        if self.is_current:
            self._editors.close_work(self)
            self._docks.show("trace")
            QTimer.singleShot(_MOVE_MS, self, self._focus_trace)
        else:
            self.open()

    def _title(self) -> str:
        state = self._trace.state
        return f"Trace: {one_line(state.turn.label, _TITLE_CHARS)}" if state else "Trace"

    def _follow_double_click(self, panel: str) -> None:
        if panel == "trace":
            self.open()

    def _focus_trace(self) -> None:
        self._place_trace()
        self._trace.setFocus()

    def _follow_tab(self) -> None:
        if self.is_current:
            self._docks.shown_elsewhere.add("trace")
            self._place_trace()
        elif "trace" in self._docks.shown_elsewhere:
            self._docks.shown_elsewhere.discard("trace")
            self._moved.hide()
            QTimer.singleShot(_MOVE_MS, self, self._place_trace)

    def _place_trace(self) -> None:
        trace = self._trace
        self._moved.setVisible(self.is_current)
        if self.is_current == self.isAncestorOf(trace):
            return
        if self.is_current:
            self._page.addWidget(trace, 1)
            self.corner.addWidget(trace.bar)
        else:
            self._bottom_page.addWidget(trace)
            self._bottom_corner.addWidget(trace.bar)
        trace.show()
        trace.bar.show()
        self._follow_room()

    def _follow_room(self) -> None:
        self._trace.set_roomy(self.is_current or self._docks.maximised)
