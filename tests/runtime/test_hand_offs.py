import asyncio
import threading

import pytest

from tests.support.lab import BOTH_TRANSPORTS, echo, task
from tests.support.provider import call, chunks, delta, ending, fail, hang


@BOTH_TRANSPORTS
async def test_parallel_children_nest_under_their_own_calls_and_keep_their_order(lab):
    lab.agents(main="", main__card="", main__loan="")
    loan_answered = threading.Event()

    def card(request):
        loan_answered.wait()
        return f"card: {request.goal}"

    def loan(request):
        loan_answered.set()
        return f"loan: {request.goal}"

    lab.respond(main=[[task("card", "A"), task("loan", "B")], echo], card=card, loan=loan)
    done = await lab.run()
    assert done.answer == "card: A | loan: B"
    assert lab.outline(done) == ["main", "  task", "    card", "  task", "    loan"]
    assert [len(request.messages) for request in lab.requests("card")] == [2]
    assert (done.usage.input_tokens, done.usage.output_tokens) == (40, 20)
    assert done.usage.cost == pytest.approx(0.08)


async def test_events_tell_of_each_sub_agent(lab):
    lab.agents(main="", main__loan="")
    lab.respond(main=[task("loan", "Payoff?"), "Done"], loan=[["Looking", call("current_datetime")], "12"])
    done = await lab.run()
    spawn, started, first, second, complete = [event for event in lab.events if event.type.startswith("subagent.")]
    (call_step,), (child,) = lab.steps(done, "task"), lab.steps(done, "loan")
    for event, name in ((spawn, "subagent.spawn"), (started, "subagent.started")):
        assert (event.type, event.spawn_id, event.task, event.agent) == (name, child.span.id, "Payoff?", "loan")
        assert (event.parent_turn_id, event.tool_call_id) == (done.trace_id, call_step.span.id)
    assert [(event.iteration, event.content) for event in (first, second)] == [(1, "Looking"), (2, "12")]
    assert (complete.status, complete.result, complete.tokens_used) == ("done", "12", 30)
    assert complete.cost_usd == pytest.approx(0.04)
    assert "".join(event.text for event in lab.events if event.type == "text_delta") == "Done"


@BOTH_TRANSPORTS
async def test_a_delegate_answers_verbatim_and_once(lab):
    lab.agents(main="delegate: true", main__card="", main__loan="")
    calls = [call("delegate", agent="card", goal="A"), task("loan"), call("delegate", agent="loan", goal="B")]
    lab.respond(main=[calls], card="The  *limit* is 5.", loan="Loan")
    done = await lab.run()
    assert done.answer == "The  *limit* is 5."
    assert [request.system.split()[0] for request in lab.provider.requests] == ["main", "loan", "card"]
    assert lab.outline(done) == ["main", "  delegate", "    card", "  task", "    loan", "  delegate failed"]
    lab.respond(main="Welcome")
    await lab.run("Thanks", after=done)
    assert str(lab.provider.requests[-1].messages).count("The  *limit* is 5.") == 1


async def test_a_failed_delegation_is_withdrawn_and_the_caller_recovers(lab):
    lab.agents(main="delegate: true\nsettings: {max_retries: 0}", main__card="")
    lab.respond(
        main=[call("delegate", agent="card", goal="A"), echo], card=chunks(delta(content="Half an"), then="drop")
    )
    done = await lab.run()
    assert done.answer.startswith("Error: card failed")
    assert "Half an" in done.answer
    assert [event.reason for event in lab.events if event.type == "text_withdrawn"] == ["failed"]


async def test_a_delegate_below_a_task_does_not_stream(lab):
    lab.agents(main="", main__card="delegate: true", main__card__disputes="")
    lab.respond(main=[task("card"), "Mine"], card=call("delegate", agent="disputes", goal="G"), disputes="Theirs")
    await lab.run()
    assert lab.requests("main")[-1].last == "Theirs"
    assert [event.text for event in lab.events if event.type == "text_delta"] == ["Mine"]


async def test_how_style_and_constraints_travel(lab):
    def own(name):
        return f"delegate: true\nresponse_prompt: {name}-style\nconstraints: {name}-rule"

    lab.agents(main=own("main"), main__card=own("card"), main__card__deep=own("deep"), main__loan=own("loan"))
    lab.respond(
        main=[task("loan"), call("delegate", agent="card", goal="G")],
        card=call("delegate", agent="deep", goal="G"),
        loan="L",
        deep="D",
    )
    await lab.run()

    def words(agent):
        return sorted(word for word in lab.requests(agent)[0].system.split() if word.endswith(("-style", "-rule")))

    assert words("loan") == ["loan-rule"]
    assert words("card") == ["card-rule", "main-rule", "main-style"]
    assert words("deep") == ["card-rule", "deep-rule", "main-rule", "main-style"]


