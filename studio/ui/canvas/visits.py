"""What one turn did at each card."""

from msgspec import Struct

from studio.core.usage import NO_USAGE, Usage, format_cost, format_duration
from studio.ui.canvas.cards import Card
from studio.ui.widgets.styles import joined
from studio.util.wording import counted

Actor = tuple[str, str]  # an agent's id, and the name of its worker or spawner, or ""


class Visit(Struct):
    """The runs of one agent for one caller. Time and cost include its sub-agents, and errors do not."""

    first_run_id: str
    runs: int = 0
    seconds: float = 0.0
    usage: Usage = NO_USAGE
    errors: int = 0
    first_error_id: str | None = None

    @property
    def figures(self) -> str:
        runs = counted(self.runs, "run") if self.runs > 1 else ""
        return joined(runs, format_duration(self.seconds), format_cost(self.usage.cost))

    @property
    def text(self) -> str:
        return joined(self.figures, counted(self.errors, "error") if self.errors else "")

    def add_error(self, span_id: str) -> None:
        self.errors += 1
        self.first_error_id = self.first_error_id or span_id


Visits = dict[tuple[Actor | None, Actor], Visit]  # by caller and agent; the turn's top run has no caller


def actor_at(card: Card) -> Actor:
    return card.agent_id, "" if card.kind == "agent" else card.title


def visit_at(visits: Visits, card: Card) -> Visit | None:
    """Find the runs that a card stands for. A linked agent has several cards, and only its caller's counts."""
    if card.kind == "missing":
        return None
    if card.parent and visit_at(visits, card.parent):
        return visits.get((actor_at(card.parent), actor_at(card)))
    return None if card.linked else visits.get((None, actor_at(card)))
