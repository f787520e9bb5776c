"""Asking for an agent's inputs before a chat starts."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtWidgets import QLineEdit, QWidget

from studio.core.json_values import as_text
from studio.project.definitions import AgentDef, InputDef, Team
from studio.project.uses import agents_reached
from studio.traces.export.secret_inputs import is_secret_name
from studio.ui.client.secret_inputs import is_secret, renewals
from studio.ui.widgets import Dialog, Label


def inputs_of(team: Team, agent: AgentDef) -> list[InputDef]:
    """The agent's own, then, as optional, those that only the agents below it declare."""
    found = {one.name: one for one in sorted(agent.inputs, key=lambda one: not one.required)}
    for below in agents_reached(team, agent.id):
        for one in below.inputs:
            found.setdefault(one.name, InputDef(one.name, False, one.annotation))
    return list(found.values())


class InputsDialog(Dialog):
    def __init__(self, parent: QWidget, title: str, inputs: list[InputDef], given: Mapping[str, Any], accept: str):
        super().__init__(parent, title, accept)
        self.fields = {one.name: QLineEdit(as_text(given.get(one.name, ""))) for one in inputs}
        self._given = given
        self._required = [one.name for one in inputs if one.required]
        self._introduce()
        for one in inputs:
            hint = ", ".join(filter(None, (one.annotation, "required" if one.required else "optional")))
            if is_secret(one.name, given.get(one.name)):
                self.fields[one.name].setEchoMode(QLineEdit.EchoMode.Password)
                hint += ", secret"
            self.add_field(one.name, self.fields[one.name], hint)
            self.fields[one.name].textChanged.connect(self._check)
        if inputs:
            self.fields[inputs[0].name].setFocus()
        self._check()

    @property
    def values(self) -> dict[str, Any]:
        """One that was left alone keeps its type."""
        typed = {name: text for name, field in self.fields.items() if (text := field.text().strip())}
        return typed | {name: value for name, value in self._given.items() if typed.get(name) == as_text(value)}

    def _introduce(self) -> None:
        about = "They reach every sub-agent, and stay the same for the whole chat."
        if any(map(is_secret_name, self.fields)):
            about += " Only a secret can be renewed later."
        self.body.addWidget(Label(about, "muted", wrap=True))

    def _is_complete(self) -> bool:
        return all(name in self.values for name in self._required)

    def _check(self) -> None:
        self.accept_button.setEnabled(self._is_complete())


class OpenChatInputsDialog(InputsDialog):
    """For a chat that has begun. Its button says whether the chat goes on, or a new one starts."""

    def __init__(self, parent: QWidget, title: str, inputs: list[InputDef], given: Mapping[str, Any]) -> None:
        declared = {one.name for one in inputs}
        others = [InputDef(name, False, "") for name in given if name not in declared]
        super().__init__(parent, title, [*inputs, *others], given, "Save")

    def _check(self) -> None:
        super()._check()
        renewed = renewals(self._given, self.values)
        if renewed is None:
            self.accept_button.set_title("Start New Chat")
        else:
            self.accept_button.set_title("Renew" if renewed else "Save")
