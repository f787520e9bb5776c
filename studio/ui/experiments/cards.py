"""A card for each variant: its pass rate, its verdict and what it costs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from studio.traces.experiments.records import Variant, VariantRecord, VariantScore
from studio.ui.experiments.wording import VERDICT_TONES, figures_of, origin_of, percent
from studio.ui.form.parts import discard
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, Chip, ElidedLabel, Frame, Label, column, plain_tooltip, restyle, row
from studio.ui.widgets.styles import joined
from studio.util.wording import counted, one_line

_IN_A_ROW = 4
_VERDICT_HELP = {
    "better": "It passes more rows than the baseline, by more than chance explains.",
    "worse": "It passes fewer rows than the baseline, by more than chance explains.",
    "unclear": "Chance could explain the difference. More rows would tell.",
}


class CardContent(NamedTuple):
    """What one card shows."""

    record: VariantRecord
    score: VariantScore | None  # None until it has run
    is_baseline: bool
    counts_changes: bool  # of past chats, which neither pass nor fail
    is_planned: bool  # for the next run
    is_applied: bool  # its edits are in the project


@dataclass(frozen=True)
class VariantLinks:
    """What the buttons of a card do."""

    apply: Callable[[Variant], object]
    edit: Callable[[Variant], object]
    remove: Callable[[Variant], object]
    restore: Callable[[Variant], object]


class VariantCards(QWidget):
    """The cards, side by side."""

    def __init__(self, links_to: VariantLinks) -> None:
        super().__init__()
        self.cards: list[VariantCard] = []
        self._links_to = links_to
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(14, 0, 14, 6)
        self._grid.setSpacing(10)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def show_cards(self, contents: list[CardContent], *, can_change: bool) -> None:
        while len(self.cards) > len(contents):
            discard(self.cards.pop())
        while len(self.cards) < len(contents):
            self.cards.append(VariantCard(self._links_to))
            self._grid.addWidget(self.cards[-1], *divmod(len(self.cards) - 1, _IN_A_ROW))
        for number in range(_IN_A_ROW):
            self._grid.setColumnStretch(number, int(number < max(len(contents), 2)))
        for card, content in zip(self.cards, contents, strict=True):
            card.show_content(content, can_change=can_change)


class VariantCard(Frame):
    """One variant's card."""

    def __init__(self, links_to: VariantLinks) -> None:
        super().__init__("card")
        self._variant = Variant("", "current")
        self._shown: object = None
        self.name = ElidedLabel("", "strong")
        self.origin = Chip()
        self.origin.setMinimumWidth(30)
        self.rate = Label("", "figure")
        self.verdict = Label("", "strong")
        self.counts = ElidedLabel()
        self.interval = IntervalBar()
        self.figures = ElidedLabel("", "muted")
        self._apply = Button("Apply to the project", "link", on_click=lambda: links_to.apply(self._variant))
        self._applied = Label("Applied", tone="fine")
        self._edit = Button("Edit", "link", on_click=lambda: links_to.edit(self._variant))
        self._remove = Button("Remove", "icon", icon="close", on_click=lambda: links_to.remove(self._variant))
        self._restore = Button("Run it again", "link", on_click=lambda: links_to.restore(self._variant))
        top = row(self.name, self.origin, STRETCH, self._edit, self._restore, self._remove, spacing=8)
        top.addStrut(24)
        result = row(self.rate, row(self.verdict, self.counts, STRETCH, spacing=4), spacing=10)
        bottom = row(self.figures, STRETCH, self._apply, self._applied, spacing=6)
        bottom.addStrut(20)
        self.setLayout(column(top, result, self.interval, bottom, margins=(14, 8, 12, 10), spacing=3))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def show_content(self, content: CardContent, *, can_change: bool) -> None:
        if (content, can_change) == self._shown:
            return
        self._shown = content, can_change
        variant = self._variant = content.record.variant
        self.name.setText(variant.name)
        self.origin.setText("baseline" if content.is_baseline else one_line(origin_of(variant), 36))
        self.origin.setToolTip(plain_tooltip(_provenance(content)))
        self._show_score(content)
        is_own = can_change and variant.kind not in ("current", "recorded")
        self._edit.setVisible(is_own and content.is_planned)
        self._remove.setVisible(is_own and content.is_planned)
        self._restore.setVisible(is_own and not content.is_planned and not content.is_applied)
        self._apply.setVisible(can_change and bool(variant.edits) and not content.is_applied)
        self._applied.setVisible(content.is_applied)
        self._edit.setAccessibleName(f"Edit {variant.name}")
        self._remove.set_title(f"Leave {variant.name} out of the next run")
        self._apply.setAccessibleName(f"Apply {variant.name} to the project")

    def _show_score(self, content: CardContent) -> None:
        score = content.score
        verdict = counts = ""
        rate = "–"
        if score is None:
            counts = "Not run yet"
        elif content.counts_changes and content.is_baseline:
            rate, counts = f"{score.total:,}", "chats as they went"
        elif content.counts_changes:
            rate, counts = f"{score.total - score.passed:,}", f"of {score.total:,} changed"
        elif score.total:
            rate, counts = percent(score.pass_rate), f"{score.passed:,} of {score.total:,}"
            if not content.is_baseline:
                verdict = score.verdict
                counts = f"· {len(score.fixed):,} fixed, {len(score.regressed):,} regressed"
        self.rate.setText(rate)
        restyle(self.rate, tone="muted" if rate == "–" else "")
        self.verdict.setText(verdict.capitalize())
        self.verdict.setVisible(bool(verdict))
        self.counts.setText(joined(counts, f"{score.errors:,} could not run" if score and score.errors else ""))
        for label in (self.verdict, self.counts):
            restyle(label, tone=VERDICT_TONES.get(verdict, "muted"))
            label.setToolTip(plain_tooltip(_explanation(score) if score and verdict else self.counts.text()))
        self.interval.show_interval(score.interval if score and score.total and not content.counts_changes else None)
        figures = figures_of(score) if score else []
        self.figures.setText(joined(*figures[: 2 if content.record.variant.edits else 3]))
        self.figures.setVisible(bool(self.figures.text()))
        self.figures.setToolTip(plain_tooltip(f"{joined(*figures)}\nThe cost counts reused replies too."))


