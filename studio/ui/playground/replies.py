"""The recorded reply and each model's samples, side by side."""

import re
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QScrollArea, QWidget

from studio.core.json_values import as_text
from studio.core.messages import Message
from studio.core.records import CUT_OFF_REASONS
from studio.core.usage import NO_USAGE, format_cost, format_duration
from studio.traces.samples import Sample, SampleGroups
from studio.ui.playground.fields import added_format
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, column, quoted_names, restyle, row, scrolling
from studio.ui.widgets.positions import qt_length
from studio.ui.widgets.styles import joined
from studio.ui.widgets.values import FittedText, WholeText
from studio.util.diffs import diff_blocks

_CARD_WIDTH = 175
_SHOWN_CHARS = 420
_SHOWN_LINES = 8
_MOST_MARKED = 0.6  # of a reply's words. Beyond this it is simply another reply, and marks would be noise
_GoOn = Callable[[Message], object]


def reply_text(reply: Message) -> str:
    """Write a reply in brief: its words, and a line for each call."""
    lines = [reply.text.strip()] if reply.text.strip() else []
    for call in reply.tool_calls:
        arguments = call.parsed_arguments()
        if len(arguments) == 1:
            values = [as_text(value) for value in arguments.values()]
        else:
            values = [f"{name}={as_text(value)}" for name, value in arguments.items()]
        lines.append(f"{call.name}: {', '.join(values)}" if values else call.name)
    return "\n".join(lines)


def _start_of(text: str) -> str:
    return "\n".join(text[:_SHOWN_CHARS].split("\n")[:_SHOWN_LINES])


class ReplyCard(Frame):
    """One group of like replies. Where their wording differs, a button steps through them."""

    def __init__(self, title: str, recorded: Message | None, go_on: _GoOn) -> None:
        super().__init__("card")
        self._recorded = _start_of(reply_text(recorded)) if recorded else ""
        self._wordings: dict[str, Sample] = {}
        self._index = 0
        self._shown = ""
        self.title = ElidedLabel(title, "strong")
        self.count = Label()
        self.text = FittedText(f"Reply of {title}")
        self.text.setFont(theme.code_font(small=True))
        self._figures = ElidedLabel("", "small")
        self._next = Button("", "link", on_click=self._show_next)
        self._whole = Button("Show all", "link", on_click=lambda: WholeText(self, "Reply", self._shown).open())
        for button in (self._next, self._whole):
            button.setFont(theme.font(small=True))
        self._go_on = Button(
            "Go on from this reply", "link", on_click=lambda: go_on(self._sample.reply or Message("assistant"))
        )
        self.setLayout(
            column(
                row(self.title, STRETCH, self.count, spacing=4),
                self.text,
                row(self._whole, self._next, STRETCH, spacing=4),
                STRETCH,
                self._figures,
                row(self._go_on, STRETCH),
                margins=(11, 9, 11, 7),
                spacing=3,
            )
        )
        theme.changed.connect(self._mark_differences)

    @property
    def _sample(self) -> Sample:
        return list(self._wordings.values())[self._index]

    def show_group(self, samples: list[Sample], total: int) -> None:
        """Show a group, which is one of those that `total` samples fell into."""
        for sample in samples:
            self._wordings.setdefault(
                reply_text(sample.reply) if sample.reply else quoted_names(sample.error or ""), sample
            )
        if samples[0].error:
            count, tone = f"{len(samples)} of {total} failed", "error"
        else:
            count = f"{len(samples)} of {total} alike" if len(samples) > 1 else f"1 of {total}"
            tone = "fine" if len(samples) == total else "warning"
        self.count.setText(count if total > 1 or samples[0].error else "")
        restyle(self.count, tone=tone)
        usage = sum((sample.usage for sample in samples), NO_USAGE)
        cost = format_cost(None if usage.cost is None else usage.cost / len(samples)) if usage.tokens else ""
        seconds = format_duration(sum(sample.seconds for sample in samples) / len(samples))
        figures = joined(seconds, cost) + (" each" if len(samples) > 1 else "")
        self._figures.setText(joined(CUT_OFF_REASONS.get(samples[0].finish_reason or ""), figures))
        self._show_wording()

    def _show_next(self) -> None:
        self._index = (self._index + 1) % len(self._wordings)
        self._show_wording()

    def _show_wording(self) -> None:
        text = list(self._wordings)[self._index]
        start = _start_of(text)
        self._next.set_title(f"Wording {self._index + 1} of {len(self._wordings)} ›")
        self._next.setVisible(len(self._wordings) > 1)
        self._whole.setVisible(start != text)
        self._go_on.setVisible(bool(self._sample.reply and text))
        if text != self._shown or not text:
            self._shown = text
            self.text.setPlainText((text if start == text else f"{start}…") or "An empty reply")
            self._mark_differences()

    def _mark_differences(self) -> None:
        """Mark the words that the recorded reply does not have."""
        if not (self._recorded and self._wordings and self._sample.reply):
            return
        words = list(re.finditer(r"\S+", _start_of(self._shown)))
        blocks = diff_blocks(self._recorded.split(), [word[0] for word in words])
        added = [block for block in blocks if block.changed and block.new]
        if sum(len(block.new) for block in added) > _MOST_MARKED * len(words):
            return
        cursor = QTextCursor(self.text.document())
        for block in added:
            end = words[block.new_start + len(block.new) - 1].end()
            cursor.setPosition(self._position(words[block.new_start].start()))
            cursor.setPosition(self._position(end), QTextCursor.MoveMode.KeepAnchor)
            cursor.mergeCharFormat(added_format())

    def _position(self, offset: int) -> int:
        return qt_length(self._shown[:offset].replace("\r\n", "\n"))


