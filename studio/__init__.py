"""Subagent Studio: author, validate and run teams of LLM agents."""
