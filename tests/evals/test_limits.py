import pytest

from tests.support.harness import echo, task
from tests.support.provider import call


@pytest.fixture
def team(suite):
    suite.harness.agents(main="", main__aide="")
    suite.harness.respond(main=[[task("aide")] * 2, echo], aide=[call("current_datetime"), "Yes"])
    suite.case("message: Hi\nnow: 2030-01-01T00:00:00")
    return suite


@pytest.mark.parametrize(
    ("agent", "name", "value"),
    [
        ("main", "max_cost", 0.00001),
        ("main", "max_tokens_total", 5),
        ("main", "max_sub_agents", 1),
        ("main__aide", "max_tokens_total", 5),
    ],
)
async def test_a_limit_that_was_set_or_lifted_makes_a_test_stale(team, agent, name, value):
    await team.record()
    team.harness.agents(**{agent: f"settings: {{{name}: {value:f}}}".replace(".000000", "")})
    result = await team.run()
    assert result.status == "stale"
    assert name in result.failures[0]
    fails = agent == "main" and name != "max_sub_agents"
    await team.record("message: Hi\nnow: 2030-01-01T00:00:00" + "\nexpect: {status: failed}" * fails)
    team.harness.agents(**{agent: ""})
    result = await team.run()
    assert result.status == "stale"
    assert "since changed" in result.failures[0]


async def test_a_replay_and_a_live_run_agree_on_the_last_token(team):
    result = await team.record()
    team.harness.agents(main="settings: {max_sub_agents: 2}")
    await team.replays()
    low, high = 1, result.usage.tokens
    while low < high:
        team.harness.agents(main=f"settings: {{max_tokens_total: {(middle := (low + high) // 2)}}}")
        low, high = (low, middle) if (await team.run()).status == "passed" else (middle + 1, high)
    for budget, status in ((low, "passed"), (low - 1, "failed")):
        team.harness.agents(main=f"settings: {{max_tokens_total: {budget}}}")
        assert (await team.run(live=True)).status == status


async def test_another_price_changes_nothing(team):
    team.harness.agents(main="settings: {max_cost: 100}")
    await team.record()
    team.edit("studio.yaml", "input: 1000", "input: 1000000000")
    await team.replays()


async def test_a_timeout_that_was_met_and_then_raised_makes_a_test_stale(suite):
    suite.harness.flows('import asyncio\nasync def stall():\n    """Stall."""\n    await asyncio.Event().wait()')
    suite.harness.agents(main="tools: [stall]\nsettings: {tool_timeout: 0.1}")
    suite.harness.respond(main=[call("stall"), echo])
    await suite.record("message: Hi\nreal: stall")
    suite.harness.agents(main="tools: [stall]")
    assert "since changed" in (await suite.run()).failures[0]
