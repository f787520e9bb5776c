"""Histories of any size, written straight into a journal."""

from studio.core import step_path
from studio.core.messages import Message, StepRef, ToolCallPart
from studio.core.records import Chat, Span, Turn
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, ModelCall, Request, ToolCall
from studio.core.usage import Usage
from studio.store.finalize import usage_of
from studio.store.journal import new_id

START = 1_700_000_000.0
USAGE = Usage(10, 5, 0.02)


def run_steps(run_id, name, goal, answer, at, calls=(), status="done", usage=USAGE, model="openai/main"):
    """A run whose model asks for `calls` at once, and then answers. Each model call and tool takes a second.

    A call is `(tool, status)`, or `(agent, calls)` for a hand-off.
    """
    key, steps = StepPath.of(run_id), []
    request = Request(add=[Message.of("user", goal)], system=name)

    def reply(iteration, request, message, started, status):
        place = step_path.model(iteration)
        span = Span(place.under(run_id), place.sort_key, "model", "model", status, started, started + 1, usage=usage)
        steps.append(ModelCall(span=span, input=request, output=message, model=model))

    now = at
    if calls:
        asked, results = [], []
        for number, (tool, outcome) in enumerate(calls, 1):
            place, hands_off = step_path.call(1, number), not isinstance(outcome, str)
            call_id, child = place.under(run_id), []
            if hands_off:
                child = run_steps(step_path.CHILD.under(call_id), tool, "Go", "Gone", at + 1, outcome, usage=usage)
                tool, outcome = "task", "done"
            ended = child[0].span.ended if child else at + 2
            span = Span(call_id, place.sort_key, "tool", tool, outcome, at + 1, ended, f"item {number}")
            steps += [ToolCall(span=span, input={}, output=f"Result {number}", call_id=f"c{number}"), *child]
            asked.append(ToolCallPart(f"c{number}", tool, "{}"))
            results.append(StepRef(place.under(key)))
            now = max(now, ended)
        reply(1, request, Message("assistant", tuple(asked)), at, "done")
        request = Request(follows=f"{key}.m1", add=[StepRef(f"{key}.m1"), *results])
    reply(2 if calls else 1, request, Message.of("assistant", answer), now, status)
    run = Span(run_id, 0, "agent", name, status, at, now + 1, goal[:120])
    return [AgentRun(span=run, input=goal, output=answer, agent_id=name), *steps]


def write_chat(journal, message="Hello", answer="Hi", *, agent="main", at=START, status="done", **run):
    """A chat of one turn. Returns the turn."""
    chat = Chat(new_id(16), agent, message[:80], {}, "cli", at, at)
    steps = run_steps(trace_id := new_id(), agent, message, answer, at, status=status, **run)
    turn = Turn(trace_id, chat.id, 1, status, message, at, steps[0].span.ended, answer, usage=usage_of(steps))
    with journal.database.transaction():
        journal.put_chat(chat)
        journal.put_turn(turn)
        journal.put_steps(steps)
    return turn


def write_large_trace(journal, spans):
    """About that many spans: sub-agents that each call 96 tools, of which one in the middle fails."""
    calls = [(f"tool_{number % 7}", "failed" if number == 50 else "done") for number in range(96)]
    return write_chat(journal, calls=[(f"worker-{number % 10}", calls) for number in range(max(spans // 100, 1))])


def write_many_chats(journal, count, answer="Hi"):
    """Ten minutes apart, with three agents; every tenth failed. Returns their turns, the oldest first."""
    with journal.database.transaction():
        return [
            write_chat(
                journal,
                f"Question {number}",
                f"{answer} #{number}.",
                agent=f"shop/agent-{number % 3}",
                at=START + 600 * number,
                status="failed" if number % 10 == 9 else "done",
            )
            for number in range(count)
        ]


def step_of(span, given=None, output=None, **fields):
    """A run or a tool call, whichever the span is."""
    if span.kind == "agent":
        return AgentRun(span=span, input=given or "", output=output, **fields)
    return ToolCall(span=span, input=given or {}, output=output, **fields)
