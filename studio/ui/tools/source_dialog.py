"""What Add MCP Server… and Add API… share: a name, a token, a test of the connection, and tools to tick."""

import asyncio
import re
from collections.abc import Collection
from itertools import count, pairwise
from pathlib import Path

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from studio.analysis.edits.changes import Change, Edit
from studio.analysis.edits.tool_sources import check_interface_name
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.protocol.connections import Connection
from studio.secrets.key_places import key_place
from studio.secrets.keys import check_key
from studio.ui.tools.argument_form import add_titled
from studio.ui.tools.keys_dialog import KeysDialog
from studio.ui.tools.services import ToolServices
from studio.ui.tools.tick_list import TickList
from studio.ui.tools.work_dialog import WorkDialog
from studio.ui.widgets import Button, Frame, column, restyle, row

_NEEDS_A_KEY = ("missing_variable", "unauthorized")
_WIDTH = 660


class SourceDialog(WorkDialog):
    """Connect tests what the fields describe, and lists its tools. Then Save writes it, and the ticks, as one change.

    The name of an entry that studio.yaml already has stands for that entry, and then only the ticks are written.
    """

    def __init__(self, services: ToolServices, agent: AgentDef, title: str, existing: Collection[str]) -> None:
        super().__init__(services.window, services.actions, title, "Connect", "Cancel")
        self.services = services
        self._agent_id = agent.id
        self._existing = existing
        self.connection: Connection | None = None  # of the fields as they are now
        self.error_code: str | None = None  # of the latest test
        self.token_variable = ""  # in which the typed token will be stored
        self._token_to_store = ""
        self._was_new = True
        self._watched: list[QLineEdit] = []
        self.name = QComboBox(editable=True)
        self.name.addItems(list(existing))
        self.name.setCurrentText("")
        self.name.setCompleter(None)  # type: ignore[arg-type]  # a new name may begin like an old one
        restyle(self.name, variant="" if existing else "field")
        self.token = QLineEdit(echoMode=QLineEdit.EchoMode.Password, placeholderText="Only if it needs one")
        self.token_carrier = QLineEdit()
        self.ticks = TickList()
        self._keys = Button("Keys…", on_click=lambda: KeysDialog(services).open())
        self.buttons.insertWidget(0, self._keys)
        self.fields = column(spacing=4)
        self._form = Frame("", self.fields)
        add_titled(self.fields, "Name", "a new one, or one from studio.yaml" if existing else "", self.name)
        self.setMinimumWidth(_WIDTH)

    # What a subclass provides

    def show_existing(self) -> None:
        """Fill the fields from the entry of studio.yaml."""
        raise NotImplementedError

    async def test(self, typed_keys: dict[str, str]) -> Connection:
        raise NotImplementedError

    def offered_now(self, connection: Connection) -> Collection[str]:
        """Give the tools that are ticked at first."""
        raise NotImplementedError

    async def edits(self) -> list[Edit]:
        raise NotImplementedError

    # What it may use

    @property
    def agent(self) -> AgentDef:
        return self.services.workspace.fresh().find_agent(self._agent_id)

    @property
    def chosen_name(self) -> str:
        return self.name.currentText().strip()

    @property
    def is_new(self) -> bool:
        return self.chosen_name not in self._existing

    def token_headers(self) -> dict[str, str]:
        """Give the header that carries the typed token, with the token's variable in its place."""
        if not self.token_variable:
            return {}
        header = self.token_carrier.text().strip() or "Authorization"
        scheme = "Bearer " if header.lower() == "authorization" else ""
        return {header: f"{scheme}${{{self.token_variable}}}"}

    def finish_layout(self, name: str, fields: list[QLineEdit], carrier_title: str, carrier_hint: str) -> None:
        """Add the parts that follow the subclass's `fields`. With a name, connect to that entry at once."""
        token = column(spacing=4)
        add_titled(token, "Token", "stored as a key, never in studio.yaml", self.token)
        carrier = column(spacing=4)
        add_titled(carrier, carrier_title, carrier_hint, self.token_carrier)
        halves = row(spacing=12)
        halves.addLayout(token, 1)
        halves.addLayout(carrier, 1)
        self._token_line = Frame("", halves)
        self.fields.addWidget(self._token_line)
        self.message.setContentsMargins(0, 6, 0, 0)
        for part in (self._form, self.message, self.progress, self.ticks):
            self.body.addWidget(part)
        self.body.setStretchFactor(self.ticks, 1)
        self.layout().setStretchFactor(self.body, 1000)  # type: ignore[union-attr]
        self._watched = [*fields, self.token, self.token_carrier]
        stops = [self.name, *self._watched, self.ticks.filter]
        for before, after in pairwise(stops):
            self.setTabOrder(before, after)
        for field in self._watched:
            field.textChanged.connect(self.forget_test)
        self.name.currentTextChanged.connect(self._follow_name)
        self.ticks.changed.connect(self.show_state)
        self.name.setCurrentText(name)
        self.forget_test()
        self.name.setFocus()
        if name:
            self.accept()

    async def connect_now(self) -> None:
        self.connection = None
        self.error_code = None
        if self.is_new:
            check_interface_name(self.chosen_name)
        typed_keys = await self._typed_keys()
        try:
            connection = await self.test(typed_keys)
        except StudioError as error:
            self.error_code = error.code
            raise
        self.connection = connection
        self.say(connection.message, "warning" if connection.has_failed else "fine")
        self.ticks.show_tools(connection.tools, self.offered_now(connection))
        self.resize(self.width(), max(self.height(), min(660, self.services.window.height() - 40)))

    def focus_after_work(self) -> QWidget:
        return self.ticks.filter if self.connection else self.accept_button

    def forget_test(self) -> None:
        self.connection = None
        self.error_code = None
        self.say("Connect tests the connection, and lists the tools to choose from.", "muted")
        self.show_state()

    def accept(self) -> None:
        if self.connection:
            self.start("Saving…", self._save)
        else:
            self.start("Connecting…", self.connect_now)

    def show_state(self) -> None:
        super().show_state()
        self._form.setEnabled(not self.busy)
        self.ticks.setVisible(self.connection is not None)
        self._keys.setVisible(not self.is_new and self.error_code in _NEEDS_A_KEY)
        self.accept_button.set_title("Save" if self.connection else "Connect")
        if self.connection and self.is_new and not self.ticks.ticked:
            self.accept_button.setEnabled(False)

    def _follow_name(self) -> None:
        is_new = self.is_new
        for field in self._watched:
            field.setEnabled(is_new)
            if not (is_new and self._was_new):  # what belongs to one server must not go to another
                field.clear()
        self._was_new = is_new
        self._token_line.setVisible(is_new)
        if not is_new:
            self.show_existing()
        self.forget_test()

    async def _typed_keys(self) -> dict[str, str]:
        """Choose a variable for the typed token, if there is one, and give the token by that name."""
        token = self.token.text().strip()
        self.token_variable = ""
        if not token:
            return {}
        token = token.removeprefix("Bearer ")  # as copied from an example request
        check_key(token, "The token")
        self.token_variable = await asyncio.to_thread(_unused_variable, self.services.workspace.root, self.chosen_name)
        self._token_to_store = token
        return {self.token_variable: token}

    async def _save(self) -> None:
        edits = await self.edits()
        self.services.workspace.apply(Change(f"Choose tools of {self.chosen_name}", tuple(edits)))
        if self.token_variable:
            await self.services.store_key(self.token_variable, self._token_to_store)
        self.done(self.DialogCode.Accepted)


def _unused_variable(root: Path, name: str) -> str:
    """Name a variable for an interface's token. It must be free, since all projects share the keyring."""
    variable = re.sub(r"^(?=\d)|\W", "_", f"{name}_TOKEN".upper())
    candidates = (variable if number == 1 else f"{variable}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if key_place(root, candidate) is None)