async def test_wrong_routes_and_names_say_what_is_valid(lab):
    entries = "[{name: card, invoke: delegate}, {name: dda, invoke: task}, {name: off, enabled: false}]"
    lab.agents(main=f"delegate: true\nsub_agents: {entries}", main__card="", main__dda="", main__off="")
    lab.respond(main=[[task("card"), task("off"), task("dda", " "), call("delegate", agent="dda", goal="G")], echo])
    assert (await lab.run()).answer.split(" | ") == [
        "Error: card accepts only `delegate`, not `task`.",
        "Error: There is no sub-agent “off”. Valid: dda.",
        "Error: The assignment is empty. Say what the sub-agent must achieve.",
        "Error: dda accepts only `task`, not `delegate`.",
    ]


async def test_depth_three_cannot_hand_off(lab):
    lab.agents(main="allow_sub_agents: true")
    lab.respond(main=[task(), echo])
    done = await lab.run()
    assert lab.outline(done)[-2:] == ["  " * 6 + "main", "  " * 7 + "task failed"]
    assert "depth 3 cannot hand off" in done.answer
    assert lab.provider.requests[3].tools == ["current_datetime"]


async def test_folder_sub_agents_inherit_settings_and_linked_ones_do_not(lab):
    lab.write("=== crm/AI/Agents/support/agent.yaml\ndescription: Tickets\nsystem_prompt: support\n")
    lab.agents(main="settings: {llm_interface: small}\nsub_agents: [{name: support, lu: crm}]", main__loan="")
    lab.respond(main=[[task("loan"), task("support", lu="crm")], echo], loan="L", support="S")
    assert (await lab.run()).answer == "L | S"
    assert [lab.requests(name)[0].body["model"] for name in ("loan", "support")] == ["small", "main"]


@BOTH_TRANSPORTS
async def test_each_way_for_a_child_to_end_reads_differently(lab):
    lab.agents(
        main="settings: {max_retries: 0}",
        main__broken="",
        main__mute="",
        main__slow="settings: {timeout: 0.2}",
        main__costly="settings: {max_tokens_total: 10}",
        main__endless="settings: {max_iterations: 1}",
        main__long="",
    )
    lab.shared = True  # the slow request may arrive after its run has ended
    lab.respond(
        main=[[task(name) for name in ("broken", "mute", "slow", "costly", "endless", "long")], echo],
        broken=[call("current_datetime"), fail(400, "Bad")],
        mute="",
        slow=hang("So far"),
        costly=call("current_datetime"),
        endless=call("current_datetime"),
        long=chunks(delta(content="It is"), *ending("length")),
    )
    broken, mute, slow, costly, endless, long = (await lab.run()).answer.split(" | ")
    assert broken.startswith("Error: broken failed")
    assert "Its current_datetime gave: 20" in broken
    assert mute.startswith("Error: mute failed and has no answer. The model gave an empty reply")
    assert slow.startswith("Timed out: slow")
    assert costly.startswith("Limit reached: costly")
    assert "`max_tokens_total`" in costly
    assert "`max_iterations`" in endless
    assert long == "It is\n[This answer was cut off at the model's output limit.]"


async def test_specialists_are_tools_at_any_level(lab):
    lab.flows('def look() -> str:\n    """Look."""\n    return "seen"')
    lab.agents(
        main="tools: []\nsub_agents: [{name: writer, as_tool: true}]",
        main__writer="sub_agents: [{name: checker, as_tool: true}]",
        main__writer__checker="tools: [look]",
    )
    lab.respond(
        main=[call("writer", input="Draft"), echo],
        writer=[call("checker", input="Check"), echo],
        checker=[call("look"), echo],
    )
    done = await lab.run()
    assert done.answer == "seen"
    assert lab.outline(done) == ["main", "  writer", "    writer", "      checker", "        checker", "          look"]
    tool = lab.requests("main")[0].body["tools"][-1]["function"]
    assert tool["description"] == "About writer\n`input` must stand alone."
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


