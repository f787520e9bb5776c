import asyncio

import pytest

from studio.errors import StudioError
from tests.support.harness import BOTH_TRANSPORTS, echo, task
from tests.support.provider import call

FLOWS = '''
    import sqlite3

    def Scope(customerId: int, context, region="EU"):
        connection = sqlite3.connect(":memory:")
        connection.execute("CREATE TABLE me AS SELECT ? AS id", (customerId,))
        context.use_database(connection)

    def whoami(customerId: int, context, region: str = "none") -> str:
        """Say who."""
        return f"{customerId!r} {region} {dict(context.init_params)} {context.agent}"
'''
MAIN = "hooks: {step_start: Scope}\ntools: [query, whoami]\n"


async def test_inputs_reach_every_depth_and_no_model_sees_them(harness):
    harness.flows(FLOWS)
    harness.agents(main=MAIN, main__card="", main__card__deep="tools: [whoami]")
    harness.respond(
        main=[task("card"), echo], card=[task("deep"), echo], deep=[[call("whoami"), call("whoami", region="US")], echo]
    )
    done = await harness.run(inputs={"customerId": "7"})
    filled, forged = done.answer.split(" | ")
    assert filled == "7 none {'customerId': '7'} deep"
    assert forged.startswith("Error: Nothing ran, because there is no parameter “region”")
    assert harness.requests("deep")[0].body["tools"][0]["function"]["parameters"]["properties"] == {}
    assert harness.steps(done, "whoami")[0].input_sources == {"customerId": "caller"}


async def test_a_missing_input_fails_its_run_by_name_before_any_model_call(harness):
    harness.flows(FLOWS)
    harness.agents(main=MAIN, other="", other__card="inputs: [cardId]")
    done = await harness.run()
    assert (done.status, done.error) == ("failed", "main needs the input “customerId”, which nobody gave.")
    assert harness.provider.requests == []
    harness.respond(other=[[task("card"), task("card", args={"cardId": 4})], echo], card="fine")
    missing, given = (await harness.run(agent="other")).answer.split(" | ")
    assert "“cardId”" in missing
    assert given == "fine"


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("", 8, "Error: The input “customerId” was set by the caller and is not in main's `overridable_inputs`"),
        ("", 7.0, "7 US"),
        ("", "7", "7 US"),
        ("settings: {overridable_inputs: [customerId]}", 8, "8 US {'customerId': '7',"),
        ("settings: {overridable_inputs: all}", 8, "8 US {'customerId': '7',"),
    ],
)
async def test_args_replace_a_callers_input_only_where_the_author_allows(harness, setting, value, expected):
    harness.flows(FLOWS)
    harness.agents(main=MAIN + setting, main__card="tools: [whoami]")
    harness.respond(main=[task("card", args={"customerId": value, "region": "US"}), echo], card=[call("whoami"), echo])
    assert (await harness.run(inputs={"customerId": "7", "region": "US"})).answer.startswith(expected)


async def test_the_permission_is_not_inherited_but_args_may_replace_args(harness):
    harness.flows(FLOWS)
    harness.agents(main=MAIN + "settings: {overridable_inputs: all}", main__card="", main__card__deep="tools: [whoami]")
    harness.respond(
        main=[task("card", args={"region": "US"}), echo],
        card=[[task("deep", args={"customerId": 9}), task("deep", args={"region": "JP"})], echo],
        deep=[call("whoami"), echo],
    )
    refused, replaced = (await harness.run(inputs={"customerId": 7})).answer.split(" | ")
    assert "card's `overridable_inputs`" in refused
    assert replaced.startswith("7 JP")


async def test_args_cannot_set_a_hooks_fields(harness):
    harness.flows("def Start(query):\n    _log(query)")
    harness.agents(main="", main__card="hooks: {step_start: Start}")
    harness.respond(main=[task("card", "Real", args={"query": "Forged"}), echo], card="ok")
    await harness.run()
    assert harness.log == ["Real"]


async def test_a_copy_with_other_inputs_gets_its_own_database(harness):
    harness.flows(FLOWS)
    harness.agents(main=MAIN + "settings: {overridable_inputs: all}")
    copies = [task(), task(args={"customerId": 8})]
    harness.provider.respond = lambda asked: (
        echo(asked) or (call("query", sql="SELECT id FROM me") if asked.goal == "Go" else copies)
    )
    assert (await harness.run(inputs={"customerId": 7})).answer == "id\n7 | id\n8"


async def test_a_chat_keeps_its_inputs(harness):
    harness.flows(FLOWS)
    harness.agents(main=MAIN, other="")
    first = await harness.run(inputs={"customerId": "7"})
    assert (await harness.run(after=first)).status == "done"
    assert (await harness.run(after=first, inputs={"customerId": 7})).status == "done"
    with pytest.raises(StudioError, match="Start a new chat to change “customerId”"):
        await harness.run(after=first, inputs={"customerId": "8"})
    with pytest.raises(StudioError, match="That chat is with main"):
        await harness.run(after=first, agent="other")


@BOTH_TRANSPORTS
async def test_parallel_chats_share_nothing(harness):
    harness.flows(FLOWS)
    harness.agents(main=MAIN)
    harness.respond(main=[call("query", sql="SELECT id FROM me"), echo])
    harness.shared = True
    results = await asyncio.gather(*(harness.run(inputs={"customerId": number}) for number in range(20)))
    assert [done.answer for done in results] == [f"id\n{number}" for number in range(20)]


async def test_a_list_may_be_given_as_json_text(harness):
    harness.flows("def Start(hosts: list[str], note: str):\n    _log(repr([hosts, note]))")
    harness.agents(main="hooks: {step_start: Start}")
    assert (await harness.run(inputs={"hosts": '["a", "b"]', "note": "[1]"})).status == "done"
    assert harness.log == ["[['a', 'b'], '[1]']"]
    assert "“hosts” does not fit" in (await harness.run(inputs={"hosts": "[a", "note": ""})).error


async def test_a_missing_input_suggests_a_similar_name(harness):
    harness.flows("def Start(engineer: str): ...")
    harness.agents(main="hooks: {step_start: Start}")
    assert (await harness.run(inputs={"enginer": "A"})).error.endswith("Was “enginer” meant for it?")
