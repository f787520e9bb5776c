"""Add MCP Server…: a command or an address, a sign-in where the server wants one, and the tools to offer."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import convert
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QLineEdit

from studio.analysis.edits.changes import Edit
from studio.analysis.edits.tool_sources import add_interface, offer_mcp_tools, offered_mcp_tools
from studio.errors import StudioError
from studio.project.definitions import AgentDef, McpInterface
from studio.project.loading.command_line import command_words
from studio.protocol.connections import Connection
from studio.protocol.messages import CheckMcp, JobProgress, SignIn, SignOut
from studio.secrets.key_places import check_variable_name
from studio.ui.tools.argument_form import add_titled
from studio.ui.tools.services import ToolServices
from studio.ui.tools.source_dialog import SourceDialog
from studio.ui.widgets import Button
from studio.ui.widgets.markdown import is_web_link


class McpDialog(SourceDialog):
    """Connects an agent to a new MCP server, or to the one of studio.yaml with that name."""

    def __init__(self, services: ToolServices, agent: AgentDef, name: str, inputs: Mapping[str, Any]) -> None:
        self._servers = services.workspace.project.team.config.mcp_interfaces
        super().__init__(services, agent, f"MCP server for {agent.name}", self._servers)
        self._inputs = dict(inputs)
        self.target = QLineEdit(placeholderText="python server.py, or https://example.com/mcp")
        add_titled(self.fields, "Command or address", "a command is started in the project's folder", self.target)
        self.token_carrier.setPlaceholderText("Authorization, or such as GITHUB_TOKEN")
        self._sign_in_button = Button("Sign In…", on_click=lambda: self.start("Signing in…", self._sign_in))
        self._sign_out_button = Button("Sign Out", on_click=lambda: self.start("Signing out…", self._sign_out))
        self.buttons.insertWidget(0, self._sign_out_button)
        self.buttons.insertWidget(0, self._sign_in_button)
        self.finish_layout(name, [self.target], "Header or variable", "that carries the token")

    def show_existing(self) -> None:
        server = self._servers[self.chosen_name]
        self.target.setText(server.url or " ".join(server.command))

    def show_state(self) -> None:
        super().show_state()
        # A server may list its tools to anyone, and want a sign-in, or a wider one, only for a call.
        may_sign_in = self.connection is not None and self._is_address() and not self.token_variable
        self._sign_in_button.setVisible(not self.busy and (may_sign_in or self.error_code == "sign_in_required"))
        self._sign_out_button.setVisible(not self.busy and bool(self.connection and self.connection.is_signed_in))

    async def test(self, typed_keys: dict[str, str]) -> Connection:
        try:
            reply = await self.services.runs.ask(CheckMcp(self._interface(), typed_keys, self._inputs))
        except StudioError as error:
            if error.code != "sign_in_required":
                raise
            # The runtime's own message would send the user to this dialog.
            message = "The server wants to know who you are. Sign in through your browser, or give it a token."
            raise StudioError(message, code=error.code) from None
        return convert(reply.value, Connection)

    def offered_now(self, connection: Connection) -> Collection[str]:
        return offered_mcp_tools(self.agent, self.chosen_name, [tool.name for tool in connection.tools])

    async def edits(self) -> list[Edit]:
        assert self.connection
        name = self.chosen_name
        agent = self.agent
        project = self.services.workspace.project
        if name in agent.mcp_interfaces and set(self.ticks.ticked) == self.offered_now(self.connection):
            return []  # the author's patterns stay
        edits = offer_mcp_tools(project, agent, name, self.ticks.ticked)
        if self.is_new:
            edits += add_interface(project, "mcp_interfaces", name, self._settings())
        return edits

    def _is_address(self) -> bool:
        if self.is_new:
            return self.target.text().strip().lower().startswith(("http://", "https://"))
        return self._servers[self.chosen_name].url is not None

    def _settings(self) -> dict[str, Any]:
        """Describe the new server as studio.yaml will."""
        target = self.target.text().strip()
        if not target:
            raise StudioError("Give the command that starts the server, or its address.")
        if self._is_address():
            headers = self.token_headers()
            return {"url": target, "headers": headers} if headers else {"url": target}
        settings: dict[str, Any] = {"command": list(command_words([target], self.services.workspace.root))}
        if self.token_variable:
            variable = self.token_carrier.text().strip()
            if not variable:
                raise StudioError("Name the variable in which the server looks for its token, such as GITHUB_TOKEN.")
            check_variable_name(variable)
            settings["env"] = {variable: f"${{{self.token_variable}}}"}
        return settings

    def _interface(self) -> McpInterface:
        if not self.is_new:
            return self._servers[self.chosen_name]
        return convert({"name": self.chosen_name, **self._settings()}, McpInterface)

    async def _sign_in(self) -> None:
        await self.services.runs.ask(SignIn(self._interface()), self._open_browser)
        self.say("Connecting…", "muted")
        await self.connect_now()

    def _open_browser(self, progress: JobProgress) -> None:
        address = progress.name
        if not is_web_link(address):  # the server chooses it, and the system would also open a file or a program
            self.say("The server's sign-in page is not a web address, so it was not opened.", "error")
        elif QDesktopServices.openUrl(QUrl(address)):
            self.say("Finish signing in, in your browser.", "muted")
        else:
            self.say(f"No browser could be opened. Open this address on this computer:\n{address}", "warning")

    async def _sign_out(self) -> None:
        await self.services.runs.ask(SignOut(self._interface()))
        self.forget_test()
        self.say("Signed out.", "muted")
