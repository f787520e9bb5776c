"""Which models the playground asks, and how many times each."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from studio.project.definitions import LlmInterface
from studio.ui.form.picker import pick
from studio.ui.widgets import STRETCH, Button, plain_tooltip, row
from studio.ui.widgets.rows import Row
from studio.util.wording import counted, one_line

_COUNTS = (1, 3, 5, 10, 20)
_FIRST_COUNT = 3


class Choices(QWidget):
    """A chip for each chosen model, a link that adds one, and the number of samples."""

    def __init__(self, first: str, interfaces: Callable[[], Mapping[str, LlmInterface]]) -> None:
        super().__init__()
        self.count = _FIRST_COUNT
        self._interfaces = interfaces
        self._chips: dict[str, Button] = {}
        self._chip_row = row(spacing=5)
        self._add = Button("+ Model", "link", on_click=self._pick)
        self._count = Button(counted(self.count, "sample"))
        self._count.setToolTip(plain_tooltip("How many times each model is asked"))
        menu = QMenu(self)
        for count in _COUNTS:
            menu.addAction(counted(count, "sample"), partial(self.set_count, count))
        self._count.setMenu(menu)
        self.setLayout(row(self._chip_row, self._add, STRETCH, self._count, spacing=6))
        if first:
            self.add_model(first)

    @property
    def models(self) -> list[str]:
        return list(self._chips)

    def set_count(self, count: int) -> None:
        self.count = count
        self._count.set_title(counted(count, "sample"))

    def add_model(self, name: str) -> None:
        if name not in self._chips:
            chip = Button(f"{one_line(name, 24)}  ×", "chip", on_click=partial(self._remove, name))
            chip.setAccessibleName(f"Remove the model {name}")
            chip.setToolTip(plain_tooltip(name))
            chip.setMinimumWidth(30)
            self._chips[name] = chip
            self._chip_row.addWidget(chip)

    def _remove(self, name: str) -> None:
        self._add.setFocus()
        self._chips.pop(name).deleteLater()

    def _pick(self) -> None:
        def typed(name: str) -> list[Row]:
            return [Row(partial(self.add_model, name), name, "model", "model")] if "/" in name else []

        rows = [
            Row(partial(self.add_model, name), name, "model", "model", detail=interface.model or "scripted")
            for name, interface in self._interfaces().items()
            if name not in self._chips
        ]
        pick(self._add, "A model of the project, or provider/model", rows, typed)
