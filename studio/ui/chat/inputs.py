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
    """List the agent's own inputs and then, as optional, those that only the agents below it declare."""
    found = {
        input_def.name: input_def for input_def in sorted(agent.inputs, key=lambda input_def: not input_def.required)
    }
    for below in agents_reached(team, agent.id):
        for input_def in below.inputs:
            found.setdefault(input_def.name, InputDef(input_def.name, False, input_def.annotation))
    return list(found.values())


class InputsDialog(Dialog):
    """Asks for the values of an agent's inputs."""

    def __init__(self, parent: QWidget, title: str, inputs: list[InputDef], given: Mapping[str, Any], accept: str):
        super().__init__(parent, title, accept)
        self.fields = {input_def.name: QLineEdit(as_text(given.get(input_def.name, ""))) for input_def in inputs}
        self._given = given
        self._required = [input_def.name for input_def in inputs if input_def.required]
        self._introduce()
        for input_def in inputs:
            hint = ", ".join(filter(None, (input_def.annotation, "required" if input_def.required else "optional")))
            if is_secret(input_def.name, given.get(input_def.name)):
                self.fields[input_def.name].setEchoMode(QLineEdit.EchoMode.Password)
                hint += ", secret"
            self.add_field(input_def.name, self.fields[input_def.name], hint)
            self.fields[input_def.name].textChanged.connect(self._check)
        if inputs:
            self.fields[inputs[0].name].setFocus()
        self._check()

    @property
    def values(self) -> dict[str, Any]:
        """The values that are filled in. One that the user did not change keeps its type."""
        values: dict[str, Any] = {}
        for name, field in self.fields.items():
            text = field.text().strip()
            if text:
                is_unchanged = name in self._given and text == as_text(self._given[name])
                values[name] = self._given[name] if is_unchanged else text
        return values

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
    """Edits the inputs of a chat that has begun. Its button says whether the chat goes on, or a new one starts."""

    def __init__(self, parent: QWidget, title: str, inputs: list[InputDef], given: Mapping[str, Any]) -> None:
        declared = {input_def.name for input_def in inputs}
        others = [InputDef(name, False, "") for name in given if name not in declared]
        super().__init__(parent, title, [*inputs, *others], given, "Save")

    def _check(self) -> None:
        super()._check()
        renewed = renewals(self._given, self.values)
        if renewed is None:
            self.accept_button.set_title("Start New Chat")
        else:
            self.accept_button.set_title("Renew" if renewed else "Save")
