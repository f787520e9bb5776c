import asyncio
import threading

import pytest

from tests.support.harness import BOTH_TRANSPORTS, echo, task
from tests.support.provider import call, chunks, delta, ending, fail, hang


@BOTH_TRANSPORTS
async def test_parallel_children_nest_under_their_own_calls_and_keep_their_order(harness):
    harness.agents(main="", main__card="", main__loan="")
    loan_answered = threading.Event()

    def card(request):
        loan_answered.wait()
        return f"card: {request.goal}"

    def loan(request):
        loan_answered.set()
        return f"loan: {request.goal}"

    harness.respond(main=[[task("card", "A"), task("loan", "B")], echo], card=card, loan=loan)
    done = await harness.run()
    assert done.answer == "card: A | loan: B"
    assert harness.outline(done) == ["main", "  task", "    card", "  task", "    loan"]
    assert [len(request.messages) for request in harness.requests("card")] == [2]
    assert (done.usage.input_tokens, done.usage.output_tokens) == (40, 20)
    assert done.usage.cost == pytest.approx(0.08)


async def test_events_tell_of_each_sub_agent(harness):
    harness.agents(main="", main__loan="")
    harness.respond(main=[task("loan", "Payoff?"), "Done"], loan=[["Looking", call("current_datetime")], "12"])
    done = await harness.run()
    spawn, started, first, second, complete = [event for event in harness.events if event.type.startswith("subagent.")]
    (call_step,), (child,) = harness.steps(done, "task"), harness.steps(done, "loan")
    for event, name in ((spawn, "subagent.spawn"), (started, "subagent.started")):
        assert (event.type, event.spawn_id, event.task, event.agent) == (name, child.span.id, "Payoff?", "loan")
        assert (event.parent_turn_id, event.tool_call_id) == (done.trace_id, call_step.span.id)
    assert [(event.iteration, event.content) for event in (first, second)] == [(1, "Looking"), (2, "12")]
    assert (complete.status, complete.result, complete.tokens_used) == ("done", "12", 30)
    assert complete.cost_usd == pytest.approx(0.04)
    assert "".join(event.text for event in harness.events if event.type == "text_delta") == "Done"


@BOTH_TRANSPORTS
async def test_a_delegate_answers_verbatim_and_once(harness):
    harness.agents(main="delegate: true", main__card="", main__loan="")
    calls = [call("delegate", agent="card", goal="A"), task("loan"), call("delegate", agent="loan", goal="B")]
    harness.respond(main=[calls], card="The  *limit* is 5.", loan="Loan")
    done = await harness.run()
    assert done.answer == "The  *limit* is 5."
    assert [request.system.split()[0] for request in harness.provider.requests] == ["main", "loan", "card"]
    assert harness.outline(done) == ["main", "  delegate", "    card", "  task", "    loan", "  delegate failed"]
    harness.respond(main="Welcome")
    await harness.run("Thanks", after=done)
    assert str(harness.provider.requests[-1].messages).count("The  *limit* is 5.") == 1


async def test_a_failed_delegation_is_withdrawn_and_the_caller_recovers(harness):
    harness.agents(main="delegate: true\nsettings: {max_retries: 0}", main__card="")
    harness.respond(
        main=[call("delegate", agent="card", goal="A"), echo], card=chunks(delta(content="Half an"), then="drop")
    )
    done = await harness.run()
    assert done.answer.startswith("Error: card failed")
    assert "Half an" in done.answer
    assert [event.reason for event in harness.events if event.type == "text_withdrawn"] == ["failed"]


async def test_a_delegate_below_a_task_does_not_stream(harness):
    harness.agents(main="", main__card="delegate: true", main__card__disputes="")
    harness.respond(main=[task("card"), "Mine"], card=call("delegate", agent="disputes", goal="G"), disputes="Theirs")
    await harness.run()
    assert harness.requests("main")[-1].last == "Theirs"
    assert [event.text for event in harness.events if event.type == "text_delta"] == ["Mine"]


async def test_which_style_and_constraints_a_child_inherits(harness):
    def own(name):
        return f"delegate: true\nresponse_prompt: {name}-style\nconstraints: {name}-rule"

    harness.agents(main=own("main"), main__card=own("card"), main__card__deep=own("deep"), main__loan=own("loan"))
    harness.respond(
        main=[task("loan"), call("delegate", agent="card", goal="G")],
        card=call("delegate", agent="deep", goal="G"),
        loan="L",
        deep="D",
    )
    await harness.run()

    def words(agent):
        return sorted(word for word in harness.requests(agent)[0].system.split() if word.endswith(("-style", "-rule")))

    assert words("loan") == ["loan-rule"]
    assert words("card") == ["card-rule", "main-rule", "main-style"]
    assert words("deep") == ["card-rule", "deep-rule", "main-rule", "main-style"]


