"""One turn as the window knows it. A live turn and a stored one are read the same way: from their spans."""

from collections.abc import Iterable, Iterator

from studio.core import step_path
from studio.core.events import Paused, SpanChanged
from studio.core.records import CODE_PREFIX, OPEN, Question, Span, Turn
from studio.core.step_path import ROOT, StepPath, background_run_of, parent_id_of
from studio.core.steps import AgentRun, Steps
from studio.core.usage import NO_USAGE
from studio.store.finalize import open_questions
from studio.store.journal import Journal
from studio.traces.search import ERRORS, run_of
from studio.traces.timing import QUESTIONS
from studio.traces.tree import SpanTree

PLAN_TOOL = "enter_plan_mode"
TODO_LISTS = ("todo_write", PLAN_TOOL)
WIDGETS = ("show_widget",)
_NOTABLE = frozenset((*QUESTIONS, *TODO_LISTS, *WIDGETS))
StepEvent = SpanChanged | Paused


class TurnState:
    """A turn's record and its tree of spans, with what the panels often ask of them."""

    def __init__(self, journal: Journal, turn: Turn, spans: Iterable[Span] = ()) -> None:
        self.journal = journal
        self.turn = turn
        self.text = ""  # streamed so far; the answer is in `turn` once it has ended
        self.reasoning: dict[str, list[str]] = {}  # the pieces streamed so far, by running model call
        self.live = False  # this window's worker is running it
        self.is_loading = False  # it is large, and has only its top span until the others have been read
        self._agent_ids: dict[str, str | None] = {}
        self.load(spans)

    @property
    def id(self) -> str:
        return self.turn.id

    @property
    def root(self) -> Span | None:
        return self.tree.spans.get(self.id)

    @property
    def active(self) -> bool:
        """Whether a clock is running in it."""
        return any(span.status == "running" for span in self.open.values())

    @property
    def can_be_a_test(self) -> bool:
        has_started = bool(self.root and self.tree.children(self.root))
        return has_started and self.turn.status in ("done", "failed") and not self.turn.task_id and not self.in_code

    @property
    def in_code(self) -> bool:
        """Whether its agent is defined in a program, so that the window can show it but not run it."""
        return bool(self.root and (self.agent_id_of(self.root) or "").startswith(CODE_PREFIX))

    def paused(self) -> list[Span]:
        """List the paused steps, also those of another window's debugger."""
        return [span for span in self.open.values() if span.status == "paused"]

    def agent_id_of(self, span: Span) -> str | None:
        """Find the agent of the run that the span is, or is a step of."""
        run = run_of(self.tree, span) or span
        if run.id not in self._agent_ids:
            step = self.journal.step(run.id)
            if isinstance(step, AgentRun):
                self._agent_ids[run.id] = step.agent_id
        return self._agent_ids.get(run.id)

    def load(self, spans: Iterable[Span]) -> None:
        self.tree = SpanTree(spans)
        known = self.tree.spans.values()
        self.open = {span.id: span for span in known if span.status in OPEN}
        self._failed = {span.id: span for span in known if span.status in ERRORS}
        self.pauses: dict[str, Paused] = {}
        self.scripted = any(span.scripted for span in known)
        reused = [span.usage for span in known if span.reused and span.usage]
        self.reused = sum(reused, NO_USAGE)  # paid for before a fork
        self.edited = any(span.edited for span in known)
        self.latest = max((span.ended or span.started for span in known), default=self.turn.started)
        self._notable = {span.id: span for span in known if span.name in _NOTABLE}

    def take_spans(self, loaded: "TurnState") -> None:
        """Take over all that `load` made in another state of the same turn."""
        self.tree = loaded.tree
        self.open = loaded.open
        self.scripted = loaded.scripted
        self.reused = loaded.reused
        self.edited = loaded.edited
        self.latest = loaded.latest
        self._failed = loaded._failed
        self._notable = loaded._notable

    def apply(self, event: StepEvent) -> bool:
        """Take in what has happened to a step. Returns whether the step is new."""
        if isinstance(event, SpanChanged):
            return self.put(event.span)
        self.pauses[event.span_id] = event
        return False

    def put(self, span: Span) -> bool:
        """Add a span or update it. Returns whether it is new."""
        new = self.tree.put(span)
        span = self.tree.spans[span.id]
        if span.status in OPEN:
            self.open[span.id] = span
        else:
            self.open.pop(span.id, None)
        if span.status in ERRORS:
            self._failed[span.id] = span
        else:
            self._failed.pop(span.id, None)
        self.reasoning.pop(span.id, None)  # a model call changes when it ends or tries again
        if span.status != "paused":
            self.pauses.pop(span.id, None)
        if span.name in _NOTABLE:
            self._notable[span.id] = span
        self.scripted |= span.scripted
        self.edited |= span.edited
        self.latest = max(self.latest, span.ended or span.started)
        return new

    def named(self, names: tuple[str, ...]) -> list[Span]:
        """List the steps of QUESTIONS, TODO_LISTS or WIDGETS, at any depth, the oldest first."""
        spans = [span for span in self._notable.values() if span.name in names and span.kind != "agent"]
        return sorted(spans, key=lambda span: span.started)

    def errors_within(self, span: Span) -> list[Span]:
        """List the steps at or below the span where something went wrong, the oldest first.

        A step that failed along with one inside it is left out, so that each error counts once.
        """
        failed = [step for step in self._failed.values() if step_path.is_within(step.id, span.id)]
        passed_on = {step.parent_id for step in failed}
        return sorted((step for step in failed if step.id not in passed_on), key=lambda step: step.started)

    def child_run(self, call: Span) -> Span | None:
        return next((span for span in self.tree.children(call) if span.kind == "agent"), None)

    def runs_open_below(self, run: Span) -> list[Span]:
        """List the innermost runs that the run is waiting for."""
        runs = [
            span for span in self.open.values() if span.kind == "agent" and step_path.in_same_scope(span.id, run.id)
        ]
        callers = {parent_id_of(parent_id_of(span.id)) for span in runs}
        return [span for span in runs if span.id not in callers and span.id != run.id]

    def agents_above(self, span: Span) -> list[str]:
        """List the names of the agents above the span, from the top-level one down."""
        return [above.name for above in self.tree.ancestors(span) if above.kind == "agent"][::-1]

    def user_facing_steps(self, run: Span | None = None) -> Iterator[Span]:
        """Yield the model and tool calls of the runs that speak to the user: the top one and those it delegates to."""
        run = run or self.root
        if run is None:
            return
        for span in self.tree.children(run):
            if span.kind != "hook":
                yield span
            if span.name == "delegate" and (child := self.child_run(span)):
                yield from self.user_facing_steps(child)

    def waiting_steps(self) -> Steps:
        spans = [span for span in self.open.values() if span.status == "waiting" and span.kind != "agent"]
        return {span.path: step for span in spans if (step := self.journal.step(span.id))}


def agent_name(agent_id: str) -> str:
    """Take an agent's name from its id. The agent need not be in the project."""
    return agent_id.removeprefix(CODE_PREFIX).rpartition("/")[2]


def questions_in(waiting: Steps) -> list[Question]:
    """List the questions for the user: the turn's own, then its background tasks'."""
    roots = sorted({StepPath(background_run_of(path) or ROOT) for path in waiting})
    questions: list[Question] = []
    for root in roots:
        questions += open_questions(waiting, root)
    return questions
