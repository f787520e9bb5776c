import re

from tests.support.provider import call

SKILLS = """
    === AI/Skills/fees.md
    ---
    description: What we charge
    tools: [waive]
    ---
    Fees are {low}.
    === AI/Skills/tables.md
    ---
    description: The schema
    tables: [cards]
    ---
    Read the cards.
"""
FLOWS = '''
    import sqlite3

    def Start(customerId: str, context):
        connection = sqlite3.connect(":memory:")
        connection.execute("CREATE TABLE cards (number TEXT)")
        context.use_database(connection)
        return {"additional_context": "A gold customer"}

    def waive() -> str:
        """Waive a fee."""
        return "waived"
'''


async def test_sections_come_in_order_and_never_change(harness):
    harness.write(SKILLS)
    harness.flows(FLOWS)
    harness.agents(
        main="response_prompt: Be {brief}\nconstraints: [No ids, No jokes]\nplanning: true\n"
        "hooks: {step_start: Start}\nskills: [fees, {name: tables, auto_load: true}]",
        main__loan="",
    )
    harness.respond(main=[call("read_skill", name="fees"), "Done"])
    await harness.run(inputs={"customerId": "1"})
    first, second = harness.provider.requests
    assert first.system == second.system
    assert re.findall("^## (.+)", first.system, re.MULTILINE) == [
        "Available Sub-Agents",
        "Available Skills",
        "Loaded Skills",
        "Planning",
        "Additional Context",
        "Response Guidelines",
        "Constraints",
    ]
    for text in ("Be {brief}", "- No ids\n- No jokes", "A gold customer", "CREATE TABLE cards (number TEXT);"):
        assert text in first.system
    assert "Fees are" not in first.system
    assert "Fees are {low}." in second.last


async def test_a_skill_brings_its_tools_once_it_is_read(harness):
    harness.write(SKILLS)
    harness.flows(FLOWS)
    harness.agents(main="skills: [fees]")
    harness.respond(
        main=[call("waive"), call("read_skill", name="fess"), call("read_skill", name="fees"), call("waive"), "."]
    )
    await harness.run()
    assert ["waive" in request.tools for request in harness.provider.requests] == [False, False, False, True, True]
    early, mistyped, _, late = harness.provider.requests[-1].results
    assert early.startswith("Error: There is no tool “waive”")
    assert "Yours: fees" in mistyped
    assert late == "waived"


async def test_a_parent_sees_one_line_for_each_enabled_sub_agent(harness):
    harness.flows(FLOWS)
    harness.write("=== crm/AI/Agents/support/agent.yaml\ndescription: Tickets\nsystem_prompt: SECRET\n")
    harness.agents(
        main="delegate: true\nsub_agents:\n- {name: dda, invoke: task}\n- {name: card, invoke: delegate}\n"
        "- {name: payroll, enabled: false}\n- {name: support, lu: crm}",
        main__dda="",
        main__card="hooks: {step_start: Start}\ntools: [waive]",
        main__payroll="",
    )
    await harness.run()
    (request,) = harness.provider.requests
    assert [line for line in request.system.splitlines() if line.startswith("- ")] == [
        "- card [delegate only]: About card (required inputs: customerId)",
        "- dda [task only]: About dda",
        "- support: Tickets",
    ]
    assert not re.search("SECRET|waive|payroll", str(request.body))


async def test_which_tools_are_offered(harness):
    harness.agents(main="", bare="tools: []\ncopies: false\ndelegate: true")
    await harness.run()
    await harness.run(agent="bare")
    assert [request.tools for request in harness.provider.requests] == [
        ["current_datetime", "ask_user", "task"],
        ["ask_user"],
    ]
    assert harness.provider.requests[1].system == "bare"
