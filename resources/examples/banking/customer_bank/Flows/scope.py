from storage import CustomerDatabase

from studio import Context


def LoadCustomerScope(customerId: str, context: Context) -> dict[str, str]:
    """Point `query` at a database of just this customer's rows."""
    database = CustomerDatabase(customerId)
    context.use_database(database.path)
    return {"additional_context": f"The customer is {database.customer_name}."}
