"""Finding the step that makes a test fail."""

import asyncio
import itertools
import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from studio.cli import main
from studio.errors import StudioError
from studio.evals.blame.finder import Baseline, find_cause
from studio.project.loading.loader import ProjectLoader
from studio.protocol.blame import ChangedLine
from studio.store.opening import journal_of
from tests.support.harness import echo, task, until
from tests.support.provider import call, fail, hang, in_turn

STORED = Path(__file__).parent / "stored"
FLOWS = "Flows/flows.py"
MAIN = "AI/Agents/main/agent.yaml"
CLERK = "AI/Agents/main/Subagents/clerk.yaml"
CODE = '''
def price(item: str):
    """Give a price."""
    cents = 40
    return cents + 2

def pay(amount: int):
    """Pay."""
    _log("paid")
    return "ok"

def stock():
    """Count what is left."""
    return 1 if os.path.exists("log.txt") else 0

def Guard(arguments):
    return "ALLOW"

def Refuse():
    return "BLOCK"

def Setup():
    _log("set up")
'''
TOOLS = "tools:\n  - price: {read_only: true, before: Guard}\n  - stock: {read_only: true}\n  - pay\n"
CASE = "message: How much?\nexpect: {contains: '42'}\n"


def asks_the_price(request):
    return "I guess 7." if "Guess" in request.system else call("price", item="tea")


@pytest.fixture
def team(suite):
    """`main` asks `clerk`, which looks the price up."""
    harness = suite.harness
    harness.agents(main="", main__clerk=TOOLS, main__idle="")
    harness.flows(CODE)
    harness.respond(main=[task("clerk"), echo], clerk=[asks_the_price, echo], idle="No idea.")
    suite.case(CASE)
    return suite


async def blame(suite, row=None, repeat=4, **options):
    return await find_cause(ProjectLoader(suite.root).load(), "one", row, repeat=repeat, **options)


def named(result):
    assert result.cause, result.reason
    return result.cause.agent, result.cause.kind, result.cause.name


def changed(suite, result):
    return [(one.path, (suite.root / one.path).read_text().split("\n")[one.line - 1].strip()) for one in result.changes]


def mislead_clerk(suite):
    suite.edit(CLERK, "system_prompt: clerk", "system_prompt: >\n  clerk is kind,\n  and quick.\n  Guess.")


def commit(root):
    for words in (["init"], ["add", "."], ["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-mA"]):
        subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)


async def test_a_prompt_is_named_with_its_changed_line_and_no_other(team):
    team.edit(CLERK, "system_prompt: clerk", "system_prompt: >\n  clerk is kind,\n  and quick.")
    await team.record()
    team.edit(CLERK, "  and quick.", "  Guess,\n  and quick.")
    team.edit(MAIN, "system_prompt: main", "system_prompt: main is polite")
    result = await blame(team)
    assert named(result) == ("clerk", "model", "model")
    assert (result.cause.passes, result.cause.passes_without, result.cause.of) == (4, 0, 4)
    assert changed(team, result) == [(CLERK, "Guess,")]


async def test_both_runs_are_stored_beside_the_latest_run_of_the_test(team):
    latest = await team.record()
    mislead_clerk(team)
    await blame(team)
    result = await blame(team)
    with closing(journal_of(team.root)) as journal:
        assert journal.step(result.cause.span_id).reply.text == "I guess 7."
        assert journal.step(result.passing_span_id).reply.tool_calls[0].name == "price"
        assert journal.step(latest.trace_ids[0])
        assert len(journal.untouched_chats("test")) == 3


async def test_a_description_is_blamed_on_the_reply_that_chose_by_it(team):
    team.harness.respond(
        main=[lambda request: task("idle" if "Retired" in request.system else "clerk"), echo],
        clerk=[asks_the_price, echo],
        idle="No idea.",
    )
    await team.record()
    team.edit(CLERK, "About clerk", "Retired")
    result = await blame(team)
    assert named(result) == ("main", "model", "model")
    assert result.cause.span_id.endswith(".m1")
    assert changed(team, result) == [(CLERK, "description: Retired")]


