"""Playing a case's turns on a runtime whose history lives in memory."""

import re
import time
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from studio.analysis.diagnostics import blocking
from studio.core.chat_format import message_from_json
from studio.core.events import Done
from studio.core.records import Answer, Chat, Decision, Question, Turn
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import AgentRun, Step, Steps, expect
from studio.errors import StudioError
from studio.evals import format_1
from studio.evals.capture import steps_in_order
from studio.evals.limits import breaches, limits_met
from studio.evals.model_changes import ModelChanges
from studio.evals.playback import Playback
from studio.evals.real_flows import RealFlows
from studio.evals.recording import Authored, Limits, Post, RecordedTurn, Recording
from studio.evals.request_check import RequestCheck, texts_in
from studio.evals.tool_mocks import ToolMocks
from studio.project.definitions import LlmInterface
from studio.project.eval_cases import Case, CaseTurn
from studio.project.python.flow_code import FlowCode
from studio.project.snapshot import Project
from studio.protocol.eval_results import TEST_ORIGIN, CaseStatus, Finding
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.runtime.turn.sources import ProjectFiles, ResolvedAgent
from studio.store.journal import ChatRecords, new_id
from studio.store.opening import memory_store
from studio.util.diffs import difference
from studio.util.wording import one_line


class PlayedTurn(Struct):
    message: str
    done: Done
    steps: Steps  # by path, in the order of the trace
    ran: set[str]  # the span ids of those that no recording or mock answered
    authored: dict[StepPath, Authored] = {}  # by path, in a replay


class CaseRun(Struct):
    """One run of a case. With a status it broke off, and its expectations say nothing."""

    chat_id: str
    turns: list[PlayedTurn] = []
    status: CaseStatus | None = None
    findings: list[Finding] = []
    servers: dict[str, list[str]] = {}  # the tools of MCP servers that the case names and no agent started

    def break_off(self, status: CaseStatus, *findings: Finding) -> "CaseRun":
        self.status, self.findings = status, list(findings)
        return self


class _PinnedFiles(ProjectFiles):
    """The project as it was when the tests began."""

    def __init__(self, project: Project) -> None:
        super().__init__(project.root, None)
        self.roles: list[str] | None = None  # in a replay, the interfaces that the recording knew
        self._pinned = project

    def project(self) -> Project:
        return self._pinned

    def start_live(self, agent: str) -> ResolvedAgent:
        return super().resolve(agent)

    def resolve(self, agent: str) -> ResolvedAgent:
        """A replay calls no model, so it needs no interface. CI may lack the file that defines them."""
        start = super().resolve(agent)
        if start.blocking_error and all(
            one.code == "missing-interface" for one in blocking(self._pinned, start.agent.id)
        ):
            start = replace(start, blocking_error=None)
        if not self.roles:
            return start
        config = replace(start.team.config, llm_interfaces={name: LlmInterface(name) for name in self.roles})
        return replace(start, team=replace(start.team, config=config))


