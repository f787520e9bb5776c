"""A team with one wrong route, and a mock model that plays both the team and the analyst."""

import json

from tests.support.harness import task
from tests.support.provider import call

MAIN = "AI/Agents/main/agent.yaml"
LOANS = "AI/Agents/main/Subagents/loans.yaml"
CARDS = "AI/Agents/main/Subagents/cards.yaml"
EVALS = "AI/Agents/main/Evals"
TEAM = f"""
=== {MAIN}
# The front desk
description: The front desk
system_prompt: main
=== {CARDS}
description: Cards
system_prompt: cards
tools:
  - block: {{approve: true, before: Guard}}
  - pay
constraints: [Never guess]
=== {LOANS}
description: Savings
system_prompt: loans
tools: []
=== Flows/flows.py
def _log(text):
    with open("log.txt", "a") as file:
        print(text, file=file)

def pay(amount: int):
    '''Pay.'''
    _log("paid")
    return "Receipt 7"

def block():
    '''Block a card.'''

def Guard(): ...

def Reset():
    _log("reset")
"""


def edit(path, old, new):
    return {"path": path, "old": old, "new": new}


FIX = edit(LOANS, "description: Savings", "description: Savings and mortgages")
USELESS = edit(LOANS, "description: Savings", "description: Deposits")
GREEDY = edit(LOANS, "description: Savings", "description: Everything")


def answer(*edits, **fields):
    opinion = {"summary": "It went to cards.", "cause": "loans does not name mortgages.", "steps": [2]}
    evidence = {"lines": [{"path": LOANS, "line": 1}], "expect": {"went_to": ["loans"]}}
    return json.dumps(opinion | evidence | {"edits": edits} | fields)


class Models:
    """`main` routes to `loans` only what that agent's description names. The analyst gives its `replies` in turn."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.asked = []  # the analyst's requests

    def __call__(self, request):
        name = request.system.split()[0]
        if name == "main" and not request.results:
            offered = json.dumps(request.body["tools"]) + request.system
            is_loan = "Everything" in offered or ("mortgage" in request.goal and "mortgages" in offered)
            return task("loans" if is_loan else "cards", goal=request.goal)
        if name == "cards" and not request.results:
            return call("pay", amount=5)
        if name in ("main", "cards"):
            return request.results[-1]
        if name == "loans":
            return "Your rate is 3%"
        self.asked.append(request)
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
