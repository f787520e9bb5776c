"""Attach VS Code…: has the flow worker listen for a Python debugger, and gives the editor's configuration for it."""

import json

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit

from studio.analysis.edits.changes import Change, CreateFile
from studio.errors import StudioError
from studio.protocol.messages import CloseDebugger, FindDebugger, ListenForDebugger
from studio.ui.tools.services import ToolServices
from studio.ui.tools.work_dialog import WorkDialog
from studio.ui.widgets import Button, Frame, Label, column
from studio.ui.widgets.values import ValueBox

USUAL_PORT = 5678  # the one that VS Code suggests
LAUNCH_FILE = ".vscode/launch.json"
_NAME = "Attach to Studio's flows"
_ABOUT = (
    "The process that runs this project's flows listens on 127.0.0.1. Any program on this computer can then attach to"
    " it, and run code with your rights. The port closes when nothing has been attached for five minutes."
)


class AttachDialog(WorkDialog):
    """Asks for a port, listens on it, and then offers the launch configuration, or to close the port."""

    def __init__(self, services: ToolServices) -> None:
        super().__init__(services.window, services.actions, "Attach VS Code to the flows", "Listen", "Cancel")
        self.setMinimumWidth(560)
        self._services = services
        self.configuration: dict[str, object] | None = None
        self.port = QLineEdit(str(USUAL_PORT))
        self._shown = column()
        self._box: ValueBox | None = None
        self._close_port = Button("Close Port", on_click=self._ask_to_close)
        self._copy = Button("Copy", icon="copy", on_click=self._copy_configuration)
        self._write = Button(f"Create {LAUNCH_FILE}", on_click=lambda: services.actions.call(self._write_file))
        self.buttons.insertWidget(0, self._write)
        self.buttons.insertWidget(0, self._copy)
        self.buttons.insertWidget(0, self._close_port)
        self.body.addWidget(Label(_ABOUT, "muted", wrap=True))
        self.add_field("Port", self.port, "0 takes any that is free")
        for part in (self.message, self.progress, Frame("", self._shown)):
            self.body.addWidget(part)
        self.start("", self._find_port)

    def accept(self) -> None:
        if self.configuration:
            super().accept()
        else:
            self.start("Starting the debugger…", self._listen)

    def show_state(self) -> None:
        super().show_state()
        is_listening = self.configuration is not None
        self.port.setEnabled(not (self.busy or is_listening))
        self.accept_button.set_title("Done" if is_listening else "Listen")
        self.reject_button.setVisible(not is_listening)
        self._close_port.setVisible(is_listening)
        self._copy.setVisible(is_listening)
        self._write.setVisible(is_listening and not (self._services.workspace.root / LAUNCH_FILE).exists())

    async def _listen(self) -> None:
        typed = self.port.text().strip()
        if not (typed.isdecimal() and int(typed) <= 65535):
            raise StudioError("The port must be a number from 0 to 65535.")
        reply = await self._services.runs.ask(ListenForDebugger(int(typed)))
        self._show_port(reply.value)

    async def _find_port(self) -> None:
        reply = await self._services.runs.ask(FindDebugger())
        if reply.value:
            self._show_port(reply.value)

    def _ask_to_close(self) -> None:
        self.configuration = None
        if self._box:
            self._box.deleteLater()
        self.start("The port closes when the flows that are running have ended…", self._close)

    async def _close(self) -> None:
        await self._services.runs.ask(CloseDebugger())
        self.say("The port is closed.", "fine")

    def _show_port(self, port: int) -> None:
        self.port.setText(str(port))
        connect = {"host": "127.0.0.1", "port": port}
        self.configuration = {"name": _NAME, "type": "debugpy", "request": "attach", "connect": connect}
        self._box = ValueBox("Launch configuration", json.dumps(self.configuration, indent=2))
        self._shown.addWidget(self._box)
        self.say(f"Listening on port {port}. Start this configuration in VS Code, then run an agent or a tool.", "fine")

    def _copy_configuration(self) -> None:
        QGuiApplication.clipboard().setText(json.dumps(self.configuration, indent=2))

    def _write_file(self) -> None:
        text = json.dumps({"version": "0.2.0", "configurations": [self.configuration]}, indent=2)
        self._services.workspace.apply(Change(f"Create {LAUNCH_FILE}", (CreateFile(LAUNCH_FILE, f"{text}\n"),)))
        self.say(f"Open the project's folder in VS Code, and start “{_NAME}” with F5.", "fine")
        self.show_state()
