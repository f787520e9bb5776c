"""Running a sub-agent by itself, in a chat of its own."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtWidgets import QWidget

from studio.project.definitions import AgentDef, InputDef, Team
from studio.ui.chat.inputs import InputsDialog, inputs_of
from studio.ui.debug.step_editor import TextField


class AloneDialog(InputsDialog):
    """Asks for the goal and the inputs with which a sub-agent is to run by itself."""

    def __init__(self, parent: QWidget, team: Team, agent: AgentDef, goal: str, given: Mapping[str, Any]) -> None:
        self._given_goal = goal
        self.field = TextField("Goal", goal, "What its caller would ask of it")
        super().__init__(parent, f"Run {agent.name} alone", _inputs(team, agent, given), given, "Run")
        self.field.textChanged.connect(self._check)
        self.field.submitted.connect(self.accept_button.click)
        self.field.setFocus()

    @property
    def goal(self) -> str:
        return (self._given_goal if self.field.change is None else self.field.text).strip()

    def _introduce(self) -> None:
        self.add_field("Goal", self.field)

    def _is_complete(self) -> bool:
        return super()._is_complete() and bool(self.goal)


def _inputs(team: Team, agent: AgentDef, given: Mapping[str, Any]) -> list[InputDef]:
    """List the agent's inputs, with those that would have reached it from the agents above."""
    found = {input_def.name: input_def for input_def in inputs_of(team, agent)}
    above = agent
    while parent := team.agents.get(above.parent_id or ""):
        above = parent
        for input_def in parent.inputs:
            found.setdefault(input_def.name, InputDef(input_def.name, False, input_def.annotation))
    return [*found.values(), *(InputDef(name, False, "") for name in given if name not in found)]