class IntervalBar(QWidget):
    """A line from 0 to 100%, with a bar where the true pass rate probably lies."""

    def __init__(self) -> None:
        super().__init__()
        self._interval: tuple[float, float] | None = None
        self.setFixedHeight(16)

    def show_interval(self, interval: tuple[float, float] | None) -> None:
        self._interval = interval
        text = "With 95% confidence, from {} to {} pass".format(*map(percent, interval)) if interval else ""
        self.setAccessibleName(text)
        self.setToolTip(plain_tooltip(text))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(0, 7, self.width(), 2, theme.color("line"))
            if self._interval:
                low, high = self._interval
                room = self.width() - 8  # so that the narrowest bar is still a dot
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.color("accent"))
                painter.drawRoundedRect(QRectF(low * room, 4, (high - low) * room + 8, 8), 4, 4)


def _explanation(score: VariantScore) -> str:
    counts = f"{score.passed:,} of {counted(score.total, 'run')} passed."
    return f"{counts} {_VERDICT_HELP[score.verdict]} (p = {score.p_value or 0:.2g})"


def _provenance(content: CardContent) -> str:
    """List what a variant is made of, and the revision and models that it ran on."""
    record = content.record
    lines = [record.variant.source, *(edit.path for edit in record.variant.edits)]
    if record.revision:
        lines.append(f"Revision {record.revision[:10]}" + (", with changes" if record.modified else ""))
    if content.score and content.score.models:
        lines.append(f"Models: {', '.join(content.score.models)}")
    return "\n".join(filter(None, lines))
