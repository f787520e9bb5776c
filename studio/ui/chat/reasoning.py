"""What a model thought before it replied."""

from PySide6.QtWidgets import QWidget

from studio.ui.widgets import STRETCH, Button, column, row
from studio.ui.widgets.values import FittedText, WholeText

_STREAMED_CHARS = 700  # only the end is shown while it grows, so that a long thought costs no more than a short one
_STREAMED_LINES = 8
_SHOWN_CHARS = 4000


class ReasoningView(QWidget):
    """A model call's reasoning. It is open while it streams and folded afterwards, unless the user has chosen."""

    def __init__(self) -> None:
        super().__init__()
        self._whole = ""
        self._is_streaming = False
        self._user_opened: bool | None = None
        self.toggle = Button("", "link", on_click=self._toggle)
        self.toggle.setProperty("tone", "muted")
        self.text = FittedText("Reasoning")
        self.text.setProperty("tone", "muted")
        self.show_all = Button("Show all", "link", on_click=lambda: WholeText(self, "Reasoning", self._whole).open())
        self._body = column(self.text, margins=(18, 0, 0, 0))
        self.setLayout(column(row(self.toggle, STRETCH, self.show_all), self._body, spacing=3))
        self._draw()

    @property
    def is_open(self) -> bool:
        return self._is_streaming if self._user_opened is None else self._user_opened

    def follow(self, text: str, is_streaming: bool) -> None:
        if (text, is_streaming) != (self._whole, self._is_streaming):
            self._whole = text
            self._is_streaming = is_streaming
            self._draw()

    def _toggle(self) -> None:
        self._user_opened = not self.is_open
        self._draw()

    def _draw(self) -> None:
        self.toggle.set_title("Thinking…" if self._is_streaming else "Reasoning")
        self.toggle.set_icon("chevron-down" if self.is_open else "chevron-right")
        self.text.setVisible(self.is_open)
        whole = self._whole.strip()
        shown = _end_of(whole) if self._is_streaming else whole[:_SHOWN_CHARS]
        self.show_all.setVisible(self.is_open and shown != whole)
        if self.is_open:
            self.text.setPlainText(shown)


def _end_of(text: str) -> str:
    end = "\n".join(text[-_STREAMED_CHARS:].split("\n")[-_STREAMED_LINES:])
    return text if end == text else f"…{end.lstrip()}"