class EvalHarness:
    """It plays one case at a time."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._files = _PinnedFiles(project)
        self.runtime = Runtime(project.root, origin=TEST_ORIGIN, source=self._files, store=memory_store())
        self.journal = self.runtime.journal
        self.hook_code = FlowCode.on_disk(project.root)

    def start(self, case: Case) -> ResolvedAgent:
        start = self._files.resolve(case.agent)
        if start.blocking_error:
            raise StudioError(start.blocking_error)
        return start

    async def replay(
        self, case: Case, recording: Recording, compares: bool = True, runs_flows: bool = False
    ) -> CaseRun:
        """With `runs_flows`, those that are both `real` and `read_only` run."""
        played = self._new_chat(case)
        real_flows = RealFlows(self.project, case, recording) if runs_flows and case.real else None
        texts = texts_in(recording.turns, [turn.message for turn in case.turns])
        models = ModelChanges(self.project, recording)
        model_changes: dict[str, Finding] = {}  # each once, by its text
        self._files.roles = recording.roles
        try:
            for turn, recorded in zip(case.turns, recording.turns, strict=True):
                for post in recorded.posts:
                    self._post(played.chat_id, post)
                requests = RequestCheck(recorded, texts)
                interceptor = Playback(recorded, requests, models, real_flows, compares)
                done = await self.runtime.turn(_order(case, turn, played), _unheard, interceptor)
                steps = self._note(played, turn, done, interceptor.ran)
                played.turns[-1].authored = requests.today
                if broken := _fault_in(steps):
                    return played.break_off("error", broken)
                line = case.source.line_of([*turn.at, "message"])
                for finding in interceptor.model_changes:
                    model_changes.setdefault(finding.text, replace(finding, line=line))
                change = _divergence_of(interceptor, steps)
                if compares and not change:
                    met = self._limits_of(recorded, steps)
                    change = next(breaches(self.project.team, steps, met), None)
                if change:
                    return played.break_off("stale", replace(change, line=line), *model_changes.values())
                if done.status == "waiting":
                    break
        finally:
            self._files.roles = None
        return played.break_off("stale", *model_changes.values()) if model_changes else played

    async def live(self, case: Case, recording: Recording | None) -> CaseRun:
        if blocking_error := self._files.start_live(case.agent).blocking_error:
            raise StudioError(blocking_error)
        played, interceptor = self._new_chat(case), ToolMocks(case, recording, self._run_of)
        for turn in case.turns:
            order, left = _order(case, turn, played), list(turn.answers)
            done = await self.runtime.turn(order, _unheard, interceptor)
            while done.questions and (answers := self._answers(done, left)):
                done = await self.runtime.turn(replace(order, message=None, answers=answers), _unheard, interceptor)
            steps = self._note(played, turn, done, interceptor.ran)
            if interceptor.unmatched:
                return played.break_off("failed", interceptor.unmatched)
            if broken := _fault_in(steps) or _failed_model_call(steps):
                return played.break_off("error", broken)
            if left and done.status != "failed":
                line = case.source.line_of([*turn.at, "answers", turn.answers.index(left[0])])
                return played.break_off("failed", Finding(_unused(left[0], done), line, done.trace_id))
            if done.status == "waiting":
                break
        return played

    def _limits_of(self, recorded: RecordedTurn, steps: Steps) -> dict[StepPath, Limits]:
        """Give the limits that the turn met when it was recorded."""
        if not any(step.request is not None for step in recorded.steps.values()):
            return {path: step.limits for path, step in recorded.steps.items() if step.limits}
        # A chat that is being saved may word its errors otherwise than format 1.
        return format_1.read_limits(recorded) or limits_met(self.project.team, steps)

    def _new_chat(self, case: Case) -> CaseRun:
        now = time.time()
        chat = Chat(new_id(16), self.start(case).agent.id, case.name, case.inputs, TEST_ORIGIN, now, now)
        chat.unattended = case.unattended
        self.journal.add_chat(ChatRecords(chat))
        return CaseRun(chat.id)

    def _post(self, chat_id: str, post: Post) -> None:
        now, number = time.time(), len(self.journal.turns(chat_id)) + 1
        turn = Turn(new_id(), chat_id, number, "done", post.title, now, now, post.text, task_id=new_id())
        self.journal.add_post(replace(turn, tail=[*post.messages()], note=post.note))

    def _note(self, played: CaseRun, turn: CaseTurn, done: Done, ran: set[str]) -> Steps:
        if done.trace_id is None:
            raise StudioError(done.error or "The turn was refused.")
        played.turns.append(PlayedTurn(turn.message, done, steps_in_order(self.journal, done.trace_id), ran))
        return played.turns[-1].steps

    def _run_of(self, call: Step) -> AgentRun:
        return expect(self.runtime.active_turns[call.span.trace_id].executor.steps[call.path.parent], AgentRun)

    def _answers(self, done: Done, left: list[dict[str, Any]]) -> dict[str, Answer]:
        """Takes from `left`. Parallel questions go by their place in the trace, never by which came first."""
        order = [step.span.id for step in steps_in_order(self.journal, done.trace_id or "").values()]
        answers: dict[str, Answer] = {}
        for question in sorted(done.questions, key=lambda question: order.index(question.id)):
            for written in sorted(left, key=lambda written: "about" not in written):
                if (answer := _answer_to(question, written)) is not None:
                    answers[question.id] = answer
                    left.remove(written)
                    break
        return answers


def _order(case: Case, turn: CaseTurn, played: CaseRun) -> TurnRequest:
    earlier = [] if played.turns else list(map(message_from_json, case.earlier_messages))
    return TurnRequest(case.agent, turn.message, chat_id=played.chat_id, earlier_messages=earlier)


def _divergence_of(interceptor: Playback, steps: Steps) -> Finding | None:
    """Where today's project parts from the recording of a turn that has been replayed."""
    interceptor.check_complete()
    if (found := interceptor.divergence) is None:
        return None
    path = StepPath(found.path)
    step = steps.get(path) or steps.get(path.parent) or steps[ROOT]
    text = f"In {interceptor.agent_at(path)}, {found.what}."
    return Finding(text, span_id=step.span.id, difference=difference(found.recorded, found.now))


def _fault_in(steps: Steps) -> Finding | None:
    """A run that could not be played at all, as when a flow's file cannot be imported."""
    runs = (step for step in steps.values() if isinstance(step, AgentRun) and step.traceback)
    return next((Finding(run.error or "", span_id=run.span.id) for run in runs), None)


def _failed_model_call(steps: Steps) -> Finding | None:
    calls = (step for step in steps.values() if (step.span.kind, step.span.status) == ("model", "failed"))
    return next((Finding(call.error or "", span_id=call.span.id) for call in calls), None)


def _answer_to(question: Question, written: dict[str, Any]) -> Answer | None:
    about, text = written.get("about", ""), written.get("text")
    if about not in ("", question.agent) and not re.search(
        rf"(?<!\w){re.escape(about)}(?!\w)", question.question, re.I
    ):
        return None
    word = text.strip().lower() if isinstance(text, str) else None
    decision: Any = word if word in ("approve", "deny") else written.get("decision")
    if question.kind == "question":
        return text
    return Decision(decision, written.get("reason"), written.get("arguments")) if decision else None


def _unused(written: dict[str, Any], done: Done) -> str:
    answer = one_line(str(written.get("text") or written["decision"]))
    if not done.questions:
        return f"Nobody asked for the answer “{answer}”."
    question = done.questions[0]
    advice = " An approval takes `approve` or `deny`." if question.kind == "approval" else ""
    return f"The answer “{answer}” does not fit what {question.agent} asks: {one_line(question.question)}{advice}"


def _unheard(_: object) -> None:
    pass
