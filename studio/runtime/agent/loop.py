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
    """Run the agent's loop, and give its answer.

    A run that was waiting goes on from its latest reply, with the history that it had then. `restore` says that its
    state in memory is gone, and has to be rebuilt from its steps.
    """
    run.spec.inputs.require(run.agent)
    recorded = run.context.executor.children(run.path) if restore else []
    database_before = run.database
    message = await hooks.step_start(run, restore)
    restore_database(run, recorded, has_new_one=run.database is not database_before)
    opening = Message.of("user", message)
    run.opening = opening

    step = _latest_reply(run)
    if step:
        conversation = await _resumed_conversation(run, step)
        iteration = step_path.iteration_of(step.span.sort_key)
    else:
        conversation = await _new_conversation(run, opening)
        iteration = 1
    schemas = await live_schemas(run, [skill for skill in run.agent.skills if skill.auto_load])
    system = system_prompt(run.agent, run.context.team, run.spec.role, run.additional_context, schemas)

    while True:
        toolset = await toolset_of(run, iteration)
        if step is None:
            step = await _ask_model(run, conversation, iteration, system, toolset)
        conversation.add_step(step)
        answer = await _act_on_reply(run, conversation, step, toolset)
        if answer is not None:
            follow_up = await _review_answer(run, step, answer)
            if follow_up is None:
                return answer
            if run.spec.streams_answer:
                run.context.answer_stream.withdraw("sent_back")
            if step.reply.tool_calls:  # a delegate or a hook gave the answer, so it is in no message yet
                conversation.add(Message.of("assistant", answer))
            conversation.add(follow_up)
        step = None
        iteration += 1


def _latest_reply(run: Run) -> ModelCall | None:
    """Give the run's last model call that has a whole reply, if it has one on record."""
    steps = run.context.executor.steps
    last = last_model_call(steps, run.path)
    if last and last.span.status != "done":
        iteration = step_path.iteration_of(last.span.sort_key)
        previous = steps.get(run.path.child(step_path.model(iteration - 1)))
        return previous if isinstance(previous, ModelCall) else None
    return last


async def _new_conversation(run: Run, opening: Message) -> Conversation:
    """Start a run's messages. Only the top run sees the chat's earlier turns."""
    context = run.context
    earlier = context.turn.number - 1 if run.path.is_root else 0
    lean = bool(earlier) and run.agent.settings.lean_history
    entries = []
    if earlier:
        entries = await context.services.store.read(
            lambda journal: History(journal, context.chat.id).entries(earlier, lean)
        )
    conversation = Conversation(entries, Request(earlier=earlier, lean=lean))
    if run.path.is_root:
        for message in context.turn.earlier_messages:
            conversation.add(message)
    conversation.add(opening)
    return conversation


async def _resumed_conversation(run: Run, step: ModelCall) -> Conversation:
    """Rebuild the messages that the model call was sent, and note the skills that the run had read by then."""
    context = run.context
    await context.executor.buffer.commit()
    for earlier in context.executor.children(run.path):
        if earlier.span.sort_key < step.span.sort_key:
            run.note_skill(earlier)
    entries = await context.services.store.read(lambda journal: History(journal, context.chat.id).entries_sent(step))
    return Conversation(entries, Request(follows=str(step.path)))


async def _ask_model(run: Run, conversation: Conversation, iteration: int, system: str, toolset: Toolset) -> ModelCall:
    """Make the loop's next model call. Raises RunEnded if it gives no reply."""
    settings = run.agent.settings
    interceptor = run.context.executor.interceptor
    if isinstance(interceptor, Observer):
        await interceptor.before_request(run, toolset)
    await compact_if_due(run, conversation, iteration, system)
    must_answer = iteration > settings.max_iterations
    if must_answer:
        conversation.add(runtime_message(_LAST_CALL))
    request = ModelRequest(
        interface=settings.llm_interface,
        messages=conversation.with_system(system),
        tools=toolset.schemas,
        agent=run.agent.name,
        must_answer=must_answer,
        thinking=settings.thinking,
        use_cache=settings.use_cache,
        max_retries=settings.max_retries,
    )
    record = partial(conversation.request, system=system, tools=toolset.schemas, setup=partial(_model_setup, run))
    step = await call_model(run, step_path.model(iteration), "model", request, record, run.spec.streams_answer)
    if step.span.status != "done":
        raise RunEnded(step.span.status, step.failure or Failure("model_failed", "The model call did not finish."))
    if not run.path.is_root:
        run.context.emit(SubagentIteration(run.step.span.id, iteration, step.reply.text))
    return step


def _model_setup(run: Run) -> dict[str, Any]:
    """Give the model and the parameters that the project asks for, for the record. Headers may hold keys."""
    settings = run.agent.settings
    interface = run.context.team.config.interface(settings.llm_interface)
    if interface is None:
        return {"model": None, "thinking": settings.thinking}
    params = {name: value for name, value in interface.params.items() if name != "extra_headers"}
    return {"model": interface.model or "scripted", "thinking": settings.thinking, **params}


async def _act_on_reply(run: Run, conversation: Conversation, step: ModelCall, toolset: Toolset) -> str | None:
    """Give the reply's text as the answer, or run its tool calls. None if the loop goes on."""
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
        message = f"{run.agent.name} had no answer after {limit} model calls (`max_iterations`)."
        raise RunEnded("limited", Failure("limit_reached", message, data={"limit": "max_iterations"}))
    run.check_budgets()
    batch = ToolCallBatch(run, step, toolset)
    answer = await batch.run()
    for result in batch.results():
        conversation.add_step(result)
    return answer


async def _review_answer(run: Run, step: ModelCall, answer: str) -> Message | None:
    """Check the answer against `output_schema` and the `step_end` hook. Give the message that sends it back, if any."""
    iteration = step_path.iteration_of(step.span.sort_key)
    schema = run.spec.role.output_schema
    if schema is not None:
        try:
            parse_answer(answer, schema)
        except ValueError as reason:
            if step.must_answer or _count_invalid_answers(run, iteration) >= MAX_INVALID_ANSWERS:
                failure = Failure("invalid_answer", f"The answer does not fit `output_schema`: {reason}.")
                raise RunEnded("failed", failure) from None
            return runtime_message(f"Your reply does not fit the JSON Schema: {reason}. Send only the JSON, corrected.")

    follow_up = await hooks.step_end(run, iteration, answer)
    if not follow_up or step.must_answer:
        return None
    if _count_continuations(run, iteration) >= run.agent.settings.max_step_continuations:
        return None
    return Message.of("user", follow_up)


def _count_continuations(run: Run, before: int) -> int:
    """Count the answers that `step_end` sent back. It counts steps, so that it holds across a restart."""
    steps = run.context.executor.steps
    return sum(run.path.child(step_path.step_end(iteration)) in steps for iteration in range(1, before))


def _count_invalid_answers(run: Run, before: int) -> int:
    """Count the answers that did not fit the schema: replies without tool calls that never reached `step_end`."""
    steps = run.context.executor.steps
    count = 0
    for iteration in range(1, before):
        reply = expect(steps[run.path.child(step_path.model(iteration))], ModelCall).reply
        if not reply.tool_calls and run.path.child(step_path.step_end(iteration)) not in steps:
            count += 1
    return count
