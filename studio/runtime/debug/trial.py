"""Running one tool alone.

A trial is an ordinary turn in which an interceptor stands in for the model. So the tool gets the inputs, the database,
the guards and the time limit of a real run, and the history has its trace:

    .start          the agent's `step_start` hook
    .m1             the stand-in asks for the tool, and no request is sent
    .t1-1-before    a guard
    .t1-1           the tool

The turn ends where the model would be asked again.
"""

from contextlib import suppress
from copy import copy
from fnmatch import fnmatchcase

from msgspec import json
from msgspec.structs import replace

from studio.agents import built_in_tools
from studio.agents.arguments import schema_of
from studio.agents.listed_tools import ListedTools
from studio.core import step_path, summaries
from studio.core.events import Done
from studio.core.failures import Failure
from studio.core.json_values import JsonObject
from studio.core.messages import Message, ToolCallPart
from studio.core.records import Decision
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import AgentRun, Approval, FlowStep, ModelCall, Step, Steps, ToolCall
from studio.errors import StudioError
from studio.project.definitions import AgentDef, Team
from studio.protocol.tool_trials import ToolDescription, TrialResult
from studio.runtime.steps.executor import Work
from studio.runtime.steps.observer import ContextUse, Observer
from studio.runtime.steps.signals import Halted
from studio.runtime.tools.offered import toolset_of
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.runtime.turn.state import Run
from studio.store.opening import memory_store
from studio.traces.export.secret_inputs import input_masker, secret_values
from studio.traces.trials import TRIAL_MODEL
from studio.util.spelling import did_you_mean
from studio.util.wording import one_line

_NEED_A_CONVERSATION = ("ask_user", "answer_subagent", "enter_plan_mode", "todo_write", "todo_read")
_NOT_APPROVED = Decision("deny", "It was tried alone, without approval.")


async def try_tool(
    runtime: Runtime, agent: str, tool: str, arguments: JsonObject, inputs: JsonObject, *, approve: bool = False
) -> TrialResult:
    """Run one tool of an agent, in a new chat. A call that needs approval runs only with `approve`."""
    resolved = runtime.source.resolve(agent)
    if tool in _untriable_tools(resolved.agent, resolved.team):
        message = f"{tool} needs a model or a person to answer, so it cannot run alone. Run the agent instead."
        raise StudioError(message)
    stand_in = _ModelStandIn(tool, arguments, approve)
    done = await runtime.turn(TurnRequest(agent, f"Try {tool}", inputs), lambda event: None, stand_in)
    trace_id = done.trace_id
    if trace_id is None:
        return TrialResult(tool=tool, status="failed", failure=done.failure)
    steps = await runtime.store.read(lambda journal: journal.steps(trace_id))  # as stored, and so masked
    return _without_secret_inputs(_result_of(tool, done, steps, stand_in.call_path), inputs)


async def describe_tools(runtime: Runtime, agent: str, inputs: JsonObject) -> list[ToolDescription]:
    """List the tools of an agent that can be tried. Raises StudioError if they cannot be made.

    It imports the agent's flows and starts its MCP servers. It calls no hook, and stores nothing. Of the inputs it
    needs only those that a server is sent in a header.
    """
    declared = runtime.source.resolve(agent).agent.inputs
    placeholders = {wanted.name: "" for wanted in declared if wanted.required}
    scratch = Runtime(runtime.root, origin=runtime.origin, source=runtime.source, store=memory_store())
    scratch.services = copy(runtime.services)  # so that no flow is imported twice, and no server started twice
    scratch.services.store = scratch.store
    lister = _ToolLister()
    try:
        done = await scratch.turn(
            TurnRequest(agent, "List the tools", placeholders | inputs), lambda event: None, lister
        )
    finally:
        await scratch.store.close()
    if done.failure:
        raise StudioError(done.failure.full_text, code=done.failure.code)
    return lister.tools


class _Over(Exception):
    """The run has done all that it was started for."""


class _WithoutModel(Observer):
    """Ends the run, as done, as soon as `_Over` is raised or it has an answer."""

    async def run(self, step: AgentRun, work: Work) -> None:
        with suppress(_Over):
            await work()

    def admit(self, path: StepPath) -> None:
        # A hook may answer for the run. `step_end` would judge that answer, which is no part of the call.
        if path in (ROOT.child(step_path.step_end(1)), ROOT.child(step_path.step_end(2))):
            raise _Over

    def is_compaction_due(self, run: Run, iteration: int, use: ContextUse) -> bool:
        return False


