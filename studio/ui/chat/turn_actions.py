"""What the user can do with one turn, and the row of buttons that offers it.

To add an action, give one more `TurnAction` to `RunController.add_turn_action`:

    TurnAction("chat.words", "Count the Words", count_words, offered=lambda state: bool(state.turn.answer))

It becomes a button under each turn that it is offered for, and a menu item that acts on the latest turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from studio.ui.client.turns import TurnState
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, row

Place = Literal["answer", "note"]


@dataclass(frozen=True)
class TurnAction:
    """One command on a turn."""

    id: str  # of its `Action`
    title: str
    run: Callable[[TurnState], object]  # may be async
    offered: Callable[[TurnState], bool]
    icon: str = ""  # without one, its button is a link with the title
    checked: Callable[[TurnState], bool] | None = None
    places: tuple[Place, ...] = ("answer",)  # under the answer, under the note of its rating, or both
    shortcut: str = ""


class ActionRow(QWidget):
    """The buttons of one turn at one place. Each is made when it is first offered."""

    def __init__(self, state: TurnState, place: Place, run: Callable[[TurnAction, TurnState], object]) -> None:
        super().__init__()
        self._state = state
        self._place = place
        self._run = run
        self._buttons: dict[str, Button] = {}
        self._row = row(STRETCH, spacing=2)
        self.setLayout(self._row)

    def refresh(self, actions: Sequence[TurnAction]) -> None:
        position = 0
        has_any = False
        for action in actions:
            is_offered = self._place in action.places and action.offered(self._state)
            if is_offered and action.id not in self._buttons:
                self._buttons[action.id] = self._button(action)
                self._row.insertWidget(position, self._buttons[action.id])
            if button := self._buttons.get(action.id):
                position += 1
                button.setVisible(is_offered)
                if action.checked:
                    is_checked = action.checked(self._state)
                    button.setChecked(is_checked)
                    button.set_icon(action.icon, "accent" if is_checked else "")
            has_any |= is_offered
        self.setVisible(has_any)

    def minimumSizeHint(self) -> QSize:
        """Ask for no width, so that many buttons cannot push the chat's text out of sight."""
        return QSize(0, super().minimumSizeHint().height())

    def _button(self, action: TurnAction) -> Button:
        variant = "icon" if action.icon else "link"
        button = Button(action.title, variant, icon=action.icon, on_click=partial(self._run, action, self._state))
        button.setCheckable(action.checked is not None)
        button.setFont(theme.font(small=True))
        return button
