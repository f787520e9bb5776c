"""`studio tool` runs one tool as a real run would, without a model."""

import json

import pytest

from studio.errors import StudioError
from studio.runtime.debug.trial import describe_tools, try_tool

FLOWS = '''
import sqlite3
from studio import Context

def load(context: Context, customer: int):
    _log("load")
    print("loading", customer)
    connection = sqlite3.connect(":memory:")
    connection.execute("create table mine as select ? as id", (customer,))
    context.use_database(connection)

def balance(customer: int, currency: str = "EUR") -> dict:
    """Give the balance."""
    print("looking")
    return {"customer": customer, "currency": currency}

def pay(amount: int) -> str:
    _log(f"paid {amount}")
    return "paid"

def limit(arguments):
    if arguments["amount"] > 100:
        return {"decision": "BLOCK", "reason": "Too much."}
    if arguments["amount"] > 10:
        return {"decision": "ASK", "reason": "That is a lot."}

def broken() -> str:
    raise ValueError("no such account")

def long_text() -> str:
    return "x" * 5000

def review(final_answer):
    _log("review")

def stop(result):
    return {"stop": True}
'''


@pytest.fixture
def bank(harness):
    harness.flows(FLOWS)
    harness.agents(
        main="hooks: {step_start: load, step_end: review}\nsettings: {max_tool_result_chars: 1000}\nskills: [more]\n"
        "tools: [query, balance, broken, {name: pay, before: limit}]",
        main__helper="",
    )
    harness.write("=== AI/Skills/more.md\n---\ndescription: More\ntools: [long_text]\n---\nUse it.\n")
    return harness


async def trial(harness, tool, approve=False, **arguments):
    return await try_tool(harness.runtime, "main", tool, arguments, {"customer": 7}, approve=approve)


async def test_a_tool_gets_its_bound_input_and_no_model_is_asked(bank):
    outcome = await trial(bank, "balance", currency="NOK")
    assert (outcome.status, outcome.result) == ("done", {"customer": 7, "currency": "NOK"})
    assert outcome.printed == "loading 7\nlooking\n"
    assert bank.provider.requests == []
    assert bank.log == ["load"]


async def test_query_reads_the_database_that_step_start_chose(bank):
    outcome = await trial(bank, "query", sql="select id from mine")
    assert outcome.result.split() == ["id", "7"]


async def test_a_guard_blocks_the_call_even_when_it_is_approved(bank):
    outcome = await trial(bank, "pay", approve=True, amount=500)
    assert (outcome.status, outcome.model_text) == ("blocked", "Blocked: Too much.")
    assert bank.log == ["load"]


async def test_a_call_that_needs_approval_runs_only_with_it_and_leaves_no_chat_waiting(bank):
    outcome = await trial(bank, "pay", amount=50)
    assert outcome.needs_approval
    assert [guard.reason for guard in outcome.guards] == ["That is a lot."]
    assert bank.journal.latest_turn().status == "done"
    assert "paid 50" not in bank.log
    assert (await trial(bank, "pay", approve=True, amount=50)).result == "paid"
    assert bank.log.count("paid 50") == 1


async def test_a_failure_has_its_traceback(bank):
    outcome = await trial(bank, "broken")
    assert outcome.failure.code == "flow_failed"
    assert 'raise ValueError("no such account")' in outcome.traceback


async def test_a_secret_input_that_an_error_quotes_is_masked(harness):
    harness.flows("def fetch(api_token: str):\n    raise ValueError(f'{api_token} was refused')")
    harness.agents(main="inputs: [api_token]\ntools: [fetch]")
    outcome = await try_tool(harness.runtime, "main", "fetch", {}, {"api_token": "a8f3k2m9x7q1w5z4"})
    assert "was refused" in outcome.traceback
    assert "a8f3k2m9x7q1w5z4" not in repr(outcome)


async def test_a_skills_tool_runs_and_the_model_text_is_cut_but_not_the_result(bank):
    outcome = await trial(bank, "long_text")
    assert outcome.result == "x" * 5000
    assert outcome.model_text == "x" * 1000 + "\n[4,000 more characters were cut]"


async def test_an_argument_cannot_replace_a_bound_input(bank):
    outcome = await trial(bank, "balance", customer=8)
    assert outcome.failure.code == "invalid_arguments"


async def test_a_hook_that_answers_for_the_run_does_not_start_step_end(bank):
    bank.agents(main="hooks: {step_end: review}\ntools: [{name: pay, after: stop}]")
    assert (await trial(bank, "pay", amount=1)).status == "done"
    assert bank.log == ["paid 1"]


async def test_a_hand_off_is_refused_before_anything_runs(bank):
    with pytest.raises(StudioError, match="cannot run alone"):
        await trial(bank, "task", goal="Go")
    assert bank.log == []


async def test_the_chat_of_a_trial_can_go_on_with_a_real_model(bank):
    await trial(bank, "balance")
    bank.respond(main="Seen.")
    done = await bank.run("And now?", after=bank.journal.latest_turn())
    assert done.answer == "Seen."


async def test_listing_tools_calls_no_hook_and_stores_nothing(bank):
    tools = {tool.name: tool for tool in await describe_tools(bank.runtime, "main", {})}
    assert tools.keys() == {"query", "balance", "broken", "pay", "long_text", "read_skill"}
    assert list(tools["balance"].schema["properties"]) == ["currency"]
    assert tools["balance"].bindings == {"customer": "customer"}
    assert bank.log == []
    assert bank.journal.chats() == []


def test_the_command_prints_only_the_result_to_standard_output(bank):
    ran = bank.cli("tool", "main", "balance", "--with", '{"currency": "NOK"}', "--input", "customer=7")
    assert (ran.returncode, json.loads(ran.stdout)) == (0, {"customer": 7, "currency": "NOK"})
    assert "looking" in ran.stderr


def test_the_command_prints_the_outcome_as_json(bank):
    ran = bank.cli("tool", "main", "pay", "--with", '{"amount": 50}', "--input", "customer=7", "--approve", "--json")
    outcome = json.loads(ran.stdout)
    assert (outcome["status"], outcome["result"], outcome["model_text"]) == ("done", "paid", "paid")
    assert outcome["guards"] == [{"flow": "limit", "decision": "asked", "reason": "That is a lot."}]
    assert bank.journal.turn(outcome["trace_id"]).message == "Try pay"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["pay", "--with", '{"amount": 50}', "--input", "customer=7"], 3, "Add --approve"),
        (["pay", "--with", "[1]"], 2, "needs a JSON object"),
        (["balanse", "--input", "customer=7"], 2, "balance"),
        (["balance"], 1, "needs the input “customer”"),
        (["broken", "--input", "customer=7"], 1, "Traceback"),
    ],
)
def test_the_command_says_why_there_is_no_result(bank, words, status, said):
    ran = bank.cli("tool", "main", *words)
    assert (ran.returncode, ran.stdout) == (status, "")
    assert said in ran.stderr
