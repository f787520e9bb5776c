import sqlite3
from contextlib import closing

import pytest

from tests.support.provider import Provider, call

FIRST = "Raise my limit to 8,000 and check my loan"


def say(bank, message, customer="1001"):
    return bank.run("banking", message, "--input", f"customerId={customer}")


def edit_seed(bank, old, new):
    seed = bank.root / "customer_bank/Data/bank.sql"
    seed.write_text(seed.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def stored(bank, sql, customer="1001"):
    [path] = bank.root.glob(f".studio/bank/{customer}-*.sqlite")
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def test_it_has_no_problems(bank):
    assert bank.command("validate", "--format", "json") == {"problems": []}


def test_parallel_tasks_change_the_limit_for_good(bank):
    result = say(bank, FIRST)
    assert result["answer"] == (
        "Your card ending in 4417 now has a limit of **$8,000** (it was $5,000), with $6,756.44 available.\n\n"
        "Paying off your car loan today would take **$12,430.00**. Until then you pay $415.20 a month."
    )
    assert bank.runs(result) == ["banking", "banking/task/credit-card", "banking/task/loan"]
    assert result["usage"]["cost"] == 0
    assert stored(bank, "SELECT credit_limit FROM cards") == [(8000,)]
    assert "**$8,000**" in bank.run("banking", "What is my limit?", "--chat", result["chat_id"])["answer"]
    assert "**$12,000**" in say(bank, "What is my limit?", "1003")["answer"]


def test_figures_follow_the_data(bank):
    edit_seed(bank, "12368.15, 61.85", "100.25, 1")
    edit_seed(bank, "5000, 1243.56", "4000, 1000")
    answer = say(bank, FIRST)["answer"]
    assert "(it was $4,000), with $7,000.00 available" in answer and "**$101.25**" in answer


@pytest.mark.parametrize(
    ("message", "children", "words"),
    [
        (
            "Show my latest card charges",
            ["delegate/credit-card"],
            "| 2026-11-21 | Mystery Gadgets | $389.99 | posted |",
        ),
        ("Any news on my support ticket?", ["delegate/support"], "T-5342, “Paper statement did not arrive”, is **in"),
        ("How much is in my accounts?", ["task/dda"], "| Savings | 2875 | $15,900.00 |"),
        ("What is the late payment fee?", [], "A late payment costs $25"),
        ("I lost my card", [], "freeze your card now, in the Example Bank app."),
        ("Set my limit to 5000", ["delegate/credit-card"], "already has a limit of **$5,000**"),
        ("Raise my limit to 8k", ["delegate/credit-card"], "no rule in `demo-script.yaml` matches"),
        ("Tell me a joke", [], f"It can answer these:\n\n- {FIRST}"),
    ],
)
def test_other_messages(bank, message, children, words):
    result = say(bank, message)
    assert result["status"] == "done" and words in result["answer"]
    assert bank.runs(result) == ["banking", *(f"banking/{child}" for child in children)]


def test_a_dispute_asks_at_depth_two(bank):
    waiting = say(bank, "I want to dispute a charge")
    [question] = waiting["questions"]
    assert (waiting["status"], question["options"][1]) == ("waiting", "Mystery Gadgets, $389.99 (C-105)")
    result = bank.run("banking", "--chat", waiting["chat_id"], "--answer", f"{question['id']}={question['options'][1]}")
    assert result["answer"] == "I opened dispute **D-105** for the charge of **$389.99** at Mystery Gadgets."
    assert bank.runs(result)[-1] == "banking/delegate/credit-card/task/disputes"
    assert stored(bank, "SELECT charge FROM charges WHERE status = 'disputed'") == [("C-105",)]


@pytest.mark.parametrize(
    ("customer", "limit", "words", "kept"),
    [("1001", "50,000", "at most $15,000", 5000), ("1002", "8000", "of 618", 1500), ("1001", "100", "$1,243.56", 5000)],
)
def test_the_guard_blocks(bank, customer, limit, words, kept):
    answer = say(bank, f"Set my limit to {limit}.", customer)["answer"]
    assert answer.startswith("Your limit has not changed.") and words in answer
    assert stored(bank, "SELECT credit_limit FROM cards", customer) == [(kept,)]


@pytest.mark.parametrize(("decision", "limit"), [("--approve", 12000), ("--deny", 5000)])
def test_a_large_raise_needs_approval(bank, decision, limit):
    waiting = say(bank, "Raise my limit to 12,000")
    assert stored(bank, "SELECT credit_limit FROM cards") == [(5000,)]
    result = bank.run("banking", "--chat", waiting["chat_id"], decision, waiting["questions"][0]["id"])
    assert ("has not changed" in result["answer"]) == (decision == "--deny")
    assert stored(bank, "SELECT credit_limit FROM cards") == [(limit,)]


def test_a_customer_without_the_product_or_unknown(bank):
    assert say(bank, "Check my loan", "1002")["answer"] == "You have no loan with us."
    assert say(bank, "Any news on my ticket?", "1003")["answer"] == "You have no support ticket."
    result = say(bank, FIRST, "9999")
    assert result["status"] == "failed" and "no customer '9999'" in result["error"]


def test_on_a_real_protocol_no_call_reaches_another_customer(bank):
    def respond(request):
        if request.results:
            return "\n".join(request.results)
        if "Front desk" in request.system:
            goal = {"task_id": "t", "agent": "credit-card", "goal": "Look"}
            return [call("task", **goal), call("task", **goal, args={"customerId": "1002"})]
        everyone = "SELECT customer_id FROM cards UNION SELECT customer_id FROM customers"
        return [call("query", sql=everyone), call("updateCreditCardLimit", card="9052", limit=2000)]

    with Provider(respond) as provider:
        local = f"llm_interfaces:\n  default: {{model: openai/fake, api_base: '{provider.url}'}}\n"
        (bank.root / "studio.local.yaml").write_text(local)
        result = say(bank, "Show everything")
    assert "payroll" not in provider.requests[0].system
    assert provider.requests[2].results[0].split() == ["customer_id", "1001"]
    assert "no card ending in 9052" in result["answer"] and "overridable_inputs" in result["answer"]
    assert not list(bank.root.glob(".studio/bank/1002-*"))
