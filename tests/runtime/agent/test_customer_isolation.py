"""One customer never reaches another's data, whatever the model sends."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from studio.core.records import Decision
from studio.errors import StudioError
from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = '''
    def orders(customerId: str, limit: int = 10) -> str:
        """List orders."""
        return f"orders of {customerId}"

    def invoices(account: int) -> str:
        """List invoices."""
        return f"invoices of {account!r}"

    def Greet(customerId=None): ...
'''
ALICE = {"customerId": "alice"}


def offered(request, tool):
    [function] = [each["function"] for each in request.body["tools"] if each["function"]["name"] == tool]
    return list(function["parameters"]["properties"])


@pytest.fixture
def shop(harness):
    harness.flows(FLOWS)
    shutil.copy(Path(__file__).parents[2] / "support" / "orders_server.py", harness.root / "server.py")
    harness.configure("mcp_interfaces: {shop: {command: [python, server.py]}}")
    return harness


async def test_an_input_that_no_agent_declares_binds_a_flow_at_every_depth(shop):
    shop.agents(main="", main__desk="tools: [orders]")
    shop.respond(main=[task("desk"), echo], desk=[[call("orders"), call("orders", customerId="bob")], echo])
    own, forged = (await shop.run(inputs=ALICE)).answer.split(" | ")
    assert own == "orders of alice"
    assert forged.startswith("Error: Nothing ran, because there is no parameter “customerId”")
    assert offered(shop.requests("desk")[0], "orders") == ["limit"]


async def test_bind_fills_a_flows_parameter_of_another_name(shop):
    shop.agents(main="tools: [{invoices: {bind: {account: customerId}}}]")
    shop.respond(main=[call("invoices"), echo])
    assert (await shop.run(inputs={"customerId": "7"})).answer == "invoices of 7"
    assert offered(shop.provider.requests[0], "invoices") == []
    assert (await shop.run()).answer == "Error: It needs the input “customerId”, which nobody gave."


async def test_an_mcp_tools_parameters_are_bound_and_hidden(shop):
    shop.agents(main="mcp_interfaces: [shop]\ntools: [{MCP__shop__*: {bind: {account: customerId}}}]")
    calls = [
        call("MCP__shop__orders", limit=1),
        call("MCP__shop__invoices"),
        call("MCP__shop__orders", customerId="8"),
        call("MCP__shop__invoices", account=8),
        call("MCP__shop__invoices", customerId="8"),
    ]
    shop.respond(main=[calls, echo])
    orders, invoices, *forged = (await shop.run(inputs={"customerId": "7"})).answer.split(" | ")
    assert json.loads(orders) == {"customerId": "7", "limit": 1}
    assert json.loads(invoices) == {"account": 7}
    assert [text.startswith("Error: Nothing ran, because there is no parameter") for text in forged] == [True] * 3
    assert offered(shop.provider.requests[0], "MCP__shop__orders") == ["limit"]
    assert offered(shop.provider.requests[0], "MCP__shop__invoices") == ["limit"]


async def test_an_input_that_does_not_fit_is_not_shown_to_the_model(shop):
    shop.agents(main="mcp_interfaces: [shop]\ntools: [{MCP__shop__invoices: {bind: {account: customerId}}}]")
    shop.respond(main=[call("MCP__shop__invoices"), echo])
    done = await shop.run(inputs=ALICE)
    assert done.answer == "Error: The input “customerId” does not fit its type."
    assert "alice" in shop.steps(done, "MCP__shop__invoices")[0].failure.cause


async def test_a_mistyped_bind_on_an_mcp_tool_fails_the_run(shop):
    shop.agents(main="mcp_interfaces: [shop]\ntools: [{MCP__shop__invoices: {bind: {acount: customerId}}}]")
    done = await shop.run(inputs=ALICE)
    assert done.error == "main binds “acount”, which MCP__shop__invoices does not take. Did you mean `account`?"
    assert shop.provider.requests == []


@pytest.mark.parametrize("child", ["desk", None])
@pytest.mark.parametrize(("setting", "is_open"), [("", False), ("settings: {overridable_inputs: [customerId]}", True)])
async def test_a_guest_chats_missing_input_is_still_the_callers(shop, child, setting, is_open):
    shop.agents(main=f"hooks: {{step_start: Greet}}\ntools: [orders]\n{setting}", main__desk="tools: [orders]")
    hand_off = task(child, args={"customerId": "bob"})
    shop.provider.respond = lambda asked: echo(asked) or (call("orders") if asked.goal == "Go" else hand_off)
    answer = (await shop.run()).answer
    assert answer.startswith("orders of bob" if is_open else "Error: The input “customerId” is the caller's to give")


@pytest.mark.parametrize("desk", ["tools: [orders]", "inputs: [customerId]", "hooks: {step_start: Greet}"])
@pytest.mark.parametrize("spelling", ["customer_id", "CustomerID", "customer-id"])
async def test_another_spelling_of_an_input_refuses_the_turn(shop, desk, spelling):
    shop.agents(main="", main__desk=desk)
    with pytest.raises(StudioError, match=f"spelled “{spelling}”, but .* takes “customerId”"):
        await shop.run(inputs={spelling: "alice"})
    assert shop.provider.requests == []
    assert shop.journal.chats() == []


async def test_another_spelling_on_an_mcp_tool_fails_before_the_model_is_asked(shop):
    shop.agents(main="mcp_interfaces: [shop]")
    done = await shop.run(inputs={"customer_id": "alice"})
    assert "spelled “customer_id”, but MCP__shop__orders takes “customerId”" in done.error
    assert shop.provider.requests == []


async def test_bind_accepts_an_input_in_another_spelling(shop):
    shop.agents(main="tools: [{orders: {bind: {customerId: customer_id}}}]")
    shop.respond(main=[call("orders"), echo])
    assert (await shop.run(inputs={"customer_id": "alice"})).answer == "orders of alice"


NARROWING = """
    import sqlite3

    def ByPath(context):
        context.use_database("alice.db")

    def ByConnection(context):
        context.use_database(sqlite3.connect("alice.db"))

    def pay() -> str:
        "Pay."