async def test_a_tools_changed_line_is_found_through_git(team):
    await team.record()
    commit(team.root)
    team.edit(FLOWS, "cents = 40", "cents = 50")
    team.edit(FLOWS, '"ok"', '"fine"')
    result = await blame(team)
    assert named(result) == ("clerk", "tool", "price")
    assert changed(team, result) == [(FLOWS, "cents = 50")]


async def test_without_git_a_tools_line_is_said_to_be_only_its_place(team):
    await team.record()
    team.edit(FLOWS, "cents = 40", "cents = 50")
    result = await blame(team)
    assert changed(team, result) == [(FLOWS, "def price(item: str):")]
    assert "earlier code is not known" in result.reason


@pytest.mark.parametrize(
    ("path", "old", "new", "name", "line"),
    [
        (FLOWS, '"ALLOW"', '"BLOCK"', "before", "def Guard(arguments):"),
        (CLERK, "before: Guard", "before: Refuse", "before", "- price: {read_only: true, before: Refuse}"),
        (CLERK, "tools:", "hooks: {pre_tool_call: Refuse}\ntools:", "pre_tool_call", "hooks: {pre_tool_call: Refuse}"),
        (CLERK, "before: Guard", "approve: true", "approval", "- price: {read_only: true, approve: true}"),
    ],
)
async def test_a_guard_is_named_whether_it_changed_or_is_new(team, path, old, new, name, line):
    await team.record()
    team.edit(path, old, new)
    result = await blame(team)
    assert named(result) == ("clerk", "hook", name)
    assert changed(team, result) == [(path, line)]


async def test_a_guard_that_was_removed_is_blamed_on_the_call_that_it_blocked(team):
    team.edit(CLERK, "before: Guard", "before: Refuse")
    await team.record("message: How much?\nexpect: {never_called: price}")
    team.edit(CLERK, ", before: Refuse", "")
    result = await blame(team)
    assert named(result) == ("clerk", "tool", "price")
    assert changed(team, result) == [(CLERK, "- price: {read_only: true}")]


async def test_another_model_is_named_at_the_line_that_chose_it(team):
    team.harness.respond(main=[task("clerk"), echo], clerk=[asks_the_price, lambda request: request.body["model"]])
    await team.record("message: Who?\nexpect: {contains: main}")
    team.edit(CLERK, "tools:", "settings:\n  llm_interface: small\ntools:")
    result = await blame(team)
    assert result.cause.span_id.endswith(".run.m2")
    assert changed(team, result) == [(CLERK, "llm_interface: small")]


async def test_a_changed_skill_is_blamed_on_the_call_that_read_it(team):
    skill = "AI/Agents/main/Skills/prices.md"
    team.harness.write(f"=== {skill}\n---\ndescription: Prices\n---\nTea is sold by the cup.\nIt costs 42.\n")
    team.harness.respond(main=[call("read_skill", name="prices"), echo])
    await team.record()
    team.edit(skill, "42", "43")
    result = await blame(team)
    assert named(result) == ("main", "tool", "read_skill")
    assert changed(team, result) == [(skill, "It costs 43.")]


async def test_a_removed_sentence_is_found_in_the_prompts_own_file(team):
    prompt = "AI/Agents/main/Subagents/clerk.md"
    team.harness.write(f"=== {prompt}\nclerk is kind.\n\nBe quick. Look it up. Smile.\nSay goodbye.\n")
    team.edit(CLERK, "system_prompt: clerk", "system_prompt_file: clerk.md")
    looks_up = [lambda request: call("price", item="tea") if "Look" in request.system else "7", echo]
    team.harness.respond(main=[task("clerk"), echo], clerk=looks_up)
    await team.record()
    team.edit(prompt, " Look it up.", "")
    assert changed(team, await blame(team)) == [(prompt, "Be quick. Smile.")]


