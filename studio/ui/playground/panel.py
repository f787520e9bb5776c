"""The Playground tab of the Trace, and its actions."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu, QStackedWidget

from studio.core.records import Span
from studio.errors import StudioError
from studio.ui.client.turns import TurnState
from studio.ui.playground.services import PlaygroundServices
from studio.ui.services.actions import Action
from studio.ui.trace.details import PLAYGROUND
from studio.ui.trace.panel import TracePanel
from studio.ui.widgets import EmptyState

if TYPE_CHECKING:
    from studio.ui.playground.page import CallPlayground

_KEPT_PAGES = 20


class Playground(QStackedWidget):
    """Shows the selected model call's playground. One with edits or samples is kept while other steps are read."""

    def __init__(self, services: PlaygroundServices, trace: TracePanel) -> None:
        super().__init__()
        self.page: CallPlayground | None = None
        self._services = services
        self._trace = trace
        self._pages: dict[str, CallPlayground] = {}  # by span id, the one that was shown last at the end
        self._unreadable = EmptyState("This call cannot be read")
        self.addWidget(self._unreadable)
        trace.details.add_playground(self, self._show_call)
        trace.details.tab_changed.connect(services.actions.refresh)
        trace.menu_opening.connect(self._extend_menu)
        action = partial(Action, menu="Run/Playground", group="again")
        services.actions.add(
            action(
                "playground.open", "Open in the Playground", self._open, shortcut="Ctrl+Shift+G", enabled=self._can_open
            ),
            action("playground.try", self._try_title, self._try, enabled=self._is_shown, icon="play"),
            action("playground.apply", "Apply the Playground's Edits", self._apply, enabled=self._can_apply),
        )

    def _show_call(self, state: TurnState, span: Span) -> None:
        page = self._pages.pop(span.id, None)
        try:
            page = page or self._add_page(state, span)
            page.follow_call()
        except StudioError as error:
            self._unreadable.hint.setText(str(error))
        self._drop_pages()
        if page:
            self._pages[span.id] = page
        if page is not self.page:
            self._swap_in(page)

    def _swap_in(self, page: "CallPlayground | None") -> None:
        """Show a page. A kept one waits outside the Trace, which restyles all that it holds whenever it moves."""
        if self.page:
            self.removeWidget(self.page)
            self.page.setParent(self.window())
        self.page = page
        if page:
            self.addWidget(page)
        self.setCurrentWidget(page or self._unreadable)

    def _add_page(self, state: TurnState, span: Span) -> "CallPlayground":
        from studio.ui.playground.page import CallPlayground

        page = CallPlayground(self._services, state, span)
        page.changed.connect(self._services.actions.refresh)
        return page

    def _drop_pages(self) -> None:
        """Delete the pages that hold nothing of the user's, and the oldest of too many."""
        newest = list(self._pages)[-_KEPT_PAGES:]
        for span_id, page in list(self._pages.items()):
            if not page.is_sampling and not (page.is_used and span_id in newest):
                del self._pages[span_id]
                page.deleteLater()

    def _can_open(self) -> bool:
        span = self._trace.table.current
        return span is not None and span.kind == "model"

    def _open(self) -> None:
        self._trace.room_wanted.emit()
        self._trace.details.show()
        self._trace.details.choose(PLAYGROUND)
        if self.page:
            self.page.setFocus()

    def _extend_menu(self, menu: QMenu) -> None:
        if self._can_open():
            menu.insertAction(menu.actions()[0], self._services.actions.item("playground.open"))

    def _is_shown(self) -> bool:
        return self.page is not None and self.isVisible()

    def _try_title(self) -> str:
        return "Cancel the Samples" if self.page and self.page.is_sampling else "Take Samples"

    def _try(self) -> None:
        if self.page:
            self.page.try_or_cancel()

    def _can_apply(self) -> bool:
        return self.page is not None and self.isVisible() and self.page.can_apply

    def _apply(self) -> None:
        if self.page:
            self.page.apply()