class _ModelStandIn(_WithoutModel):
    """Replies as a model that wants one tool. If the tool comes with a skill, it reads that skill first."""

    def __init__(self, tool: str, arguments: JsonObject, approve: bool) -> None:
        self.call_path: StepPath | None = None  # set once the tool has been asked for
        self._tool = tool
        self._arguments = arguments
        self._decision = Decision("approve") if approve else _NOT_APPROVED
        self._iteration = 0
        self._reply = Message("assistant")

    async def before_request(self, run: Run, toolset: Toolset) -> None:
        if self.call_path:
            call = run.context.executor.steps[self.call_path]
            run.step.output = call.result_message.text if isinstance(call, ToolCall) else None
            raise _Over
        self._iteration += 1
        wire_name = next((name for name, tool in toolset.tools.items() if self._tool in (name, tool.name)), None)
        if wire_name:
            self._ask_for(wire_name, self._arguments)
            self.call_path = ROOT.child(step_path.call(self._iteration, 1))
        elif self._iteration == 1 and (skill := _skill_with(run.agent, self._tool)):
            self._ask_for("read_skill", {"name": skill})
        else:
            raise Halted(_not_offered(run, self._tool, toolset))

    async def perform(self, step: Step, work: Work) -> None:
        if isinstance(step, ModelCall):
            step.output = self._reply
            step.model = TRIAL_MODEL
            step.span.scripted = True
            step.span.summary = summaries.of_reply(self._reply)
        elif isinstance(step, Approval):
            step.decide(self._decision)
        else:
            await work()

    def _ask_for(self, name: str, arguments: JsonObject) -> None:
        call = ToolCallPart(f"trial_{self._iteration}", name, json.encode(arguments).decode())
        self._reply = Message("assistant", (call,))


class _ToolLister(_WithoutModel):
    """Notes the tools that a run would have once it had read every skill and had a database."""

    def __init__(self) -> None:
        self.tools: list[ToolDescription] = []

    async def perform(self, step: Step, work: Work) -> None:
        """Skip the hooks, which are the only steps before the first request."""

    async def before_request(self, run: Run, toolset: Toolset) -> None:
        run.skills_read = frozenset(skill.name for skill in run.agent.skills)
        toolset = await toolset_of(run, 1)
        untriable = _untriable_tools(run.agent, run.context.team)
        for tool in toolset.tools.values():
            if tool.name not in untriable:
                self.tools.append(ToolDescription(tool.name, tool.description, tool.schema, tool.bindings))
        if "query" in _listed_names(run.agent, run.skills_read) and not toolset.named("query"):
            query = built_in_tools.LISTED_BUILT_INS["query"]
            self.tools.append(ToolDescription(query.name, query.description, schema_of(query.fields)))
        raise _Over


def _untriable_tools(agent: AgentDef, team: Team) -> set[str]:
    hand_offs = {definition.name for definition in built_in_tools.hand_offs(agent, team)}
    built_ins = hand_offs.union(_NEED_A_CONVERSATION)
    return built_ins - {entry.name for entry in agent.listed_tools}  # a flow of the same name comes first


def _listed_names(agent: AgentDef, skills_read: frozenset[str]) -> set[str]:
    return {entry.name for entry, _ in ListedTools(agent, skills_read).offered()}


def _skill_with(agent: AgentDef, tool: str) -> str | None:
    """Name a skill that the model has to read before it is offered the tool."""
    for skill in agent.skills:
        if not skill.auto_load and any(fnmatchcase(tool, entry.name) for entry in skill.tools):
            return skill.name
    return None


def _not_offered(run: Run, tool: str, toolset: Toolset) -> Failure:
    agent = run.agent
    if tool == "query" and tool in _listed_names(agent, run.skills_read):
        message = f"{agent.name} has no database to query. Set `database`, or choose one in its `step_start` hook."
        return Failure("unknown_tool", message)
    names = {offered.name for offered in toolset.tools.values()} - _untriable_tools(agent, run.context.team)
    advice = did_you_mean(tool, names) or f" It has: {one_line(', '.join(sorted(names)), 600) or 'none'}."
    return Failure("unknown_tool", f"{agent.name} has no tool “{tool}”.{advice}")


def _result_of(tool: str, done: Done, steps: Steps, call_path: StepPath | None) -> TrialResult:
    """Gather what the author wants to know from the steps of a trial."""
    in_order = sorted(steps.values(), key=lambda step: step.span.sort_key)
    code_steps = [step for step in in_order if isinstance(step, FlowStep)]
    tracebacks = [step.traceback for step in in_order if isinstance(step, FlowStep | AgentRun) and step.traceback]
    run = steps.get(ROOT)
    outcome = TrialResult(
        tool=tool,
        status=run.span.status if run and run.span.status != "done" else "failed",
        failure=done.failure,
        printed="".join(step.printed or "" for step in code_steps),
        traceback=tracebacks[0] if tracebacks else None,
        span_id=done.trace_id,
    )
    call = steps.get(call_path) if call_path else None
    if not isinstance(call, ToolCall):
        return outcome
    span = call.span
    return replace(
        outcome,
        status=outcome.status if done.failure and span.status == "done" else span.status,
        result=call.output,
        model_text=call.result_message.text,
        failure=call.failure or done.failure,
        needs_approval=span.status == "denied",
        guards=call.attempts[-1].verdicts if call.attempts else [],
        seconds=None if call.refused else (span.ended or span.started) - span.started,
        span_id=span.id,
    )


def _without_secret_inputs(trial: TrialResult, inputs: JsonObject) -> TrialResult:
    """Mask the secret inputs in a failure, as in that of a turn: a library's error often quotes its token."""
    masker = input_masker(secret_values([inputs]))
    if masker is None or trial.failure is None:
        return trial
    return replace(
        trial,
        failure=trial.failure.with_text(masker.text(trial.failure.full_text)),
        model_text=trial.model_text and masker.text(trial.model_text),
        traceback=trial.traceback and masker.text(trial.traceback),
    )