async def test_a_recording_of_format_1_serves_as_the_passing_run(suite):
    def lead(request):
        if request.goal != "Pay me":
            return "Gern geschehen"
        return "Done." if request.results or "Do nothing" in request.system else task("clerk")

    suite.harness.write((STORED / "project-1.txt").read_text("utf-8"))
    suite.harness.configure()
    shutil.copy(STORED / "recording-1.json", suite.recording)
    suite.edit("AI/Agents/main/Evals/one.yaml", "  judge: The customer is paid.\n", "")
    suite.edit(MAIN, "tools: []", "tools: []\nconstraints: [Do nothing]")
    clerk = lambda request: echo(request) or call("pay", amount=50)  # noqa: E731
    suite.harness.provider.respond = lambda request: (lead if "You are main" in request.system else clerk)(request)
    result = await blame(suite)
    assert named(result) == ("main", "model", "model")
    assert changed(suite, result) == [(MAIN, "constraints: [Do nothing]")]


async def test_a_changed_mock_is_named(team):
    await team.record(CASE + "mocks:\n  - price: {returns: 42}\n")
    team.case(CASE + "mocks:\n  - price: {returns: 43}\n")
    result = await blame(team)
    assert named(result) == ("clerk", "tool", "price")
    assert [line for _, line in changed(team, result)] == ["- price: {returns: 43}"]


async def test_an_agent_that_goes_wrong_in_several_replies_is_named_as_a_whole(team):
    def unless_lazy(reply):
        return lambda request: "Later." if "Lazy" in request.system else reply

    replies = [unless_lazy(call("stock")), unless_lazy(call("price", item="tea")), echo]
    team.harness.respond(main=[task("clerk"), echo], clerk=replies)
    await team.record("message: Go\nexpect: {called: [stock, price]}")
    team.edit(CLERK, "system_prompt: clerk", "system_prompt: clerk Lazy")
    result = await blame(team)
    assert named(result) == ("clerk", "agent", "clerk")
    assert changed(team, result) == [(CLERK, "system_prompt: clerk Lazy")]


async def test_a_step_is_matched_although_the_failing_run_takes_a_detour(team):
    await team.record()
    team.harness.respond(main=[task("idle"), task("clerk"), echo], clerk=[asks_the_price, echo], idle="No idea.")
    team.edit(FLOWS, "cents = 40", "cents = 50")
    result = await blame(team)
    assert named(result) == ("clerk", "tool", "price")
    assert result.cause.span_id.endswith(".t2-1.run.t1-1")


async def test_a_cause_in_a_later_turn_is_found_past_an_approval(team):
    team.edit(CLERK, "before: Guard", "approve: true")
    turn = "  - {message: %s, answers: [approve]}\n"
    await team.record(f"turns:\n{turn % 'One'}{turn % 'Two'}expect: {{contains: '42'}}")
    team.harness.respond(main=[task("clerk"), echo], clerk=[asks_the_price, echo])
    team.edit(FLOWS, "cents = 40", "cents = 50")
    result = await blame(team)
    with closing(journal_of(team.root)) as journal:
        assert journal.turn(result.cause.span_id.partition(".")[0]).number == 2
    assert named(result) == ("clerk", "tool", "price")


async def test_a_simulated_user_says_what_it_said_in_the_passing_run(team):
    agents = team.harness.provider.respond
    team.harness.provider.respond = lambda request: agents(request) if request.tools else "How much?"
    await team.record("message: How much?\nuser: {goal: Learn the price, max_turns: 1}\nexpect: {contains: '42'}")
    mislead_clerk(team)
    assert named(await blame(team)) == ("clerk", "model", "model")


@pytest.mark.parametrize("pattern", ["FFP", "PPPPPF"], ids=["mostly fails", "mostly passes"])
async def test_a_repeat_that_passed_serves_without_a_recording(team, pattern):
    outcomes = itertools.cycle(pattern)
    flaky = [asks_the_price, lambda request: echo(request) if next(outcomes) == "P" else "No idea."]
    team.harness.respond(main=[task("clerk"), echo], clerk=flaky)
    result = await blame(team, parallel=1)
    assert result.cause.span_id.endswith(".run.m2")
    assert result.changes == []
    assert "varies from run to run" in result.reason


