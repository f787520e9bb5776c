import json

from studio.journal.records import Decision
from tests.support.lab import echo, task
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


def planner(lab, *later):
    def respond(request):
        if request.system.startswith("You plan"):
            return PLAN
        return [call("enter_plan_mode", goal="Refund it"), *later, echo(request)][len(request.results)]

    lab.write(REFERENCES)
    lab.provider.respond = respond


async def test_an_approved_plan_becomes_a_live_to_do_list(lab):
    lab.agents(main="planning: true", main__card="")
    planner(lab, call("todo_write", todos=[{"content": "Refund", "status": "done"}]))
    waiting = await lab.run()
    (question,) = waiting.questions
    assert (question.kind, question.tool, question.question) == ("approval", "enter_plan_mode", PLAN)
    asked = lab.provider.requests[-1]
    assert ("Check the receipt before" in asked.system, "gold card" in asked.system, asked.tools) == (True, False, [])
    assert "- card: About card" in asked.system
    lab.restart()
    done = await lab.answer(waiting, {question.id: Decision("approve")})
    assert [[(todo.content, todo.status) for todo in event.todos] for event in lab.events if event.type == "todos"] == [
        [("Check the receipt", "pending"), ("Refund", "pending")],
        [("Refund", "done")],
    ]
    assert lab.outline(done) == ["main", "  enter_plan_mode", "    planner", "  todo_write"]
    lab.respond(main=[call("todo_read"), echo])
    assert json.loads((await lab.run(after=done)).answer) == {"todos": [{"content": "Refund", "status": "done"}]}


async def test_a_refused_plan_carries_the_users_words(lab):
    lab.agents(main="planning: true")
    planner(lab)
    assert (await lab.run("Skip the receipt", after=await lab.run())).answer.endswith("They said: Skip the receipt")


async def test_a_plan_may_need_no_approval(lab):
    lab.agents(main="planning: {approve: false}")
    planner(lab)
    assert json.loads((await lab.run()).answer)["plan"] == PLAN


async def test_a_linked_agent_does_not_plan_as_a_sub_agent(lab):
    lab.write("=== crm/AI/Agents/support/agent.yaml\ndescription: T\nsystem_prompt: support\nplanning: true\n")
    lab.agents(main="sub_agents: [{name: support, lu: crm}]")
    lab.respond(main=[task("support"), echo], support="S")
    await lab.run()
    (request,) = lab.requests("support")
    assert ("enter_plan_mode" in request.tools, "## Planning" in request.system) == (False, False)


async def test_reference_search_ranks_passages_and_names_their_sources(lab):
    lab.write(REFERENCES)
    lab.agents(main="search_reference: {prompt: Use it for policy.}")
    queries = ['receipts refunded" OR (*', "手数料", "zebra"]
    lab.respond(main=[[call("search_references", query=query) for query in queries], echo])
    stemmed, japanese, nothing = (await lab.run()).answer.split(" | ")
    assert stemmed.startswith("[Refunds] AI/Agents/main/References/Procedures/refund.md\n# Steps\nCheck the receipt")
    assert "海外" in japanese
    assert nothing.startswith("No passage")
    assert "Use it for policy." in str(lab.provider.requests[0].body["tools"])


async def test_widgets_are_checked_and_shown(lab):
    lab.agents(main="widget: true")
    charts = [[["May", 5], ["June", 7.5]], [["May", "five"]], [["May"]]]
    lab.respond(
        main=[
            [call("show_widget", kind="bar", title="Spend", columns=["Month", "€"], rows=rows) for rows in charts],
            echo,
        ]
    )
    shown, text, ragged = (await lab.run()).answer.split(" | ")
    assert (shown[:8], text[:5], ragged[:5]) == ("The user", "Error", "Error")
    assert [event.widget.rows for event in lab.events if event.type == "widget"] == charts[:1]
