from storage import CustomerDatabase


def openDispute(charge: str, reason: str, customerId: str) -> dict[str, str | float]:
    """Dispute one of the customer's card charges. `charge` is its id, such as C-101."""
    with CustomerDatabase(customerId).transaction() as database:
        found = database.execute("SELECT * FROM charges WHERE charge = upper(?)", [charge]).fetchone()
        if found is None:
            raise LookupError(f"The customer has no charge {charge}.")
        if found["status"] == "disputed":
            raise ValueError(f"Charge {charge} is disputed already.")
        dispute = found["charge"].replace("C-", "D-")
        database.execute("INSERT INTO disputes VALUES (?, ?, ?, ?)", [dispute, customerId, found["charge"], reason])
        database.execute("UPDATE charges SET status = 'disputed' WHERE charge = ?", [found["charge"]])
    return {"dispute": dispute, "merchant": found["merchant"], "amount": found["amount"]}