async def test_rare_failures_at_different_steps_give_no_cause(team):
    def slips(pattern):
        outcomes = itertools.cycle(pattern)
        return lambda request: echo(request) if next(outcomes) == "P" else "No idea."

    await team.record()
    clerk = [asks_the_price, slips("PPPPPFPPPPPP")]
    team.harness.respond(main=[task("clerk"), slips("PPPPPPPPFPP")], clerk=clerk)
    result = await blame(team, parallel=1)
    assert result.cause is None
    assert "not always at the same step" in result.reason


async def test_one_failure_by_chance_gives_no_cause(team):
    await team.record()
    team.harness.respond(main=[task("clerk"), echo], clerk=[asks_the_price, in_turn("No idea.", "42")])
    result = await blame(team)
    assert (result.cause, result.reason) == (None, "The test fails too rarely to explain: in 1 of 30 runs.")


async def test_a_baseline_gives_the_passing_run_and_the_earlier_code(team, tmp_path_factory):
    baseline = shutil.copytree(team.root, tmp_path_factory.mktemp("baseline") / team.root.name)
    team.edit(FLOWS, "cents = 40", "cents = 50")
    result = await blame(team, baseline=Baseline(ProjectLoader(baseline).load()))
    assert named(result) == ("clerk", "tool", "price")
    assert changed(team, result) == [(FLOWS, "cents = 50")]


async def test_a_variants_line_is_quoted_and_leads_to_its_place_in_the_project(team):
    loader = ProjectLoader(team.root)
    text = (team.root / CLERK).read_text().replace("system_prompt: clerk", "# New\nsystem_prompt: clerk Guess")
    result = await blame(team, baseline=Baseline(loader.load()), variant=loader.load({CLERK: text}))
    assert result.changes == [ChangedLine(CLERK, 3, "system_prompt: clerk Guess", line_in_project=2)]


async def test_two_faults_give_no_cause(team):
    team.harness.respond(main=[task("clerk"), echo], clerk=[call("stock"), call("price", item="tea"), echo])
    await team.record("message: Go\nexpect: {contains: ['0', '42']}")
    team.edit(FLOWS, "cents = 40", "cents = 55")
    team.edit(FLOWS, "else 0", "else 9")
    result = await blame(team)
    assert (result.cause, result.changes) == (None, [])
    assert result.reason.startswith("No single step explains")


async def test_a_test_that_never_passed_gives_no_cause(team):
    mislead_clerk(team)
    result = await blame(team)
    assert result.cause is None
    assert result.reason.startswith("There is no passing run")


@pytest.mark.parametrize(
    ("case", "why"),
    [(CASE.replace("42", "43"), "Even with all results"), ("message: Hi\nexpect: {contains: x}", "other messages")],
)
async def test_a_recording_of_another_test_is_no_passing_run(team, case, why):
    await team.record()
    team.case(case)
    result = await blame(team)
    assert result.cause is None
    assert why in result.reason


async def test_a_test_that_passes_gives_no_cause(team):
    await team.record()
    result = await blame(team)
    assert result.cause is None
    assert result.reason.startswith("There is no failure to explain")


async def test_an_outage_is_no_cause(team):
    await team.record()
    team.harness.provider.respond = lambda request: fail(400, "Closed today.")
    result = await blame(team)
    assert result.cause is None
    assert "could not run" in result.reason
    assert "Closed today." in result.reason


@pytest.mark.parametrize("effects", ["real: pay", "real: pay\nbefore: Setup\nafter: Setup"])
async def test_nothing_with_an_effect_runs_and_a_read_of_the_missing_effect_is_not_blamed(team, effects):
    def answers(request):
        return "No idea." if "Guess" in request.system else echo(request)

    team.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=5), call("stock"), answers])
    await team.record(f"{effects}\nmessage: Go\nexpect: {{contains: 'ok | 1'}}")
    (team.root / "log.txt").unlink()
    mislead_clerk(team)
    result = await blame(team)
    assert team.harness.log == []
    assert result.cause.span_id.endswith(".run.m3")
    assert "only read-only ones ran" in result.reason


