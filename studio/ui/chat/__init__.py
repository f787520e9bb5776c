"""The Chat panel: a conversation with one top-level agent."""
