"""Tells from a flow's text whether it may call `use_database`, for calls that are answered without running it."""

import ast
from collections.abc import Iterator
from pathlib import Path

from studio.flows.worker.signature import CONTEXT
from studio.project.definitions import AgentDef
from studio.project.python.flow_code import FlowCode
from studio.project.python.imports import read_statements


class DatabaseFlows:
    """Knows which flows of a project may choose a database."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._code = FlowCode.on_disk(root)
        self._mentions: dict[str, bool] = {}  # by `path:flow`

    def may_choose(self, agent: AgentDef, tool: str) -> bool:
        """Whether the tool is a flow that takes `context`, and code that it can reach mentions `use_database`."""
        flow = next((entry.flow for entry in agent.listed_tools if entry.name == tool), None)
        if flow is None or not any(parameter.name == CONTEXT for parameter in flow.parameters):
            return False
        name = f"{flow.path}:{flow.name}"
        if name not in self._mentions:
            self._mentions[name] = any("use_database" in ast.unparse(code) for code in self._reachable_code(name))
        return self._mentions[name]

    def _reachable_code(self, flow: str) -> Iterator[ast.stmt]:
        """Give the statements of the flow's files, without the functions that it cannot call."""
        reached = {unit.rpartition(": ")[2] for unit in self._code.digests(flow)}
        for path in self._code.files(flow):
            for statement in read_statements(lambda file: (self._root / file).read_bytes(), path) or []:
                if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) or statement.name in reached:
                    yield statement