async def test_a_real_tool_with_no_recorded_result_does_not_run(team):
    team.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=5), echo])
    team.case("real: pay\nmessage: Go\nexpect: {contains: ok}")
    result = await blame(team)
    assert (result.cause, team.harness.log) == (None, [])
    assert "needs a mock or a recording too" in result.reason
    assert result.reason.splitlines()[-1].startswith("Of the tools under `real`")


async def test_a_hook_that_chooses_the_database_still_does_when_it_is_swapped(team):
    team.harness.flows(
        """
        import sqlite3

        def Start(context):
            connection = sqlite3.connect(":memory:")
            connection.execute("create table prices as select 42 as cents")
            context.use_database(connection)
        """
    )
    team.harness.agents(main="tools: [query]\nhooks: {step_start: Start}", main__clerk="")
    guesses = lambda request: "7" if "Guess" in request.system else echo(request)  # noqa: E731
    team.harness.respond(main=[call("query", sql="select * from prices"), guesses])
    await team.record()
    team.edit(MAIN, "system_prompt: main", "system_prompt: main Guess")
    result = await blame(team)
    assert result.cause.span_id.endswith(".m2")


async def test_cancelling_ends_the_requests_and_stores_nothing(team):
    await team.record()
    provider = team.harness.provider
    provider.requests.clear()
    provider.respond = lambda request: hang()
    stages = []
    search = asyncio.create_task(blame(team, on_progress=lambda stage, runs: stages.append((stage, runs))))
    await until(lambda: len(provider.requests) == 4)
    search.cancel()
    with pytest.raises(asyncio.CancelledError):
        await search
    await until(lambda: all(request.closed.is_set() for request in provider.requests))
    assert stages[-1] == ("Running the test", 1)
    with closing(journal_of(team.root)) as journal:
        assert len(journal.untouched_chats("test")) == 1


async def test_a_row_of_a_data_set_is_chosen_by_its_id(team):
    team.harness.write("=== AI/Agents/main/Evals/rows.csv\nid,word\nfirst,4\nsecond,2\n")
    await team.record("dataset: rows.csv\nmessage: Hi {word}\nexpect: {contains: '{word}'}")
    team.edit(FLOWS, "cents = 40", "cents = 50")
    assert named(await blame(team, "first")) == ("clerk", "tool", "price")
    assert (await blame(team, "second")).cause is None
    with pytest.raises(StudioError, match="Choose one with --row"):
        await blame(team)
    with pytest.raises(StudioError, match="Did you mean `first`"):
        await blame(team, "frist")


@pytest.mark.parametrize(("options", "error"), [({"repeat": 2}, "3 to 100 reruns"), ({"row": "a"}, "no data set")])
async def test_a_wrong_call_is_refused_before_any_model_is_called(team, options, error):
    with pytest.raises(StudioError, match=error):
        await blame(team, **options)
    assert team.harness.provider.requests == []


async def test_the_command_prints_json_and_its_exit_code_says_whether_there_is_a_cause(team, capsys):
    async def command(*words):
        status = await asyncio.to_thread(main, ["blame", str(team.root), "--case", "one", "--repeat", "3", *words])
        return status, capsys.readouterr().out

    await team.record()
    status, printed = await command("--json")
    assert (status, json.loads(printed)["cause"]) == (1, None)
    team.edit(CLERK, "system_prompt: clerk", "system_prompt: clerk Guess")
    status, printed = await command("--json")
    report = json.loads(printed)
    assert status == 0
    assert list(report) == ["cause", "reason", "changes"]
    assert report["cause"].pop("span_id").endswith(".t1-1.run.m1")
    proof = {"passes": 3, "passes_without": 0, "of": 3}
    assert report["cause"] == {"agent": "clerk", "kind": "model", "name": "model", **proof}
    assert report["changes"] == [{"path": CLERK, "line": 2}]
    assert f"{CLERK}:2" in (await command())[1]
