"""A project's Python files, read and never run."""

__all__ = ["environment", "flow_code", "flow_files", "global_names", "imports", "names", "server_scripts"]
