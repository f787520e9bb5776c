"""Which agents are at work, read from the spans of live turns."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QObject, QTimer

from studio.analysis.workspace.workspace import Workspace
from studio.core.records import Span
from studio.core.steps import AgentRun
from studio.project.definitions import AgentDef
from studio.ui.canvas.visits import Actor
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState

_BATCH_MS = 60


class Activity(QObject):
    """Reports the set of agents that are running to `show`, in batches."""

    def __init__(self, workspace: Workspace, runs: Runs, show: Callable[[set[Actor]], None]) -> None:
        super().__init__(runs)
        self._workspace = workspace
        self._show = show
        self._turns: dict[TurnState, dict[str, Actor]] = {}  # each turn's actors by span id, and its own under ""
        self._batch = QTimer(self, singleShot=True, interval=_BATCH_MS)
        self._batch.timeout.connect(self._report)
        runs.turn_changed.connect(self._note)

    def _note(self, state: TurnState) -> None:
        if state not in self._turns and state.active:
            self._turns[state] = {"": top_actor(state)}
        if self._turns and not self._batch.isActive():
            self._batch.start()

    def _report(self) -> None:
        agents = self._workspace.project.team.agents
        self._turns = {state: known for state, known in self._turns.items() if state.active}
        actors = set()
        for state, known in self._turns.items():
            for span in state.open.values():
                if span.kind == "agent" and span.status == "running":
                    actors.add(actor_of(span, state, known, agents))
        self._show(actors)


def top_actor(state: TurnState) -> Actor:
    return state.journal.chat(state.turn.chat_id).agent_id, ""


def actor_of(run: Span, state: TurnState, known: dict[str, Actor], agents: Mapping[str, AgentDef]) -> Actor:
    """Find whose run it is, and cache that in `known`.

    Spans carry names, not ids, so the names are followed down from the chat's agent.
    """
    if run.id not in known:
        parent_run = next((span for span in state.tree.ancestors(run) if span.kind == "agent"), None)
        if parent_run is None:
            known[run.id] = known[""]
        else:
            parent_actor = actor_of(parent_run, state, known, agents)
            caller_id, _ = parent_actor
            caller = agents.get(caller_id)
            callee = _callee(caller, run, state) if caller else None
            known[run.id] = callee or parent_actor
    return known[run.id]


def _callee(caller: AgentDef, run: Span, state: TurnState) -> Actor | None:
    """Find the worker, spawner or sub-agent that the caller started this run with."""
    tool_name = state.tree.spans[run.parent_id or ""].name
    if tool_name == "spawn_worker" or any(spawner.tool_name == tool_name for spawner in caller.spawners):
        return caller.id, run.name
    agent_ids = [entry.agent_id for entry in caller.sub_agents if entry.enabled and entry.name == run.name]
    if not agent_ids:
        return None
    if len(agent_ids) > 1:  # they share a name, so only the step's record tells which
        step = state.journal.step(run.id)
        if isinstance(step, AgentRun) and step.agent_id:
            return step.agent_id, ""
    return agent_ids[0], ""
