"""`studio serve`: one runtime behind an HTTP API."""
