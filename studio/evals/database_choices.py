"""Which database `query` reads in a live test, after a flow was answered for and did not run.

Say an agent has `database: all.db`, and `narrow("alice")` chose alice.db when the test was recorded:

    narrow("alice"), recorded or mocked    `query` reads alice.db
    narrow("bob"), mocked                  `query` refuses, since nothing says which database that gives

Going on with all.db would send other customers' rows to the model and into the recording.
"""

from pathlib import Path

from msgspec import Struct

from studio.core.steps import DatabaseChoice, ToolCall
from studio.core.trace_format import DATABASE_PATH
from studio.evals.recording import RecordedStep
from studio.evals.scrubbing import unmasked_path
from studio.runtime.agent.database_flows import DatabaseFlows
from studio.runtime.agent.databases import follow_choice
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
        self._flows = DatabaseFlows(root)

    def restore(self, call: ToolCall, run: Run, recorded: RecordedChoices) -> None:
        """Give the run the database that the call would have chosen. Where that is not known, take its own away."""
        choices = {self._choice_of(equal) for equal in recorded.equal_calls}
        if choices - {None}:
            call.database = choices.pop() if len(choices) == 1 else _UNKNOWN
        elif any(equal.chose_no_database for equal in recorded.equal_calls):
            return
        elif recorded.tool_chooses or self._flows.may_choose(run.agent, call.span.name):
            call.database = _UNKNOWN
        follow_choice(run, call)

    def _choice_of(self, call: RecordedStep) -> DatabaseChoice | None:
        facts = call.detail.facts or {}
        if DATABASE_PATH not in facts:
            return None
        path = facts[DATABASE_PATH]
        return DatabaseChoice(path and unmasked_path(path, self._root))


def chose_a_database(call: RecordedStep) -> bool:
    return DATABASE_PATH in (call.detail.facts or {})
