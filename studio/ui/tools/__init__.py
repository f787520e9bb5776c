"""The workbench: trying a tool, adding MCP servers and APIs, their keys, and attaching a debugger to flows."""