async def test_wrong_routes_and_names_say_what_is_valid(harness):
    entries = "[{name: card, invoke: delegate}, {name: dda, invoke: task}, {name: off, enabled: false}]"
    harness.agents(main=f"delegate: true\nsub_agents: {entries}", main__card="", main__dda="", main__off="")
    harness.respond(main=[[task("card"), task("off"), task("dda", " "), call("delegate", agent="dda", goal="G")], echo])
    assert (await harness.run()).answer.split(" | ") == [
        "Error: card accepts only `delegate`, not `task`.",
        "Error: There is no sub-agent “off”. Valid: dda.",
        "Error: The assignment is empty. Say what the sub-agent must achieve.",
        "Error: dda accepts only `task`, not `delegate`.",
    ]


async def test_depth_three_cannot_hand_off(harness):
    harness.agents(main="allow_sub_agents: true")
    harness.respond(main=[task(), echo])
    done = await harness.run()
    assert harness.outline(done)[-2:] == ["  " * 6 + "main", "  " * 7 + "task failed"]
    assert "depth 3 cannot hand off" in done.answer
    assert harness.provider.requests[3].tools == ["current_datetime"]


async def test_folder_sub_agents_inherit_settings_and_linked_ones_do_not(harness):
    harness.write("=== crm/AI/Agents/support/agent.yaml\ndescription: Tickets\nsystem_prompt: support\n")
    harness.agents(main="settings: {llm_interface: small}\nsub_agents: [{name: support, lu: crm}]", main__loan="")
    harness.respond(main=[[task("loan"), task("support", lu="crm")], echo], loan="L", support="S")
    assert (await harness.run()).answer == "L | S"
    assert [harness.requests(name)[0].body["model"] for name in ("loan", "support")] == ["small", "main"]


@BOTH_TRANSPORTS
async def test_each_way_for_a_child_to_end_reads_differently(harness):
    harness.agents(
        main="settings: {max_retries: 0}",
        main__broken="",
        main__mute="",
        main__slow="settings: {timeout: 0.2}",
        main__costly="settings: {max_tokens_total: 10}",
        main__endless="settings: {max_iterations: 1}",
        main__long="",
    )
    harness.shared = True  # the slow request may arrive after its run has ended
    harness.respond(
        main=[[task(name) for name in ("broken", "mute", "slow", "costly", "endless", "long")], echo],
        broken=[call("current_datetime"), fail(400, "Bad")],
        mute="",
        slow=hang("So far"),
        costly=call("current_datetime"),
        endless=call("current_datetime"),
        long=chunks(delta(content="It is"), *ending("length")),
    )
    broken, mute, slow, costly, endless, long = (await harness.run()).answer.split(" | ")
    assert broken.startswith("Error: broken failed")
    assert "Its current_datetime gave: 20" in broken
    assert mute.startswith("Error: mute failed and has no answer. The model gave an empty reply")
    assert slow.startswith("Timed out: slow")
    assert costly.startswith("Limit reached: costly")
    assert "`max_tokens_total`" in costly
    assert "`max_iterations`" in endless
    assert long == "It is\n[This answer was cut off at the model's output limit.]"


async def test_specialists_are_tools_at_any_level(harness):
    harness.flows('def look() -> str:\n    """Look."""\n    return "seen"')
    harness.agents(
        main="tools: []\nsub_agents: [{name: writer, as_tool: true}]",
        main__writer="sub_agents: [{name: checker, as_tool: true}]",
        main__writer__checker="tools: [look]",
    )
    harness.respond(
        main=[call("writer", input="Draft"), echo],
        writer=[call("checker", input="Check"), echo],
        checker=[call("look"), echo],
    )
    done = await harness.run()
    assert done.answer == "seen"
    assert harness.outline(done) == [
        "main",
        "  writer",
        "    writer",
        "      checker",
        "        checker",
        "          look",
    ]
    tool = harness.requests("main")[0].body["tools"][-1]["function"]
    assert tool["description"] == "About writer"
    assert list(tool["parameters"]["properties"]) == ["input"]


FILES = '''
    def read() -> str:
        """Read."""
        return "text"

    def erase() -> str:
        """Erase."""
        _log("erased")

    def Deny(tool_name):
        return "BLOCK" if tool_name == "erase" else None
'''


