"""A project's Python files, read and never run."""

__all__ = [
    "environment",
    "flow_code",
    "flow_files",
    "global_names",
    "imports",
    "names",
    "program_code",
    "server_scripts",
]
