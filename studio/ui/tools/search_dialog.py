"""Try a search: the passages that an agent would be given for a query, with their scores."""

from msgspec import convert
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QScrollArea, QWidget

from studio.core.usage import format_cost, format_tokens
from studio.knowledge.passages import Hit
from studio.project.definitions import AgentDef
from studio.protocol.messages import TrySearch
from studio.protocol.searches import SearchResult
from studio.ui.tools.services import ToolServices
from studio.ui.tools.work_dialog import WorkDialog
from studio.ui.widgets import STRETCH, EmptyState, Frame, Label, column, row, scrolling
from studio.ui.widgets.values import FittedText
from studio.util.wording import counted

_MAX_UNREADABLE_SHOWN = 3


class SearchDialog(WorkDialog):
    """A query above, and its passages below. The window stays usable, so a reference can be edited meanwhile."""

    def __init__(self, services: ToolServices, agent: AgentDef) -> None:
        super().__init__(services.window, services.actions, f"Try a search of {agent.name}", "Search", "Close")
        self._services = services
        self._agent_id = agent.id
        self.query = QLineEdit()
        self.query.textChanged.connect(self.show_state)
        self._results = QScrollArea()
        self._results.setAccessibleName("Passages")
        self.add_field("Query", self.query, "as the model would write it")
        for part in (self.message, self.progress, self._results):
            self.body.addWidget(part)
        self.layout().setStretchFactor(self.body, 1000)  # type: ignore[union-attr]
        how = f"keywords and meaning, and calls {agent.embeddings}" if agent.embeddings else "keywords"
        scrolling(self._results, EmptyState("No search yet", f"It searches by {how}.", icon="reference"))
        self.resize(min(780, services.window.width() - 60), min(640, services.window.height() - 80))
        self.show_state()
        self.query.setFocus()

    def accept(self) -> None:
        self.start("Searching… New references are read first.", self._search)

    def show_state(self) -> None:
        super().show_state()
        self.accept_button.setEnabled(not self.busy and bool(self.query.text().strip()))

    def focus_after_work(self) -> QWidget:
        return self.query

    async def _search(self) -> None:
        scrolling(self._results, QWidget())  # an error must not stand above another query's passages
        if not await self._services.preflight.check():
            self.say("Nothing was searched, because the project is not saved.", "error")
            return
        reply = await self._services.runs.ask(TrySearch(self._agent_id, self.query.text()))
        result = convert(reply.value, SearchResult)
        self.say(_summary(result), "warning" if result.unreadable else "muted")
        if result.hits:
            cards = column(*map(PassageCard, result.hits), STRETCH, margins=(0, 0, 6, 0), spacing=8)
            scrolling(self._results, Frame("", cards))
        else:
            scrolling(self._results, EmptyState("No passage matches", "Try other words.", icon="reference"))


class PassageCard(Frame):
    """One passage, under its source and its scores."""

    def __init__(self, hit: Hit) -> None:
        super().__init__("card")
        self.source = Label(
            " · ".join(filter(None, [hit.path.partition("/References/")[2], hit.passage.place])), "strong", wrap=True
        )
        self.scores = Label(_scores(hit), "muted")
        self.source.setMinimumWidth(1)  # or a long name would push the scores out of sight
        self.text = FittedText("Passage")
        self.text.setPlainText(hit.passage.text)
        self.setAccessibleName(hit.citation)
        top = row(self.source, self.scores)
        top.setStretchFactor(self.source, 1)
        top.setAlignment(self.scores, Qt.AlignmentFlag.AlignTop)
        self.setLayout(column(top, self.text, margins=(12, 10, 12, 10), spacing=6))


def _scores(hit: Hit) -> str:
    scores = f"score {hit.score:.2f} · keywords {hit.keyword_score:.2f}"
    return scores if hit.similarity is None else f"{scores} · meaning {hit.similarity:.2f}"


def _summary(result: SearchResult) -> str:
    line = f"Searched {counted(result.passages, 'passage')}."
    if result.embedded:
        line += f" {result.embedded:,} had to be embedded first."
    if result.usage.tokens:
        line += f" {format_tokens(result.usage)} tokens · {format_cost(result.usage.cost)}"
    lines = [line]
    for path, cause in list(result.unreadable.items())[:_MAX_UNREADABLE_SHOWN]:
        lines.append(f"{path.rpartition('/')[2]} is left out. {cause}")
    if (more := len(result.unreadable) - _MAX_UNREADABLE_SHOWN) > 0:
        lines.append(f"…and {more:,} more.")
    return "\n".join(lines)
