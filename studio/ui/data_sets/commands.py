"""The actions that change a data set's rows and columns, and that take rows from the history."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtWidgets import QLineEdit, QWidget

from studio.analysis.edits import data_rows
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.project.eval_cases import cases_of
from studio.project.redaction import redaction_settings
from studio.traces.export.bundle import Redaction
from studio.traces.query_worker import QueryWorker
from studio.ui.data_sets.table import DataSetView
from studio.ui.editor.navigator import Navigator
from studio.ui.services.actions import Action, Actions
from studio.ui.services.progress import with_progress
from studio.ui.widgets import Button, Dialog, picker, popup_menu

if TYPE_CHECKING:
    from studio.analysis.edits.chat_rows import Example

_ROW_MENU = ("remove_rows", "add_column", "rename_column", "remove_column")


class DataSetCommands(QObject):
    """Adds Project › Data Set, and the buttons and menus of the table."""

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        navigator: Navigator,
        view: DataSetView,
        selected_chats: Callable[[], list[str]],
    ) -> None:
        """`selected_chats` gives the ids of the chats that are selected in Runs."""
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._navigator = navigator
        self._view = view
        self._selected_chats = selected_chats
        self.query_worker = QueryWorker(workspace.root)
        self._add_actions()
        for title, ids in (("Add Rows", ("from_chats", "from_hand_offs")), ("Edit", _ROW_MENU)):
            button = Button(title, "flat", icon="plus" if title == "Add Rows" else "options")
            button.clicked.connect(partial(self._show_button_menu, button, ids))
            view.buttons.addWidget(button)
        view.buttons.addWidget(Button("Experiment", on_click=partial(actions.trigger, "experiments.new")))
        table = view.table
        table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        table.customContextMenuRequested.connect(self._show_cell_menu)
        table.horizontalHeader().sectionDoubleClicked.connect(lambda: actions.trigger("data.rename_column"))

    def _add_actions(self) -> None:
        view = self._view
        table = view.table

        def action(id: str, title: str, run: Callable[[], object], enabled: Callable[[], bool] | None = None) -> Action:
            return Action(f"data.{id}", title, run, "Project/Data Set", enabled=enabled, group="tests")

        def has_rows() -> bool:
            return view.isVisible() and bool(table.chosen_rows)

        def has_column() -> bool:
            return view.isVisible() and len(table.chosen_columns) == 1

        self._actions.add(
            action("from_chats", "Add the Selected Chats to a Data Set…", self._add_chats),
            action("from_hand_offs", "Add a Sub-Agent’s Hand-Offs to a Data Set…", self._add_hand_offs),
            action("remove_rows", "Remove the Selected Rows", self._remove_rows, has_rows),
            action("add_column", "Add a Column…", self._add_column, view.isVisible),
            action("rename_column", "Rename the Column…", self._rename_column, has_column),
            action("remove_column", "Remove the Column", self._remove_column, has_column),
        )

    def _show_button_menu(self, button: Button, ids: tuple[str, ...]) -> None:
        self._show_menu(ids, button.mapToGlobal(button.rect().bottomLeft()))

    def _show_cell_menu(self, point: QPoint) -> None:
        self._show_menu(_ROW_MENU, self._view.table.viewport().mapToGlobal(point))

    def _show_menu(self, ids: tuple[str, ...], point: QPoint) -> None:
        self._actions.refresh()
        menu = popup_menu(self._view)
        menu.addActions([self._actions.item(f"data.{id}") for id in ids])
        menu.popup(point)

    @property
    def _column(self) -> str:
        return self._view.model.shown.columns[self._view.table.chosen_columns.start]

    def _remove_rows(self) -> None:
        rows = self._view.table.chosen_rows
        self._view.model.edit(lambda data: data_rows.remove_rows(data, rows))

    def _remove_column(self) -> None:
        name = self._column
        self._view.model.edit(lambda data: data_rows.remove_column(data, name))

    async def _add_column(self) -> None:
        if name := await self._ask_for_name("Add a column", "Add", ""):
            self._view.model.edit(lambda data: data_rows.add_column(data, name))

    async def _rename_column(self) -> None:
        old = self._column
        if new := await self._ask_for_name("Rename the column", "Rename", old):
            cases = cases_of(self._workspace.fresh())
            self._view.model.edit(lambda data: data_rows.rename_column(data, old, new, cases))

    async def _ask_for_name(self, title: str, accept: str, name: str) -> str:
        dialog = Dialog(self._parent, title, accept)
        field = QLineEdit(name)
        dialog.add_field("Name", field, "The tests that use it follow." if name else "A test writes it as {name}.")
        field.selectAll()
        field.setFocus()
        return field.text().strip() if await dialog.answer() else ""

    async def _add_chats(self) -> None:
        from studio.analysis.edits.chat_rows import examples_from_chats

        chat_ids = self._selected_chats()
        if not chat_ids:
            raise StudioError("Select one or more chats in Runs first.")
        work = self.query_worker.ask(examples_from_chats, chat_ids, await self._redaction())
        examples = await with_progress(self._parent, "Reading the chats", work)
        await self._offer(examples, "The selected chats have no message yet.", "")

    async def _add_hand_offs(self) -> None:
        from studio.analysis.edits.chat_rows import examples_from_hand_offs

        agents = {agent.address: agent for agent in self._workspace.project.team.agents.values() if agent.parent_id}
        if not agents:
            raise StudioError("The project has no sub-agent.")
        current = self._workspace.current_agent
        dialog = Dialog(self._parent, "Add rows from hand-offs", "Find Them")
        choice = picker(agents, current.address if current else "")
        dialog.add_field("Sub-agent", choice, "Each goal that it was handed becomes a row.")
        if await dialog.answer():
            agent = agents[choice.currentText()]
            work = self.query_worker.ask(examples_from_hand_offs, agent.id, await self._redaction())
            examples = await with_progress(self._parent, "Finding the hand-offs", work)
            await self._offer(examples, f"The history has no hand-off to {agent.address}.", agent.id)

    async def _redaction(self) -> Redaction:
        return Redaction(*await asyncio.to_thread(redaction_settings, self._workspace.fresh()))

    async def _offer(self, examples: "list[Example]", if_none: str, agent_id: str) -> None:
        """Show the rows, and add them once the user agrees. `agent_id` is whose goals they are, if a sub-agent's."""
        from studio.ui.data_sets.new_rows import NewRowsDialog

        await self.query_worker.close()
        if not examples:
            raise StudioError(if_none)
        shown_path = self._view.model.path if self._view.isVisible() else ""
        dialog = NewRowsDialog(self._parent, self._workspace, examples, shown_path, agent_id)
        if await dialog.answer():
            self._navigator.apply(dialog.change())
