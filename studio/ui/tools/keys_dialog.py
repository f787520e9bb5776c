"""Keys: which tokens the project's tools need, where each is, and storing one. A stored value is never shown."""

import asyncio
from collections import defaultdict
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QLineEdit

from studio.project.definitions import Config
from studio.project.uses import variables_of
from studio.secrets.key_places import KeyPlace, check_variable_name, key_place, remove_key
from studio.secrets.keys import Secrets, check_key, without_sign_ins
from studio.ui.tools.services import ToolServices
from studio.ui.tools.work_dialog import WorkDialog
from studio.ui.widgets import Button, Frame, Label, column
from studio.ui.widgets.rows import Row, RowList

_VISIBLE_ROWS = 7
_WHERE: dict[KeyPlace, str] = {"environment": "in the environment", ".env": "in .env", "keyring": "in the keyring"}


class KeysDialog(WorkDialog):
    """Lists the variables that studio.yaml names or `.env` sets, and stores or removes one."""

    def __init__(self, services: ToolServices) -> None:
        super().__init__(services.window, services.actions, "Keys", "Store", "Close")
        self.setMinimumWidth(600)
        self._services = services
        self._users = _users_of_variables(services.workspace.project.team.config)
        self._places: dict[str, KeyPlace | None] = {}
        self.list = RowList("Keys", padding=12)
        self._list_frame = Frame("card", column(self.list, margins=(1, 3, 1, 3)))
        self.name = QLineEdit(placeholderText="Such as SHOP_TOKEN")
        self.value = QLineEdit(echoMode=QLineEdit.EchoMode.Password, placeholderText="Paste it here")
        self.for_flows = QCheckBox("Keep it in .env, where flows can read it")
        self.for_flows.setAccessibleName(self.for_flows.text())
        self._remove_button = Button("Remove", on_click=lambda: self.start("Removing…", self._remove))
        self.buttons.insertWidget(0, self._remove_button)
        about = "An MCP server or an API names a key as ${NAME} in studio.yaml. A flow reads it from os.environ."
        self.body.addWidget(Label(about, "muted", wrap=True))
        self.body.addWidget(self._list_frame)
        self.add_field("Name", self.name)
        self.add_field(
            "Value", self.value, "kept in the system keyring, which all your projects share, or else in .env"
        )
        self.message.setMinimumHeight(self.fontMetrics().lineSpacing() * 2)
        for part in (self.for_flows, self.progress, self.message):
            self.body.addWidget(part)
        self.list.selectionModel().currentChanged.connect(self._take_selected)
        self.list.picked.connect(self.value.setFocus)
        self.name.textChanged.connect(self._follow_name)
        self._list_frame.hide()
        self._follow_name()
        self.name.setFocus()
        self.start("", self._load)

    def accept(self) -> None:
        self.start("Storing…", self._store)

    def show_state(self) -> None:
        super().show_state()
        self._remove_button.setEnabled(not self.busy and self._places.get(self._name) in (".env", "keyring"))

    @property
    def _name(self) -> str:
        return self.name.text().strip()

    async def _load(self) -> None:
        await self._refresh()
        missing = [name for name, place in self._places.items() if place is None]
        if missing and not self._name:
            self.list.select_key(missing[0])
            self.value.setFocus()

    async def _refresh(self) -> None:
        root = self._services.workspace.root
        self._places = await asyncio.to_thread(_places_of, root, list(self._users))
        rows = []
        for name, place in self._places.items():
            users = ", ".join(self._users.get(name, ["flows"]))
            if place:
                rows.append(Row(name, name, "check", "fine", detail=users, badge=(_WHERE[place], "muted")))
            else:
                rows.append(Row(name, name, "warning", "warning", detail=users, badge=("not set", "warning")))
        self.list.set_rows(rows)
        self.list.fit_height(_VISIBLE_ROWS)
        self._list_frame.setVisible(bool(rows))

    async def _store(self) -> None:
        name = self._name
        value = self.value.text().strip()
        check_variable_name(name)
        check_key(value, "The value")
        place = await self._services.store_key(name, value, for_flows=self.for_flows.isChecked())
        self.value.clear()
        await self._refresh()
        if self._places.get(name) == "environment":
            self.say(f"{name} is stored, but Studio was started with a variable of that name, which wins.", "warning")
        else:
            self.say(f"{name} is stored {_WHERE[place]}.", "fine")

    async def _remove(self) -> None:
        name = self._name
        place = self._places[name]
        assert place
        await asyncio.to_thread(remove_key, self._services.workspace.root, name)
        await self._services.workspace.rescan()
        await self._refresh()
        self.say(f"{name} is no longer {_WHERE[place]}.", "muted")

    def _take_selected(self) -> None:
        if self.list.current and self.list.current.key != self._name:
            self.name.setText(self.list.current.key)
            self.value.clear()  # one tool's token must not be stored for another

    def _follow_name(self) -> None:
        # Flows are not given what the keyring holds, so a variable that only they can be using goes to `.env`.
        self.for_flows.setChecked(self._name not in self._users or self._places.get(self._name) == ".env")
        self.show_state()


def _users_of_variables(config: Config) -> dict[str, list[str]]:
    """Name, for each variable of the config, the interfaces that use it."""
    users: defaultdict[str, list[str]] = defaultdict(list)
    for noun, interfaces in (("MCP server", config.mcp_interfaces), ("API", config.api_interfaces)):
        for name, interface in interfaces.items():
            for variable in variables_of(interface):
                users[variable].append(f"{noun} {name}")
    for name, model in config.llm_interfaces.items():
        if model.api_key_env:
            users[model.api_key_env].append(f"model {name}")
    return dict(users)


def _places_of(root: Path, names: list[str]) -> dict[str, KeyPlace | None]:
    """Look up these variables, and then the others of `.env`."""
    others = without_sign_ins(Secrets(root).dotenv)
    return {name: key_place(root, name) for name in [*names, *others]}
