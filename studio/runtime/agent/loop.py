"""The agent loop: ask the model, run its calls, until there is an answer that stands."""

from functools import partial
from typing import Any

from studio.agents.prompt import system_prompt
from studio.core import step_path
from studio.core.events import SubagentIteration
from studio.core.records import Message, Step
from studio.models.base import ModelRequest
from studio.runtime.agent import hooks
from studio.runtime.agent.compaction import compact_if_due
from studio.runtime.agent.conversation import Conversation
from studio.runtime.agent.databases import restore_database
from studio.runtime.agent.model_calls import call_model
from studio.runtime.agent.schemas import parse_answer
from studio.runtime.steps.observer import Observer
from studio.runtime.steps.signals import RunEnded
from studio.runtime.steps.tool_calls import ToolCallBatch
from studio.runtime.tools.offered import toolset_of
from studio.runtime.tools.skills import live_schemas
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.state import Run
from studio.store.history import History, Request, last_model_call, runtime_message, with_system

MAX_MISFITS = 2
_LAST_CALL = "You have used all of your steps for this request. Answer now from what you have, and say what is left."


async def work(run: Run, restore: bool) -> str:
    """The run's answer. A run that was waiting goes on from its latest reply, with the history it had then."""
    run.spec.inputs.require(run.agent)
    recorded = run.context.executor.children(run.key) if restore else []
    before = run.database
    message = await hooks.step_start(run, restore)
    restore_database(run, recorded, has_new_one=run.database is not before)
    opening: Message = {"role": "user", "content": message}
    run.opening = opening
    reply = _latest_reply(run)
    conversation = _resume(run, reply) if reply else _open(run, opening)
    iteration = step_path.iteration_of(reply.span.rank) if reply else 1
    schemas = await live_schemas(run, [skill for skill in run.agent.skills if skill.auto_load])
    system = system_prompt(run.agent, run.context.team, run.spec.role, run.additional_context, schemas)
    while True:
        toolset = await toolset_of(run, iteration)
        reply = reply or await _ask(run, conversation, iteration, system, toolset)
        conversation.add_step(reply)
        answer = await _act(run, conversation, reply, toolset)
        if answer is not None:
            follow_up = await _review(run, reply, answer)
            if follow_up is None:
                return answer
            if run.spec.streams_answer:
                run.context.answer_stream.withdraw("sent_back")
            if reply.output.get("tool_calls"):
                conversation.add({"role": "assistant", "content": answer})
            conversation.add(follow_up)
        reply = None
        iteration += 1


def _latest_reply(run: Run) -> Step | None:
    steps = run.context.executor.steps
    last = last_model_call(steps, run.key)
    if last and last.span.status != "done":
        return steps.get(step_path.model(step_path.iteration_of(last.span.rank) - 1).under(run.key))
    return last


def _open(run: Run, opening: Message) -> Conversation:
    context = run.context
    earlier = 0 if run.key else context.turn.number - 1
    lean = bool(earlier) and run.agent.settings.lean_history
    entries = History(context.services.journal, context.chat.id).entries(earlier, lean) if earlier else []
    conversation = Conversation(entries, Request(earlier=earlier, lean=lean))
    for message in [*(() if run.key else context.turn.earlier_messages), opening]:
        conversation.add(message)
    return conversation


def _resume(run: Run, reply: Step) -> Conversation:
    context = run.context
    context.executor.flush()
    for step in context.executor.children(run.key):
        if step.span.rank < reply.span.rank:
            run.note_skill(step)
    entries = History(context.services.journal, context.chat.id).entries_sent(reply)
    return Conversation(entries, Request(follows=step_path.key_of(reply.span.id)))


async def _ask(run: Run, conversation: Conversation, iteration: int, system: str, toolset: Toolset) -> Step:
    settings = run.agent.settings
    if isinstance(interceptor := run.context.executor.interceptor, Observer):
        await interceptor.before_request(run, toolset)
    await compact_if_due(run, conversation, iteration, system)
    must_answer = iteration > settings.max_iterations
    if must_answer:
        conversation.add(runtime_message(_LAST_CALL))
    request = ModelRequest(
        settings.llm_interface,
        with_system(system, conversation.messages),
        toolset.wire,
        run.agent.name,
        must_answer,
        settings.thinking,
        settings.use_cache,
        settings.max_retries,
    )
    record = partial(conversation.request, system=system, tools=toolset.wire, setup=partial(_setup, run))
    reply = await call_model(run, step_path.model(iteration), "model", request, record, run.spec.streams_answer)
    if reply.span.status != "done":
        raise RunEnded(reply.span.status, reply.detail.error or "The model call did not finish.")
    if run.key:
        run.context.emit(SubagentIteration(run.step.span.id, iteration, reply.output.get("content") or ""))
    return reply


def _setup(run: Run) -> dict[str, Any]:
    settings = run.agent.settings
    interface = run.context.team.config.interface(settings.llm_interface)
    params = {name: value for name, value in interface.params.items() if name != "extra_headers"} if interface else {}
    return {"model": interface and (interface.model or "scripted"), "thinking": settings.thinking, **params}


async def _act(run: Run, conversation: Conversation, reply: Step, toolset: Toolset) -> str | None:
    if not reply.output.get("tool_calls"):
        text: str = reply.output.get("content") or ""
        if not text.strip():
            cause = " It ran out of output tokens." if reply.detail.finish_reason == "length" else ""
            raise RunEnded("failed", f"The model gave an empty reply.{cause}")
        return text
    if run.spec.streams_answer:
        run.context.answer_stream.withdraw("tool_calls")
    if _was_last(reply):
        limit = run.agent.settings.max_iterations
        raise RunEnded("limited", f"{run.agent.name} had no answer after {limit} model calls (`max_iterations`).")
    run.check_budgets()
    batch = ToolCallBatch(run, reply, toolset)
    answer = await batch.run()
    for step in batch.results():
        conversation.add_step(step)
    return answer


async def _review(run: Run, reply: Step, answer: str) -> Message | None:
    """What sends the agent back to work, if anything does."""
    iteration = step_path.iteration_of(reply.span.rank)
    if (schema := run.spec.role.output_schema) is not None:
        try:
            parse_answer(answer, schema)
        except ValueError as reason:
            if _was_last(reply) or _misfits(run, iteration) >= MAX_MISFITS:
                raise RunEnded("failed", f"The answer does not fit `output_schema`: {reason}.") from None
            return runtime_message(f"Your reply does not fit the JSON Schema: {reason}. Send only the JSON, corrected.")
    follow_up = await hooks.step_end(run, iteration, answer)
    if (
        follow_up
        and not _was_last(reply)
        and _continuations(run, iteration) < run.agent.settings.max_step_continuations
    ):
        return {"role": "user", "content": follow_up}
    return None


def _was_last(reply: Step) -> bool:
    return bool(reply.detail.facts and reply.detail.facts.get("must_answer"))


# These are counted from the record, so that they hold across a restart.
def _continuations(run: Run, before: int) -> int:
    steps = run.context.executor.steps
    return sum(step_path.step_end(iteration).under(run.key) in steps for iteration in range(1, before))


def _misfits(run: Run, before: int) -> int:
    steps = run.context.executor.steps
    return sum(
        not steps[step_path.model(iteration).under(run.key)].output.get("tool_calls")
        and step_path.step_end(iteration).under(run.key) not in steps
        for iteration in range(1, before)
    )