async def test_workers_use_the_secondary_model_and_the_callers_specialists(lab):
    lab.flows(FILES)
    lab.agents(
        main="tools: [read, erase]\nallow_sub_agents: {prompt: worker}\nconstraints: Rule\n"
        "sub_agents: [{name: writer, as_tool: true}]\nsettings: {secondary_model: small}",
        main__writer="allow_sub_agents: {prompt: inner}",
    )
    lab.respond(
        main=[[call("spawn_worker", input="A", tool_list=["read"]), call("writer", input="B")], echo],
        worker=[[call("erase"), call("writer", input="C")], echo],
        writer=[call("spawn_worker", input="D"), echo],
        inner="ink",
    )
    done = await lab.run()
    assert done.answer.startswith("Error: There is no tool “erase”")
    assert done.answer.endswith("| ink | ink")
    worker = lab.requests("worker")[0]
    assert (worker.body["model"], worker.tools) == ("small", ["read", "task", "writer"])
    assert "- Rule" in worker.system
    assert "three or more independent items" in lab.requests("main")[0].system
    assert lab.outline(done)[:7] == [
        "main",
        "  spawn_worker",
        "    worker",
        "      erase failed",
        "      writer",
        "        writer",
        "          spawn_worker",
    ]


async def test_the_authors_cap_binds_workers(lab):
    lab.flows(FILES)
    lab.agents(main="tools: [read, erase]\nallow_sub_agents: {prompt: worker, tools: [read]}")
    lab.respond(
        main=[[call("spawn_worker", input="A"), call("spawn_worker", input="B", tool_list=["erase"])], echo],
        worker="ok",
    )
    assert (await lab.run()).answer == "ok | Error: A worker cannot have erase. `tool_list` may name: read."
    assert lab.requests("worker")[0].tools == ["read"]


@pytest.mark.parametrize("guard", ["tools: [erase]\nhooks: {pre_tool_call: Deny}", "tools: [{erase: {before: Deny}}]"])
@pytest.mark.parametrize("hand_off", [task(), call("spawn_worker", input="Go"), call("spawn_subagent", task="Go")])
@BOTH_TRANSPORTS
async def test_handing_off_dodges_no_guard(lab, guard, hand_off):
    lab.flows(FILES)
    lab.agents(main=f"{guard}\nallow_sub_agents: true\nspawners: true")
    lab.provider.respond = lambda asked: echo(asked) or (call("erase") if asked.goal == "Go" else hand_off)
    assert (await lab.run()).answer.startswith("Blocked")
    assert lab.log == []
    assert "ask_user" not in lab.provider.requests[1].tools


@BOTH_TRANSPORTS
async def test_a_router_without_tools_calls_a_specialist_that_has_some(lab):
    lab.flows(FILES)
    lab.agents(main="tools: []", main__desk="tools: [erase]")
    lab.respond(main=[task("desk"), echo], desk=[call("erase"), echo])
    assert lab.outline(await lab.run()) == ["main", "  task", "    desk", "      erase"]
    assert (len(lab.log), "erase" in lab.requests("main")[0].tools) == (1, False)


@BOTH_TRANSPORTS
async def test_parallel_runs_of_one_helper_keep_their_own_model_and_tools(lab):
    lab.flows(FILES)
    lab.agents(main="tools: [read, erase]\nallow_sub_agents: true\nspawners: true")
    calls = [call("spawn_worker", input="Go", tool_list=[name]) for name in ("read", "erase")]
    calls += [call("spawn_subagent", task="Go", model_role=role) for role in ("small", "default")]
    together = asyncio.Barrier(len(calls))

    async def respond(asked):
        if asked.goal != "Go":
            return echo(asked) or calls
        await together.wait()
        return " ".join([asked.body["model"], *sorted({"read", "erase"} & {*asked.tools})])

    lab.provider.respond = respond
    assert (await lab.run()).answer == "main read | main erase | small erase read | main erase read"


async def test_spawners_have_defaults_that_a_call_may_override(lab):
    lab.flows(FILES)
    lab.write("=== AI/Agents/main/research.md\nresearcher")
    lab.agents(
        main="tools: [read, erase]\nspawners:\n  research: {system_prompt_file: research.md, model_role: small, "
        "max_iterations: 1, tools: [read]}\n  write: {tool_name: draft, tool_description: Drafts}"
    )
    calls = [
        call("spawn_research", task="A"),
        call("draft", task="B", system_prompt="poet", model_role="small"),
        call("draft", task="C", model_role="openai/other"),
    ]
    lab.respond(
        main=[calls, echo],
        researcher=lambda asked: "facts" if "tool_choice" in asked.body else call("read"),
        poet="verse",
    )
    done = await lab.run()
    assert done.answer == "facts | verse | Error: There is no model role “openai/other”. Valid: default, small."
    first, last = lab.requests("researcher")
    assert (first.body["model"], first.tools, last.body["tool_choice"]) == ("small", ["read"], "none")
    assert lab.requests("poet")[0].body["model"] == "small"
    assert lab.outline(done)[1:3] == ["  spawn_research", "    research"]
