"""Which agents are at work, read from the spans of live turns."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QObject, QTimer

from studio.analysis.workspace.workspace import Workspace
from studio.core.records import Span
from studio.core.steps import AgentRun
from studio.project.definitions import AgentDef
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState

Actor = tuple[str, str]  # an agent's id, and the name of its worker or spawner, or ""
_BATCH_MS = 60


class Activity(QObject):
    def __init__(self, workspace: Workspace, runs: Runs, show: Callable[[set[Actor]], None]) -> None:
        super().__init__(runs)
        self._workspace, self._show = workspace, show
        self._turns: dict[TurnState, dict[str, Actor]] = {}  # each turn's actors by span id, and its own under ""
        self._batch = QTimer(self, singleShot=True, interval=_BATCH_MS)
        self._batch.timeout.connect(self._report)
        runs.turn_changed.connect(self._note)

    def _note(self, state: TurnState) -> None:
        if state not in self._turns and state.active:
            self._turns[state] = {"": (state.journal.chat(state.turn.chat_id).agent_id, "")}
        if self._turns and not self._batch.isActive():
            self._batch.start()

    def _report(self) -> None:
        agents = self._workspace.project.team.agents
        self._turns = {state: known for state, known in self._turns.items() if state.active}
        self._show(
            {
                _actor(span, state, known, agents)
                for state, known in self._turns.items()
                for span in state.open.values()
                if span.kind == "agent" and span.status == "running"
            }
        )


def _actor(run: Span, state: TurnState, known: dict[str, Actor], agents: Mapping[str, AgentDef]) -> Actor:
    """Spans carry names, not ids, so the names are followed down from the chat's agent."""
    if run.id not in known:
        above = next((span for span in state.tree.ancestors(run) if span.kind == "agent"), None)
        actor = _actor(above, state, known, agents) if above else known[""]
        if above and (caller := agents.get(actor[0])):
            call = state.tree.spans[run.parent_id or ""].name
            called = [entry.agent_id for entry in caller.sub_agents if entry.enabled and entry.name == run.name]
            if call == "spawn_worker" or any(spawner.tool_name == call for spawner in caller.spawners):
                actor = caller.id, run.name
            elif len(called) > 1 and isinstance(
                step := state.journal.step(run.id), AgentRun
            ):  # only its record tells which
                actor = step.agent_id or called[0], ""
            elif called:
                actor = called[0], ""
        known[run.id] = actor
    return known[run.id]
