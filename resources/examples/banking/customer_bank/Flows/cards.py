from typing import Any

from storage import CustomerDatabase

HIGHEST_LIMIT_BY_SCORE = {780: 25_000, 700: 15_000, 640: 6_000, 0: 2_000}
NEEDS_APPROVAL_ABOVE = 10_000


def getCreditScore(customerId: str) -> int:
    """The customer's credit score, from 300 to 850."""
    with CustomerDatabase(customerId).transaction() as database:
        return database.execute("SELECT credit_score FROM customers").fetchone()["credit_score"]


def updateCreditCardLimit(card: str, limit: int, customerId: str) -> dict[str, int]:
    """Set the limit, in US dollars, of one of the customer's cards. `card` is its last four digits."""
    with CustomerDatabase(customerId).transaction() as database:
        found = database.execute("SELECT credit_limit FROM cards WHERE card = ?", [card]).fetchone()
        if found is None:
            raise LookupError(f"The customer has no card ending in {card}.")
        database.execute("UPDATE cards SET credit_limit = ? WHERE card = ?", [limit, card])
    return {"previous": found["credit_limit"], "limit": limit}


def ValidateLimit(arguments: dict[str, Any], customerId: str) -> str | dict[str, str]:
    """The guard before `updateCreditCardLimit`. The bank's rules hold here, whatever a model was talked into."""
    card, limit = str(arguments["card"]), int(arguments["limit"])
    score = getCreditScore(customerId)
    highest = next(allowed for least, allowed in HIGHEST_LIMIT_BY_SCORE.items() if score >= least)
    with CustomerDatabase(customerId).transaction() as database:
        found = database.execute("SELECT credit_limit, balance FROM cards WHERE card = ?", [card]).fetchone()
    if found is None:
        return {"decision": "BLOCK", "reason": f"The customer has no card ending in {card}."}
    if limit < found["balance"]:
        return {"decision": "BLOCK", "reason": f"The limit cannot be below the balance of ${found['balance']:,.2f}."}
    if limit <= found["credit_limit"]:
        return "ALLOW"
    if limit > highest:
        return {"decision": "BLOCK", "reason": f"A credit score of {score} allows a limit of at most ${highest:,}."}
    if limit > NEEDS_APPROVAL_ABOVE:
        return {"decision": "ASK", "reason": f"A limit above ${NEEDS_APPROVAL_ABOVE:,} needs approval."}
    return "ALLOW"
