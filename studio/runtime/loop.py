"""The agent loop: ask the model, run its calls, until there is an answer that stands."""

from functools import partial
from typing import Any

from studio.journal import places
from studio.journal.events import SubagentIteration
from studio.journal.history import History, Request, last_model_call, runtime_message, with_system
from studio.journal.records import Message, Step
from studio.models.contract import ModelRequest
from studio.project.prompt import system_prompt
from studio.runtime import hooks
from studio.runtime.calls import Batch
from studio.runtime.compaction import compact_if_due
from studio.runtime.conversation import Conversation
from studio.runtime.databases import restore_database
from studio.runtime.model_calls import call_model
from studio.runtime.observer import Observer
from studio.runtime.run import Run
from studio.runtime.schemas import parse_answer
from studio.runtime.signals import RunEnded
from studio.runtime.toolbox import Toolbox, toolbox_of
from studio.runtime.tools.skills import live_schemas

MAX_MISFITS = 2
_LAST_CALL = "You have used all of your steps for this request. Answer now from what you have, and say what is left."


async def work(run: Run, restore: bool) -> str:
    """The run's answer. A run that was waiting goes on from its latest reply, with the history it had then."""
    run.brief.inputs.require(run.agent)
    recorded = run.execution.gate.children(run.key) if restore else []
    before = run.database
    message = await hooks.step_start(run, restore)
    restore_database(run, recorded, has_new_one=run.database is not before)
    opening: Message = {"role": "user", "content": message}
    run.opening = opening
    reply = _latest_reply(run)
    conversation = _resume(run, reply) if reply else _open(run, opening)
    iteration = places.iteration_of(reply.span.rank) if reply else 1
    schemas = await live_schemas(run, [skill for skill in run.agent.skills if skill.auto_load])
    system = system_prompt(run.agent, run.execution.team, run.brief.role, run.additional_context, schemas)
    while True:
        toolbox = await toolbox_of(run, iteration)
        reply = reply or await _ask(run, conversation, iteration, system, toolbox)
        conversation.add_step(reply)
        answer = await _act(run, conversation, reply, toolbox)
        if answer is not None:
            follow_up = await _review(run, reply, answer)
            if follow_up is None:
                return answer
            if run.brief.speaks:
                run.execution.speech.withdraw("sent_back")
            if reply.output.get("tool_calls"):
                conversation.add({"role": "assistant", "content": answer})
            conversation.add(follow_up)
        reply = None
        iteration += 1


def _latest_reply(run: Run) -> Step | None:
    steps = run.execution.gate.steps
    last = last_model_call(steps, run.key)
    if last and last.span.status != "done":
        return steps.get(places.model(places.iteration_of(last.span.rank) - 1).under(run.key))
    return last


def _open(run: Run, opening: Message) -> Conversation:
    execution = run.execution
    earlier = 0 if run.key else execution.turn.number - 1
    lean = bool(earlier) and run.agent.settings.lean_history
    entries = History(execution.services.journal, execution.chat.id).entries(earlier, lean) if earlier else []
    conversation = Conversation(entries, Request(earlier=earlier, lean=lean))
    for message in [*(() if run.key else execution.turn.earlier_messages), opening]:
        conversation.add(message)
    return conversation


def _resume(run: Run, reply: Step) -> Conversation:
    execution = run.execution
    execution.gate.flush()
    for step in execution.gate.children(run.key):
        if step.span.rank < reply.span.rank:
            run.note_skill(step)
    entries = History(execution.services.journal, execution.chat.id).entries_sent(reply)
    return Conversation(entries, Request(follows=places.key_of(reply.span.id)))


async def _ask(run: Run, conversation: Conversation, iteration: int, system: str, toolbox: Toolbox) -> Step:
    settings = run.agent.settings
    if isinstance(director := run.execution.gate.director, Observer):
        await director.before_request(run, toolbox)
    await compact_if_due(run, conversation, iteration, system)
    must_answer = iteration > settings.max_iterations
    if must_answer:
        conversation.add(runtime_message(_LAST_CALL))
    request = ModelRequest(
        settings.llm_interface,
        with_system(system, conversation.messages),
        toolbox.wire,
        run.agent.name,
        must_answer,
        settings.thinking,
        settings.use_cache,
        settings.max_retries,
    )
    record = partial(conversation.request, system=system, tools=toolbox.wire, setup=partial(_setup, run))
    reply = await call_model(run, places.model(iteration), "model", request, record, run.brief.speaks)
    if reply.span.status != "done":
        raise RunEnded(reply.span.status, reply.detail.error or "The model call did not finish.")
    if run.key:
        run.execution.emit(SubagentIteration(run.step.span.id, iteration, reply.output.get("content") or ""))
    return reply


def _setup(run: Run) -> dict[str, Any]:
    settings = run.agent.settings
    interface = run.execution.team.config.interface(settings.llm_interface)
    params = {name: value for name, value in interface.params.items() if name != "extra_headers"} if interface else {}
    return {"model": interface and (interface.model or "scripted"), "thinking": settings.thinking, **params}


async def _act(run: Run, conversation: Conversation, reply: Step, toolbox: Toolbox) -> str | None:
    if not reply.output.get("tool_calls"):
        text: str = reply.output.get("content") or ""
        if not text.strip():
            cause = " It ran out of output tokens." if reply.detail.finish_reason == "length" else ""
            raise RunEnded("failed", f"The model gave an empty reply.{cause}")
        return text
    if run.brief.speaks:
        run.execution.speech.withdraw("tool_calls")
    if _was_last(reply):
        limit = run.agent.settings.max_iterations
        raise RunEnded("limited", f"{run.agent.name} had no answer after {limit} model calls (`max_iterations`).")
    run.check_budgets()
    batch = Batch(run, reply, toolbox)
    answer = await batch.run()
    for step in batch.results():
        conversation.add_step(step)
    return answer


async def _review(run: Run, reply: Step, answer: str) -> Message | None:
    """What sends the agent back to work, if anything does."""
    iteration = places.iteration_of(reply.span.rank)
    if (schema := run.brief.role.output_schema) is not None:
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
    steps = run.execution.gate.steps
    return sum(places.step_end(iteration).under(run.key) in steps for iteration in range(1, before))


def _misfits(run: Run, before: int) -> int:
    steps = run.execution.gate.steps
    return sum(
        not steps[places.model(iteration).under(run.key)].output.get("tool_calls")
        and places.step_end(iteration).under(run.key) not in steps
        for iteration in range(1, before)
    )