"""
WHO = call("query", sql="SELECT name FROM people")


@pytest.fixture
def bank(harness):
    for file, names in {"all.db": ["alice", "bob"], "alice.db": ["alice"]}.items():
        with closing(sqlite3.connect(harness.root / file)) as database, database:
            database.execute("CREATE TABLE people (name)")
            database.executemany("INSERT INTO people VALUES (?)", [[name] for name in names])
    harness.flows(NARROWING)
    return harness


def narrowed(hook):
    return f"background_tasks: true\nhooks: {{step_start: {hook}}}\nsettings: {{database: all.db}}"


@pytest.mark.parametrize("hook", ["ByPath", "ByConnection"])
async def test_a_child_inherits_the_narrowed_database_also_after_a_pause(bank, hook):
    bank.agents(main=narrowed(hook), main__desk="", main__desk__deep="tools: [query, {pay: {approve: true}}]")
    bank.respond(main=[task("desk"), echo], desk=[task("deep"), echo], deep=[[WHO, call("pay")], WHO, echo])
    waiting = await bank.run()
    bank.restart()
    done = await bank.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert [step.output for step in bank.steps(done, "query")] == ["name\nalice"] * 2


async def test_a_child_that_names_its_own_database_has_it(bank):
    bank.agents(main=narrowed("ByPath"), main__desk="settings: {database: all.db}")
    bank.respond(main=[task("desk"), echo], desk=[WHO, echo])
    assert (await bank.run()).answer == "name\nalice\nbob"


@pytest.mark.parametrize(("hook", "expected"), [("ByPath", "name\nalice"), ("ByConnection", "Error: The database")])
async def test_a_background_task_never_gets_a_wider_database(bank, hook, expected):
    bank.agents(main=narrowed(hook), main__desk="")
    later = call("delegate_task", target_agent="desk", title="Who", instruction="Go")
    bank.respond(main=[later, "Started"], desk=[WHO, echo])
    done = await bank.run()
    await bank.runtime.tasks.idle()
    assert bank.journal.tasks(done.chat_id)[0].result.startswith(expected)


async def test_a_masked_input_never_reaches_a_tool(shop):
    shop.agents(main="tools: [orders]")
    shop.respond(main=[call("orders"), echo])
    done = await shop.run(inputs={"customerId": "[hidden]"})
    assert done.answer == "Error: The input “customerId” is masked. Give it again."


async def test_a_mask_inside_an_argument_never_reaches_an_mcp_tool(shop):
    shop.write("=== .env\nSHOP_API_KEY=sk-9f8e7d6c5b4a3210\n")
    shop.agents(main="mcp_interfaces: [shop]")
    shop.respond(main=[call("MCP__shop__orders", customerId="use sk-9f8e7d6c5b4a3210 now"), echo])
    assert (await shop.run()).answer.startswith("Error: Nothing ran, because “customerId” holds [hidden]")


async def test_args_cannot_set_the_callers_input_in_another_spelling(shop):
    shop.flows("def Greet(customerId=None): ...\ndef Load(customer_id):\n    _log(customer_id)")
    shop.agents(main="hooks: {step_start: Greet}", main__desk="hooks: {step_start: Load}")
    shop.respond(main=[task("desk", args={"customer_id": "bob"}), echo], desk="Hello")
    assert "“customer_id”, which is the caller's input “customerId”" in (await shop.run()).answer
    assert shop.log == []
