"""The loop, hand-offs, tools, flows, hooks, limits and background tasks."""
