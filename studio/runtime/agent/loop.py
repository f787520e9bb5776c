"""The agent loop: ask the model, run its calls, until there is an answer that stands."""

from functools import partial
from typing import Any

from studio.agents.prompt import system_prompt
from studio.core import step_path
from studio.core.events import SubagentIteration
from studio.core.failures import Failure
from studio.core.messages import Message, runtime_message
from studio.core.records import Turn
from studio.core.steps import ModelCall, Request
from studio.models.base import ModelRequest
from studio.runtime.agent import full_context, hooks
from studio.runtime.agent.compaction import compact_if_due
from studio.runtime.agent.conversation import Conversation
from studio.runtime.agent.databases import restore_database
from studio.runtime.agent.model_calls import call_model
from studio.runtime.agent.review import out_of_iterations, review_answer
from studio.runtime.mcp.tools import mcp_instructions
from studio.runtime.steps.observer import Observer
from studio.runtime.steps.signals import RunEnded
from studio.runtime.steps.tool_calls import ToolCallBatch
from studio.runtime.tools.offered import toolset_of
from studio.runtime.tools.skills import live_schemas
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.state import Run
from studio.store.history import History, HistoryEntry, last_model_call, turns_before
from studio.store.journal import Journal
from studio.util.json_refs import with_enum_types

_LAST_CALL = "You have used all of your steps. Answer now from what you have, and say what is left."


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
    instructions = await mcp_instructions(run) if run.agent.mcp_interfaces else None
    system = system_prompt(run.agent, run.context.team, run.spec.role, run.additional_context, schemas, instructions)

    # Calls that found the context full use up iterations, but do not count toward `max_iterations`.
    refused_count = _count_failed_calls(run, iteration)
    while True:
        toolset = await toolset_of(run, iteration)
        if step is None:
            must_answer = iteration - refused_count > run.agent.settings.max_iterations
            step = await _get_reply(run, conversation, iteration, system, toolset, must_answer)
            retries = step_path.iteration_of(step.span.sort_key) - iteration
            refused_count += retries
            iteration += retries
        conversation.add_step(step)
        answer = await _act_on_reply(run, conversation, step, toolset)
        if answer is not None:
            follow_up = await review_answer(run, step, answer, toolset)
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
    while last and last.span.status != "done":
        iteration = step_path.iteration_of(last.span.sort_key)
        previous = steps.get(run.path.child(step_path.model(iteration - 1)))
        last = previous if isinstance(previous, ModelCall) else None
    return last


def _count_failed_calls(run: Run, before: int) -> int:
    steps = run.context.executor.steps
    return sum(steps[run.path.child(step_path.model(number))].span.status != "done" for number in range(1, before))


async def _new_conversation(run: Run, opening: Message) -> Conversation:
    """Start a run's messages. Only the top run sees the chat's earlier turns."""
    context = run.context
    earlier = context.turn.number - 1 if run.path.is_root else 0
    lean = bool(earlier) and run.agent.settings.lean_history
    entries: list[HistoryEntry] = []
    last_call = None
    if earlier:
        entries, last_call = await context.services.store.read(_read_earlier_turns, context.turn, lean)
    refused_chars = full_context.refused_size_after(run, last_call) if last_call else 0
    conversation = Conversation(entries, Request(earlier=earlier, lean=lean), refused_chars)
    if run.path.is_root:
        for message in context.turn.earlier_messages:
            conversation.add(message)
    conversation.add(opening)
    return conversation


def _read_earlier_turns(journal: Journal, turn: Turn, lean: bool) -> tuple[list[HistoryEntry], ModelCall | None]:
    """Give the chat's messages before the turn, and the last model call among them."""
    journal = journal.undecoded()
    history = History(journal, turn.chat_id)
    last_call = None
    for earlier in turns_before(journal, turn):
        steps = journal.steps(earlier.id, max_depth=1)
        history.use(earlier, steps)
        if last_call := last_model_call(steps):
            break
    return history.entries(turn.number - 1, lean), last_call


async def _resumed_conversation(run: Run, step: ModelCall) -> Conversation:
    """Rebuild the messages that the model call was sent, and note the skills that the run had read by then."""
    context = run.context
    await context.executor.buffer.commit()
    for earlier in context.executor.children(run.path):
        if earlier.span.sort_key < step.span.sort_key:
            run.note_skill(earlier)
    entries = await context.services.store.read(
        lambda journal: History(journal.undecoded(), context.chat.id).entries_sent(step)
    )
    return Conversation(entries, Request(follows=str(step.path)), step.input.refused_chars)


async def _get_reply(
    run: Run, conversation: Conversation, iteration: int, system: str, toolset: Toolset, must_answer: bool
) -> ModelCall:
    """Ask the model, and ask again with fewer messages while its context is full. Raises RunEnded without a reply."""
    interceptor = run.context.executor.interceptor
    if isinstance(interceptor, Observer):
        await interceptor.before_request(run, toolset)
    await compact_if_due(run, conversation, iteration, system)
    full_context.cut_if_near_limit(run, conversation, iteration)
    last_try = iteration + full_context.MAX_RETRIES
    while True:
        step = await _ask_model(run, conversation, iteration, system, toolset, must_answer)
        if step.span.status == "done":
            break
        iteration += 1
        is_full = full_context.was_too_long(run, step, step_path.compaction(iteration), step_path.model(iteration))
        if not is_full or iteration > last_try or not await full_context.make_room(run, conversation, step):
            raise RunEnded(step.span.status, step.failure or Failure("model_failed", "The model call did not finish."))
        if run.spec.streams_answer:
            run.context.answer_stream.withdraw("retry")
    full_context.share_limit(run, step)
    if not run.path.is_root:
        run.context.emit(SubagentIteration(run.step.span.id, iteration, step.reply.text))
    return step


async def _ask_model(
    run: Run, conversation: Conversation, iteration: int, system: str, toolset: Toolset, must_answer: bool
) -> ModelCall:
    """Make one model call of the loop."""
    settings = run.agent.settings
    if must_answer and conversation.messages[-1] != runtime_message(_LAST_CALL):
        conversation.add(runtime_message(_LAST_CALL))
    schema = run.spec.role.output_schema
    request = ModelRequest(
        interface=settings.llm_interface,
        messages=conversation.with_system(system),
        tools=toolset.schemas,
        agent=run.agent.name,
        must_answer=must_answer,
        thinking=settings.thinking,
        use_cache=settings.use_cache,
        max_retries=settings.max_retries,
        output_schema=schema and with_enum_types(schema),
    )
    record = partial(conversation.request, system=system, tools=toolset.schemas, setup=partial(_model_setup, run))
    return await call_model(run, step_path.model(iteration), "model", request, record, run.spec.streams_answer)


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
        raise out_of_iterations(run)
    run.check_budgets()
    batch = ToolCallBatch(run, step, toolset)
    answer = await batch.run()
    for result in batch.results():
        conversation.append(result)
    return answer
