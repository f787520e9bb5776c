"""The processes that hold a runtime."""
