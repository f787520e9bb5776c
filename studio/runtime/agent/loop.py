"""The agent loop: ask the model, run its calls, until there is an answer that stands."""

from functools import partial
from typing import Any

from studio.agents.prompt import system_prompt
from studio.core import step_path
from studio.core.events import SubagentIteration
from studio.core.failures import Failure
from studio.core.messages import Message, runtime_message, with_attachments
from studio.core.steps import ModelCall, Request
from studio.models.base import ModelRequest
from studio.runtime.agent import full_context, hooks
from studio.runtime.agent.compaction import compact_if_due
from studio.runtime.agent.conversation import Conversation
from studio.runtime.agent.databases import restore_database
from studio.runtime.agent.earlier import earlier_conversation
from studio.runtime.agent.forwarding import Forwarded, forward, next_delegation
from studio.runtime.agent.model_calls import call_model
from studio.runtime.agent.review import out_of_iterations, review_answer
from studio.runtime.steps.observer import Observer
from studio.runtime.steps.signals import RunEnded
from studio.runtime.steps.tool_calls import ToolCallBatch
from studio.runtime.tools.offered import toolset_of
from studio.runtime.tools.skills import live_schemas
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.state import Run
from studio.store.history import History, last_reply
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
    opening = with_attachments(Message.of("user", message), run.spec.attachments)
    run.opening = opening

    schemas = await live_schemas(run, [skill for skill in run.agent.skills if skill.auto_load])
    instructions = None
    if run.agent.mcp_interfaces:
        from studio.runtime.mcp.tools import mcp_instructions

        instructions = await mcp_instructions(run)
    system = system_prompt(run.agent, run.context.team, run.spec.role, run.additional_context, schemas, instructions)

    step = last_reply(run.context.executor.steps, run.path)
    if step:
        conversation = await _resumed_conversation(run, step)
        iteration = step_path.iteration_of(step.span.sort_key)
    else:
        forwarded = await _forward_if_due(run)
        if forwarded.answer is not None:
            return forwarded.answer
        conversation = await earlier_conversation(run)
        for first in (opening, *forwarded.messages):
            conversation.add(first)
        iteration = 1
    run.attachments = conversation.attachments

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


async def _forward_if_due(run: Run) -> Forwarded:
    """Pass the message on if a sub-agent has the conversation."""
    delegation = next_delegation(run)
    if delegation is None:
        return Forwarded(None)
    toolset = await toolset_of(run, step_path.FORWARDING_ITERATION)
    await _tell_observer(run, toolset)
    return await forward(run, delegation, toolset)


async def _tell_observer(run: Run, toolset: Toolset) -> None:
    interceptor = run.context.executor.interceptor
    if isinstance(interceptor, Observer):
        await interceptor.before_request(run, toolset)


def _count_failed_calls(run: Run, before: int) -> int:
    steps = run.context.executor.steps
    return sum(steps[run.path.child(step_path.model(number))].span.status != "done" for number in range(1, before))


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
    await _tell_observer(run, toolset)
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
    iteration = step_path.iteration_of(step.span.sort_key)
    batch = ToolCallBatch(run, iteration, step.reply.tool_calls, toolset, step.unparsed)
    answer = await batch.run()
    for result in batch.results():
        conversation.append(result)
    return answer
