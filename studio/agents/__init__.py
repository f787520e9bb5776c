"""What an agent's model is shown, as pure functions of its definition: the prompt and the built-in tools."""

__all__ = ["arguments", "built_in_tools", "listed_tools", "prompt", "roles", "tool_names"]