async def test_workers_use_the_secondary_model_and_the_callers_specialists(harness):
    harness.flows(FILES)
    harness.agents(
        main="tools: [read, erase]\nallow_sub_agents: {prompt: worker}\nconstraints: Rule\n"
        "sub_agents: [{name: writer, as_tool: true}]\nsettings: {secondary_model: small}",
        main__writer="allow_sub_agents: {prompt: inner}",
    )
    harness.respond(
        main=[[call("spawn_worker", input="A", tool_list=["read"]), call("writer", input="B")], echo],
        worker=[[call("erase"), call("writer", input="C")], echo],
        writer=[call("spawn_worker", input="D"), echo],
        inner="ink",
    )
    done = await harness.run()
    assert done.answer.startswith("Error: There is no tool “erase”")
    assert done.answer.endswith("| ink | ink")
    worker = harness.requests("worker")[0]
    assert worker.body["model"] == "small"
    assert worker.tools == ["read", "task", "writer"]
    assert "- Rule" in worker.system
    assert "three or more independent items" in harness.requests("main")[0].system
    assert harness.outline(done)[:7] == [
        "main",
        "  spawn_worker",
        "    worker",
        "      erase failed",
        "      writer",
        "        writer",
        "          spawn_worker",
    ]


async def test_a_worker_gets_no_tool_outside_the_authors_allowlist(harness):
    harness.flows(FILES)
    harness.agents(main="tools: [read, erase]\nallow_sub_agents: {prompt: worker, tools: [read]}")
    harness.respond(
        main=[[call("spawn_worker", input="A"), call("spawn_worker", input="B", tool_list=["erase"])], echo],
        worker="ok",
    )
    assert (await harness.run()).answer == "ok | Error: A worker cannot have erase. `tool_list` may name: read."
    assert harness.requests("worker")[0].tools == ["read"]


@pytest.mark.parametrize("guard", ["tools: [erase]\nhooks: {pre_tool_call: Deny}", "tools: [{erase: {before: Deny}}]"])
@pytest.mark.parametrize("hand_off", [task(), call("spawn_worker", input="Go"), call("spawn_subagent", task="Go")])
@BOTH_TRANSPORTS
async def test_handing_off_dodges_no_guard(harness, guard, hand_off):
    harness.flows(FILES)
    harness.agents(main=f"{guard}\nallow_sub_agents: true\nspawners: true")
    harness.provider.respond = lambda asked: echo(asked) or (call("erase") if asked.goal == "Go" else hand_off)
    assert (await harness.run()).answer.startswith("Blocked")
    assert harness.log == []
    assert "ask_user" not in harness.provider.requests[1].tools


@BOTH_TRANSPORTS
async def test_a_router_without_tools_calls_a_specialist_that_has_some(harness):
    harness.flows(FILES)
    harness.agents(main="tools: []", main__desk="tools: [erase]")
    harness.respond(main=[task("desk"), echo], desk=[call("erase"), echo])
    assert harness.outline(await harness.run()) == ["main", "  task", "    desk", "      erase"]
    assert len(harness.log) == 1
    assert "erase" not in harness.requests("main")[0].tools


@BOTH_TRANSPORTS
async def test_parallel_runs_of_one_helper_keep_their_own_model_and_tools(harness):
    harness.flows(FILES)
    harness.agents(main="tools: [read, erase]\nallow_sub_agents: true\nspawners: true")
    calls = [call("spawn_worker", input="Go", tool_list=[name]) for name in ("read", "erase")]
    calls += [call("spawn_subagent", task="Go", model_role=role) for role in ("small", "default")]
    together = asyncio.Barrier(len(calls))

    async def respond(asked):
        if asked.goal != "Go":
            return echo(asked) or calls
        await together.wait()
        return " ".join([asked.body["model"], *sorted({"read", "erase"} & {*asked.tools})])

    harness.provider.respond = respond
    assert (await harness.run()).answer == "main read | main erase | small erase read | main erase read"


async def test_spawners_have_defaults_that_a_call_may_override(harness):
    harness.flows(FILES)
    harness.write("=== AI/Agents/main/research.md\nresearcher")
    harness.agents(
        main="tools: [read, erase]\nspawners:\n  research: {system_prompt_file: research.md, model_role: small, "
        "max_iterations: 1, tools: [read]}\n  write: {tool_name: draft, tool_description: Drafts}"
    )
    calls = [
        call("spawn_research", task="A"),
        call("draft", task="B", system_prompt="poet", model_role="small"),
        call("draft", task="C", model_role="openai/other"),
    ]
    harness.respond(
        main=[calls, echo],
        researcher=lambda asked: "facts" if "tool_choice" in asked.body else call("read"),
        poet="verse",
    )
    done = await harness.run()
    assert done.answer == "facts | verse | Error: There is no model role “openai/other”. Valid: default, small."
    first, last = harness.requests("researcher")
    assert first.body["model"] == "small"
    assert first.tools == ["read"]
    assert last.body["tool_choice"] == "none"
    assert harness.requests("poet")[0].body["model"] == "small"
    assert harness.outline(done)[1:3] == ["  spawn_research", "    research"]