class ModelColumn(QWidget):
    """One model's samples, a card for each group, the largest first."""

    def __init__(self, title: str, recorded: Message | None, go_on: _GoOn) -> None:
        super().__init__()
        self.cards: list[ReplyCard] = []
        self._title = title
        self._recorded = recorded
        self._go_on = go_on
        self._groups = SampleGroups()
        self._card_of: dict[int, ReplyCard] = {}  # by the id of a group's list
        self._status = Label("Waiting for a reply…", "muted", wrap=True)
        words = column(ElidedLabel(title, "strong"), self._status, STRETCH, margins=(11, 9, 11, 9), spacing=3)
        self._waiting = Frame("card", words)
        self._column = column(self._waiting, spacing=6)
        self.setLayout(self._column)
        self.setMinimumWidth(_CARD_WIDTH)

    def add(self, sample: Sample) -> None:
        self._waiting.hide()
        self._groups.add(sample)
        groups = self._groups.groups
        total = sum(map(len, groups))
        self.cards = []
        for index, group in enumerate(groups):
            if id(group) not in self._card_of:
                self._card_of[id(group)] = ReplyCard(self._title, self._recorded, self._go_on)
            card = self._card_of[id(group)]
            if self._column.indexOf(card) != index:
                self._column.insertWidget(index, card)
            card.show_group(group, total)
            self.cards.append(card)

    def give_up(self) -> None:
        self._status.setText("No reply came.")


class Replies(QScrollArea):
    """A column for the recorded reply, and one for each model. It is as tall as they are, up to a limit."""

    go_on_wanted = Signal(object)  # a `Message`

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Replies")
        self.recorded: ModelColumn | None = None
        self.columns: dict[str, ModelColumn] = {}
        self._tallest = 200
        self.hide()

    def begin(self, recorded: Sample | None, models: list[str]) -> None:
        """Start afresh, with an empty column for each model."""
        reply = recorded.reply if recorded else None
        go_on = self.go_on_wanted.emit
        self.columns = {model: ModelColumn(model, reply, go_on) for model in models}
        self.recorded = ModelColumn("Recorded", None, go_on) if recorded else None
        shown = [part for part in (self.recorded, *self.columns.values()) if part]
        page = QWidget()
        parts = row(margins=(14, 0, 14, 12))
        for part in shown:
            parts.addWidget(part, 1)
        page.setLayout(parts)
        if self.recorded and recorded:
            self.recorded.add(recorded)
        scrolling(self, page)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.setVisible(bool(shown))
        self._fit()

    def limit_height(self, tallest: int) -> None:
        self._tallest = tallest
        self._fit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:  # a scroll area watches its page
            self._fit()
        return super().eventFilter(watched, event)

    def _fit(self) -> None:
        if page := self.widget():
            needs_bar = page.minimumSizeHint().width() > self.width()
            bar = self.horizontalScrollBar().sizeHint().height() if needs_bar else 0
            self.setFixedHeight(min(page.sizeHint().height() + bar, self._tallest))
