import json

from studio.core.records import Decision
from tests.support.harness import echo, task
from tests.support.provider import call

REFERENCES = """
    === AI/Agents/main/References/Procedures/refund.md
    ---
    title: Refunds
    description: How to refund
    ---
    # Steps
    Check the receipt before refunding.

    # Abroad
    海外の手数料は無料です。
    === AI/Agents/main/References/Products/cards.md
    ---
    title: Cards
    description: Our cards
    ---
    The gold card has no fee.
"""
PLAN = "Here it is:\n1. Check the receipt\n2. Refund"


def planner(harness, *later):
    def respond(request):
        if request.system.startswith("You plan"):
            return PLAN
        return [call("enter_plan_mode", goal="Refund it"), *later, echo(request)][len(request.results)]

    harness.write(REFERENCES)
    harness.provider.respond = respond


async def test_an_approved_plan_becomes_a_live_to_do_list(harness):
    harness.agents(main="planning: true", main__card="")
    planner(harness, call("todo_write", todos=[{"content": "Refund", "status": "done"}]))
    waiting = await harness.run()
    (question,) = waiting.questions
    assert (question.kind, question.tool, question.question) == ("approval", "enter_plan_mode", PLAN)
    asked = harness.provider.requests[-1]
    assert "Check the receipt before" in asked.system
    assert "gold card" not in asked.system
    assert asked.tools == []
    assert "- card: About card" in asked.system
    harness.restart()
    done = await harness.answer(waiting, {question.id: Decision("approve")})
    assert [
        [(todo.content, todo.status) for todo in event.todos] for event in harness.events if event.type == "todos"
    ] == [
        [("Check the receipt", "pending"), ("Refund", "pending")],
        [("Refund", "done")],
    ]
    assert harness.outline(done) == ["main", "  enter_plan_mode", "    planner", "  todo_write"]
    harness.respond(main=[call("todo_read"), echo])
    assert json.loads((await harness.run(after=done)).answer) == {"todos": [{"content": "Refund", "status": "done"}]}


async def test_a_refused_plan_carries_the_users_words(harness):
    harness.agents(main="planning: true")
    planner(harness)
    assert (await harness.run("Skip the receipt", after=await harness.run())).answer.endswith(
        "They said: Skip the receipt"
    )


async def test_a_plan_may_need_no_approval(harness):
    harness.agents(main="planning: {approve: false}")
    planner(harness)
    assert json.loads((await harness.run()).answer)["plan"] == PLAN


async def test_a_linked_agent_does_not_plan_as_a_sub_agent(harness):
    harness.write("=== crm/AI/Agents/support/agent.yaml\ndescription: T\nsystem_prompt: support\nplanning: true\n")
    harness.agents(main="sub_agents: [{name: support, lu: crm}]")
    harness.respond(main=[task("support"), echo], support="S")
    await harness.run()
    (request,) = harness.requests("support")
    assert "enter_plan_mode" not in request.tools
    assert "## Planning" not in request.system


async def test_reference_search_ranks_passages_and_names_their_sources(harness):
    harness.write(REFERENCES)
    harness.agents(main="search_reference: {prompt: Use it for policy.}")
    queries = ['receipts refunded" OR (*', "手数料", "zebra"]
    harness.respond(main=[[call("search_references", query=query) for query in queries], echo])
    stemmed, japanese, nothing = (await harness.run()).answer.split(" | ")
    assert stemmed.startswith("[Refunds] AI/Agents/main/References/Procedures/refund.md, Steps\nCheck the receipt")
    assert "海外" in japanese
    assert nothing.startswith("No passage")
    assert "Use it for policy." in str(harness.provider.requests[0].body["tools"])


async def test_widgets_are_checked_and_shown(harness):
    harness.agents(main="widget: true")
    charts = [[["May", 5], ["June", 7.5]], [["May", "five"]], [["May"]]]
    harness.respond(
        main=[
            [call("show_widget", kind="bar", title="Spend", columns=["Month", "€"], rows=rows) for rows in charts],
            echo,
        ]
    )
    shown, text, ragged = (await harness.run()).answer.split(" | ")
    assert shown[:8] == "The user"
    assert text[:5] == "Error"
    assert ragged[:5] == "Error"
    assert [event.widget.rows for event in harness.events if event.type == "widget"] == charts[:1]
