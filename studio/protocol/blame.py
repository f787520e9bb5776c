"""What the search for the cause of a failed test reports. The window gets these from its worker."""

from typing import Any

from msgspec import Struct, to_builtins

from studio.core.records import SpanKind

DEFAULT_REPEAT = 10  # reruns on each side of the proof


class Cause(Struct, frozen=True):
    """The step whose result decides the test, with the proof."""

    agent: str
    span_id: str  # in the failing run
    kind: SpanKind
    name: str
    passes: int  # of the reruns in which it had the passing run's result
    passes_without: int  # of those in which it kept its own
    of: int


class ChangedLine(Struct, frozen=True, order=True):
    """A line of the files in which the test fails."""

    path: str
    line: int
    text: str = ""
    line_in_project: int | None = None  # where a link leads, since an experiment's variant has files of its own


class BlameResult(Struct, frozen=True):
    """What came of the search. Without a cause, `reason` says why there is none."""

    cause: Cause | None
    reason: str
    changes: list[ChangedLine] = []
    passing_span_id: str | None = None  # the step that the better result came from
    in_history: bool = False  # the traces of both runs are in the project's history
    reruns: int = 0

    def as_json(self) -> dict[str, Any]:
        changes = [{"path": change.path, "line": change.line} for change in self.changes]
        return {"cause": to_builtins(self.cause), "reason": self.reason, "changes": changes}
