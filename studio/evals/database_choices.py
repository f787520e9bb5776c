"""Which database `query` reads in a live test, after a flow was answered for and did not run.

Say an agent has `database: all.db`, and `narrow("alice")` chose alice.db when the test was recorded:

    narrow("alice"), recorded or mocked    `query` reads alice.db
    narrow("bob"), mocked                  `query` refuses, since nothing says which database that gives

Going on with all.db would send other customers' rows to the model and into the recording.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from studio.core.steps import DatabaseChoice, ToolCall
from studio.core.trace_format import DATABASE_PATH
from studio.evals.recording import RecordedStep
from studio.evals.scrubbing import unmasked_path
from studio.project.definitions import AgentDef
from studio.project.python.flow_code import FlowCode
from studio.project.python.imports import read_statements
from studio.runtime.agent.databases import follow_choice
from studio.runtime.flows.signature import CONTEXT
from studio.runtime.turn.state import Run

_UNKNOWN = DatabaseChoice(None)  # `query` refuses, as it does for a connection that is gone


class RecordedChoices(Struct, frozen=True):
    """What a recording says about the database that one call chooses."""

    equal_calls: list[RecordedStep]  # with the same tool, arguments and inputs
    tool_chooses: bool  # some call of the tool chose one


class DatabaseChoices:
    """Gives runs the databases that their flows would have chosen."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._code = FlowCode.on_disk(root)
        self._mentions: dict[str, bool] = {}  # by `path:flow`

    def restore(self, call: ToolCall, run: Run, recorded: RecordedChoices) -> None:
        """Give the run the database that the call would have chosen. Where that is not known, take its own away."""
        choices = {self._choice_of(equal) for equal in recorded.equal_calls}
        if choices - {None}:
            call.database = choices.pop() if len(choices) == 1 else _UNKNOWN
        elif any(equal.chose_no_database for equal in recorded.equal_calls):
            return
        elif recorded.tool_chooses or self.may_choose(run.agent, call.span.name):
            call.database = _UNKNOWN
        follow_choice(run, call)

    def may_choose(self, agent: AgentDef, tool: str) -> bool:
        """Whether the tool is a flow that takes `context`, and code that it can reach mentions `use_database`."""
        flow = next((entry.flow for entry in agent.listed_tools if entry.name == tool), None)
        if flow is None or not any(parameter.name == CONTEXT for parameter in flow.parameters):
            return False
        name = f"{flow.path}:{flow.name}"
        if name not in self._mentions:
            self._mentions[name] = any("use_database" in ast.unparse(code) for code in self._reachable_code(name))
        return self._mentions[name]

    def _choice_of(self, call: RecordedStep) -> DatabaseChoice | None:
        facts = call.detail.facts or {}
        if DATABASE_PATH not in facts:
            return None
        path = facts[DATABASE_PATH]
        return DatabaseChoice(path and unmasked_path(path, self._root))

    def _reachable_code(self, flow: str) -> Iterator[ast.stmt]:
        """Give the statements of the flow's files, without the functions that it cannot call."""
        reached = {unit.rpartition(": ")[2] for unit in self._code.digests(flow)}
        for path in self._code.files(flow):
            for statement in read_statements(lambda file: (self._root / file).read_bytes(), path) or []:
                if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) or statement.name in reached:
                    yield statement


def chose_a_database(call: RecordedStep) -> bool:
    return DATABASE_PATH in (call.detail.facts or {})
