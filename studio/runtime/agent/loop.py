"""The agent loop: ask the model, run its calls, until there is an answer that stands."""

from functools import partial
from typing import Any

from studio.agents.prompt import system_prompt
from studio.core import step_path
from studio.core.events import SubagentIteration
from studio.core.failures import Failure
from studio.core.messages import Message, runtime_message
from studio.core.steps import ModelCall, Request, expect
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
from studio.store.history import History, last_model_call

MAX_INVALID_ANSWERS = 2
_LAST_CALL = "You have used all of your steps for this request. Answer now from what you have, and say what is left."


async def work(run: Run, restore: bool) -> str:
    """The run's answer. A run that was waiting goes on from its latest reply, with the history it had then."""
    run.spec.inputs.require(run.agent)
    recorded = run.context.executor.children(run.path) if restore else []
    before = run.database
    message = await hooks.step_start(run, restore)
    restore_database(run, recorded, has_new_one=run.database is not before)
    opening = Message.of("user", message)
    run.opening = opening
    step = _latest_reply(run)
    conversation = await _resume(run, step) if step else await _open(run, opening)
    iteration = step_path.iteration_of(step.span.sort_key) if step else 1
    schemas = await live_schemas(run, [skill for skill in run.agent.skills if skill.auto_load])
    system = system_prompt(run.agent, run.context.team, run.spec.role, run.additional_context, schemas)
    while True:
        toolset = await toolset_of(run, iteration)
        step = step or await _ask(run, conversation, iteration, system, toolset)
        conversation.add_step(step)
        answer = await _act(run, conversation, step, toolset)
        if answer is not None:
            follow_up = await _review(run, step, answer)
            if follow_up is None:
                return answer
            if run.spec.streams_answer:
                run.context.answer_stream.withdraw("sent_back")
            if step.reply.tool_calls:
                conversation.add(Message.of("assistant", answer))
            conversation.add(follow_up)
        step = None
        iteration += 1


def _latest_reply(run: Run) -> ModelCall | None:
    steps = run.context.executor.steps
    last = last_model_call(steps, run.path)
    if last and last.span.status != "done":
        before = steps.get(run.path.child(step_path.model(step_path.iteration_of(last.span.sort_key) - 1)))
        return before if isinstance(before, ModelCall) else None
    return last


async def _open(run: Run, opening: Message) -> Conversation:
    context = run.context
    earlier = context.turn.number - 1 if run.path.is_root else 0
    lean = bool(earlier) and run.agent.settings.lean_history
    entries = []
    if earlier:
        entries = await context.services.store.read(
            lambda journal: History(journal, context.chat.id).entries(earlier, lean)
        )
    conversation = Conversation(entries, Request(earlier=earlier, lean=lean))
    for message in [*(context.turn.earlier_messages if run.path.is_root else ()), opening]:
        conversation.add(message)
    return conversation


async def _resume(run: Run, step: ModelCall) -> Conversation:
    context = run.context
    await context.executor.buffer.commit()
    for earlier in context.executor.children(run.path):
        if earlier.span.sort_key < step.span.sort_key:
            run.note_skill(earlier)
    entries = await context.services.store.read(lambda journal: History(journal, context.chat.id).entries_sent(step))
    return Conversation(entries, Request(follows=str(step.path)))


async def _ask(run: Run, conversation: Conversation, iteration: int, system: str, toolset: Toolset) -> ModelCall:
    settings = run.agent.settings
    if isinstance(interceptor := run.context.executor.interceptor, Observer):
        await interceptor.before_request(run, toolset)
    await compact_if_due(run, conversation, iteration, system)
    must_answer = iteration > settings.max_iterations
    if must_answer:
        conversation.add(runtime_message(_LAST_CALL))
    request = ModelRequest(
        settings.llm_interface,
        conversation.with_system(system),
        toolset.schemas,
        run.agent.name,
        must_answer,
        settings.thinking,
        settings.use_cache,
        settings.max_retries,
    )
    record = partial(conversation.request, system=system, tools=toolset.schemas, setup=partial(_setup, run))
    step = await call_model(run, step_path.model(iteration), "model", request, record, run.spec.streams_answer)
    if step.span.status != "done":
        raise RunEnded(step.span.status, step.failure or Failure("model_failed", "The model call did not finish."))
    if not run.path.is_root:
        run.context.emit(SubagentIteration(run.step.span.id, iteration, step.reply.text))
    return step


def _setup(run: Run) -> dict[str, Any]:
    settings = run.agent.settings
    interface = run.context.team.config.interface(settings.llm_interface)
    params = {name: value for name, value in interface.params.items() if name != "extra_headers"} if interface else {}
    return {"model": interface and (interface.model or "scripted"), "thinking": settings.thinking, **params}


async def _act(run: Run, conversation: Conversation, step: ModelCall, toolset: Toolset) -> str | None:
    if not step.reply.tool_calls:
        text = step.reply.text
        if not text.strip():
            cause = " It ran out of output tokens." if step.finish_reason == "length" else ""
            raise RunEnded("failed", Failure("empty_reply", f"The model gave an empty reply.{cause}"))
        return text
    if run.spec.streams_answer:
        run.context.answer_stream.withdraw("tool_calls")
    if step.must_answer:
        limit = run.agent.settings.max_iterations
        raise RunEnded(
            "limited",
            Failure(
                "limit_reached",
                f"{run.agent.name} had no answer after {limit} model calls (`max_iterations`).",
                data={"limit": "max_iterations"},
            ),
        )
    run.check_budgets()
    batch = ToolCallBatch(run, step, toolset)
    answer = await batch.run()
    for result in batch.results():
        conversation.add_step(result)
    return answer


async def _review(run: Run, step: ModelCall, answer: str) -> Message | None:
    """What sends the agent back to work, if anything does."""
    iteration = step_path.iteration_of(step.span.sort_key)
    if (schema := run.spec.role.output_schema) is not None:
        try:
            parse_answer(answer, schema)
        except ValueError as reason:
            if step.must_answer or _invalid_answers(run, iteration) >= MAX_INVALID_ANSWERS:
                raise RunEnded(
                    "failed", Failure("invalid_answer", f"The answer does not fit `output_schema`: {reason}.")
                ) from None
            return runtime_message(f"Your reply does not fit the JSON Schema: {reason}. Send only the JSON, corrected.")
    follow_up = await hooks.step_end(run, iteration, answer)
    if (
        follow_up
        and not step.must_answer
        and _continuations(run, iteration) < run.agent.settings.max_step_continuations
    ):
        return Message.of("user", follow_up)
    return None


# These are counted from the record, so that they hold across a restart.
def _continuations(run: Run, before: int) -> int:
    steps = run.context.executor.steps
    return sum(run.path.child(step_path.step_end(iteration)) in steps for iteration in range(1, before))


def _invalid_answers(run: Run, before: int) -> int:
    steps = run.context.executor.steps
    return sum(
        not expect(steps[run.path.child(step_path.model(iteration))], ModelCall).reply.tool_calls
        and run.path.child(step_path.step_end(iteration)) not in steps
        for iteration in range(1, before)
    )
