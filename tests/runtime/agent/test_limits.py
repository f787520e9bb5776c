import asyncio
import json

import pytest

from studio.traces.statistics import statistics
from tests.support.harness import BOTH_TRANSPORTS, echo, task
from tests.support.provider import call, chunks, delta, fail, hang, in_turn, raw_call


async def test_max_iterations_ends_with_one_call_that_must_answer(harness):
    harness.agents(main="settings: {max_iterations: 2}")
    harness.provider.respond = lambda request: (
        "So far" if request.body.get("tool_choice") == "none" else call("current_datetime")
    )
    assert (await harness.run()).answer == "So far"
    assert len(harness.provider.requests) == 3


@BOTH_TRANSPORTS
async def test_runaway_delegation_halts_without_deadlock(harness):
    harness.agents(main="settings: {max_sub_agents: 7, max_concurrency: 1, max_iterations: 2}")
    harness.respond(main=[[task(), task(), task()]])
    done = await harness.run()
    assert done.status == "failed"
    assert len(harness.steps(done, "main")) == 8
    assert any("`max_sub_agents`" in request.last for request in harness.provider.requests)


async def test_the_count_of_sub_agents_holds_across_a_pause(harness):
    harness.agents(main="settings: {max_sub_agents: 1}", main__card="")
    harness.respond(
        main=[task("card"), call("ask_user", question="?"), task("card"), lambda asked: asked.last], card="C"
    )
    waiting = await harness.run()
    harness.restart()
    assert (await harness.run("A", after=waiting)).answer.startswith("Limit reached")


async def test_max_concurrency_bounds_calls_in_flight(harness):
    harness.agents(main="settings: {max_concurrency: 3}", main__desk="settings: {max_concurrency: 50}")
    three = asyncio.Barrier(3)

    async def desk(request):
        await three.wait()
        return "ok"

    harness.respond(main=[[task("desk")] * 9, "Done"], desk=desk)
    await harness.run()
    running, most = set(), 0
    for span in (event.span for event in harness.events if event.type == "span" and event.span.kind == "model"):
        (running.add if span.status == "running" else running.discard)(span.id)
        most = max(most, len(running))
    assert most == 3


@pytest.mark.parametrize("budget", ["max_tokens_total: 40", "max_cost: 0.05"])
async def test_a_budget_covers_all_below(harness, budget):
    harness.write("=== crm/AI/Agents/support/agent.yaml\ndescription: Tickets\nsystem_prompt: support\n")
    harness.agents(main=f"settings: {{{budget}}}\nsub_agents: [{{name: support, lu: crm}}]")
    harness.respond(main=task("support"), support=call("current_datetime"))
    done = await harness.run()
    assert done.status == "failed"
    assert len(harness.provider.requests) == 3
    assert budget.split(":")[0] in done.error
    assert harness.outline(done)[:3] == ["main limited", "  task limited", "    support limited"]


async def test_an_unknown_price_is_null_and_cannot_slip_past_a_cost_limit(harness):
    (harness.root / "studio.yaml").write_text(
        f"llm_interfaces:\n  default: {{model: openai/x, api_base: '{harness.provider.url}'}}"
    )
    harness.agents(main="", capped="settings: {max_cost: 5}")
    assert (await harness.run()).usage.cost is None
    harness.respond(capped=call("current_datetime"))
    assert "price" in (await harness.run(agent="capped")).error


async def test_a_time_out_ends_the_whole_tree(harness):
    harness.agents(main="settings: {timeout: 0.5}", main__card="settings: {timeout: 100}")
    harness.respond(main=task("card"), card=hang())
    harness.shared = True
    done = await harness.run()
    assert (done.status, done.error) == ("failed", "main ran out of its 0.5 seconds (`timeout`).")
    assert harness.outline(done)[0] == "main timed_out"


@BOTH_TRANSPORTS
async def test_a_retry_does_not_double_the_text_and_its_usage_counts(harness):
    harness.agents(main="")
    harness.provider.respond = in_turn(chunks(delta(content="Hel"), then="drop"), fail(429, retry_after=0), "Hello")
    done = await harness.run()
    (model,) = harness.steps(done, "model")
    assert done.answer == "Hello"
    assert len(model.failed_requests) == 2
    assert len(harness.provider.requests) == 3
    assert done.usage.tokens > 15


async def test_a_fallback_takes_over(harness):
    harness.configure(default=", fallback: [small]")
    harness.agents(main="settings: {max_retries: 0}")
    harness.provider.respond = lambda request: fail(500) if request.body["model"] == "main" else "From small"
    done = await harness.run()
    assert done.answer == "From small"
    assert harness.steps(done, "model")[0].interface == "small"
    assert harness.steps(done, "model")[0].span.summary == "(by small) From small"
    figures = statistics(harness.journal)
    counts = {name: (its.count, its.failures, its.usage.tokens) for name, its in figures.by_model.items()}
    assert counts == {"openai/main": (1, 1, 0), "openai/small": (1, 0, done.usage.tokens)}
    assert all(its.median_seconds <= figures.total.median_seconds for its in figures.by_model.values())


@BOTH_TRANSPORTS
async def test_arguments_that_do_not_parse_never_run(harness):
    harness.flows('def wipe(everything: bool = True) -> None:\n    """Wipe."""\n    _log("wiped")')
    harness.agents(main="tools: [wipe]")
    harness.respond(main=[raw_call("wipe", '{"everything": fa'), echo])
    done = await harness.run()
    assert done.answer.startswith("Error: The arguments were cut off")
    assert harness.log == []


@BOTH_TRANSPORTS
async def test_a_huge_result_reaches_the_model_cut_and_the_trace_whole(harness):
    harness.flows('def dump() -> str:\n    """Dump."""\n    return "x" * 5_000_000')
    harness.agents(main="tools: [dump]")
    harness.respond(main=[call("dump"), "Seen"])
    done = await harness.run()
    assert harness.provider.requests[-1].last == "x" * 100_000 + "\n[4,900,000 more characters were cut]"
    assert len(harness.steps(done, "dump")[0].output) == 5_000_000


SCHEMA = "output_schema: {type: object, required: [total], properties: {total: {type: integer}}}"


async def test_an_answer_that_does_not_fit_the_schema_is_sent_back_twice(harness):
    harness.agents(main=SCHEMA)
    harness.provider.respond = in_turn("Twelve", '{"total": "12"}', '```json\n{"total": 12}\n```')
    assert (await harness.run()).output == {"total": 12}
    assert "$.total" in harness.provider.requests[-1].last
    harness.provider.respond = lambda request: "No"
    done = await harness.run()
    assert done.status == "failed"
    assert done.output is None
    assert len(harness.provider.requests) == 6


async def test_the_schema_travels_with_delegate_and_a_task_child_keeps_its_own(harness):
    harness.agents(main=f"{SCHEMA}\ndelegate: true", main__card="output_schema: {type: array}")
    replies = {"task": "[1]", "delegate": json.dumps({"total": 3})}
    harness.respond(
        main=[task("card", "task"), call("delegate", agent="card", goal="delegate")], card=lambda r: replies[r.goal]
    )
    assert (await harness.run()).output == {"total": 3}
    assert ['"array"' in request.system for request in harness.requests("card")] == [True, False]
