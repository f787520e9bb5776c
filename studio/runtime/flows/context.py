"""What a flow gets in its `context` parameter."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from copy import deepcopy
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from studio.core.steps import DatabaseChoice, FlowStep
from studio.runtime.tools.sql import QueryDatabase

if TYPE_CHECKING:
    from studio.runtime.turn.state import Run


class AgentInitParams(Mapping[str, Any]):
    """The inputs that the caller gave when the chat began. No model can change them."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> Any:
        return deepcopy(self._values[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"AgentInitParams({dict(self._values)})"


class Context:
    def __init__(self, run: "Run", step: FlowStep, tool_call_id: str | None) -> None:
        self._run = run
        self._step = step
        self.init_params = AgentInitParams(run.context.chat.inputs)
        self.inputs: Mapping[str, Any] = MappingProxyType(deepcopy(run.spec.inputs.values))
        self.chat_id: str = run.context.chat.id
        self.tool_call_id = tool_call_id
        self.agent: str = run.agent.name

    def use_database(self, database: str | os.PathLike[str] | sqlite3.Connection) -> None:
        """Give this run's `query` a database: a connection, or a path, absolute or relative to the project."""
        run = self._run
        if isinstance(database, sqlite3.Connection):
            run.database, path = QueryDatabase(database, run.context.lanes.here()), None
        else:
            run.database, path = QueryDatabase(run.context.team.root / database), os.fspath(database)
        self._step.database = DatabaseChoice(path)
