"""What a Problem is, and the codes of those that loading reports.

The codes of all other Problems are defined beside their checks, in `studio.analysis.diagnostics.families`.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from studio.errors import StudioError
from studio.util.positions import line_and_column, line_starts
from studio.util.spelling import nearest, suggestion_sentence

Severity = Literal["error", "warning", "info"]


class ProblemData(Struct, frozen=True):
    """What code needs to know about a Problem. Each kind is a subclass, and must be hashable."""


class UnknownName(ProblemData, frozen=True):
    """A name that refers to nothing, and the names that may have been meant."""

    name: str
    suggestions: tuple[str, ...] = ()

    @staticmethod
    def among(name: str, known: Iterable[str]) -> "UnknownName":
        """Suggest the nearest of the known names, if one is near."""
        return UnknownName(name, tuple(nearest(name, known)))

    @property
    def hint(self) -> str:
        """A "Did you mean" to append to a message. It is empty without suggestions."""
        return suggestion_sentence(self.suggestions)


class Misplaced(ProblemData, frozen=True):
    """A file or folder that would be read at another path."""

    path: str
    right_path: str


class UnreadTests(ProblemData, frozen=True):
    """A folder that holds tests, and is no agent's `Evals/`."""

    folder: str


class UnknownNameError(StudioError):
    """A look-up by name that failed, with the data for a Problem about it."""

    def __init__(self, message: str, unknown: UnknownName) -> None:
        super().__init__(message)
        self.unknown = unknown


class Problem(Struct, frozen=True, order=True):
    """An error, warning or info about a place in the project.

    Lines and columns count code points from 1. The end is just past the last character.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    severity: Severity
    code: str
    message: str  # for people only; code reads `code` and `data`
    # Set when it concerns one definition in a file of many, so that it stops only the agents that use that one.
    subject: str = ""
    data: ProblemData | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.severity}: {self.message} [{self.code}]"

    def with_data(self, data: ProblemData) -> "Problem":
        return replace(self, data=data)


class CodeInfo(NamedTuple):
    """What all Problems of one code share."""

    severity: Severity
    explanation: str


CODES: dict[str, CodeInfo] = {}  # complete once `studio.analysis.diagnostics` is imported


def define_code(code: str, severity: Severity, explanation: str) -> str:
    """Register a code and return it. The explanation appears in the manual and in SARIF."""
    if code in CODES:
        raise ValueError(f"The Problem code `{code}` is defined twice.")
    CODES[code] = CodeInfo(severity, explanation)
    return code


def problem_at(path: str, text: str, start: int, end: int, code: str, message: str, subject: str = "") -> Problem:
    """Make a Problem between two offsets of the file's text."""
    line, column = line_and_column(text, start)
    end_line, end_column = line_and_column(text, end)
    return Problem(path, line, column, end_line, end_column, CODES[code].severity, code, message, subject)


def path_problem(path: str, code: str, message: str, subject: str = "") -> Problem:
    """Make a Problem with a whole file or folder."""
    return Problem(path, 1, 1, 1, 1, CODES[code].severity, code, message, subject)


def offsets_of(problem: Problem, text: str) -> tuple[int, int]:
    """Give the start and end of what the Problem marks, as offsets of the file's text."""
    starts = line_starts(text)
    start = starts[problem.line - 1] + problem.column - 1
    end = starts[problem.end_line - 1] + problem.end_column - 1
    return start, end


def is_about_unread_tests(problem: Problem) -> bool:
    """Whether it reports tests that are not run, because their folder is not an agent's `Evals/`."""
    if isinstance(problem.data, Misplaced):
        return problem.data.right_path.endswith("/Evals")
    return isinstance(problem.data, UnreadTests)


def has_error(problems: Iterable[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


define_code("no-data-product", "error", "No folder of the project holds `AI/`, so there is no agent.")
define_code("unreadable-file", "error", "The file or folder cannot be opened, or the file is not UTF-8 text.")
define_code("limit-exceeded", "error", "The file is past a limit on size, nesting or alias expansion.")
define_code(
    "outside-project", "error", "A path or a symbolic link leads out of the project. Nothing is read from there."
)
define_code("near-miss", "error", "A file or folder would be skipped because its name or place is slightly wrong.")
define_code(
    "duplicate-name", "error", "Two agents, skills or Data Products have one name, or a list names one thing twice."
)
define_code(
    "yaml-syntax", "error", "The text is not valid YAML. The file's other Problems show once this one is mended."
)
define_code("unknown-key", "error", "The key does not exist, or belongs elsewhere. Start your own keys with `x-`.")
define_code("duplicate-key", "error", "A key appears twice in one mapping.")
define_code("missing-key", "error", "A required key is absent or empty.")
define_code("conflicting-keys", "error", "Two keys that exclude each other are both set.")
define_code("wrong-type", "error", "The value is not of the key's type.")
define_code("invalid-value", "error", "The value has the right type, but is not one that the key allows.")
define_code("no-effect", "info", "The key belongs to another tool's format. It loads and does nothing here.")
define_code("always-recorded", "warning", "`observability: false` does not stop runs from being recorded.")
define_code("front-matter", "error", "A skill's YAML front matter is absent, or front matter is not closed by `---`.")
define_code("missing-sub-agent", "error", "A `sub_agents` entry names a file that does not exist.")
define_code("missing-data-product", "error", "`lu`, or a tool named `LU__<lu>__<flow>`, names no Data Product.")
define_code("missing-linked-agent", "error", "The Data Product has no top-level agent of that name.")
define_code("missing-flow", "error", "A tool is neither built in nor a flow of the Data Product or SharedObjects.")
define_code("missing-hook", "error", "A hook, or a tool's `before` or `after`, names no flow.")
define_code(
    "missing-skill", "error", "No skill of that name is in the agent's folder, the Data Product or SharedObjects."
)
define_code("missing-prompt-file", "error", "`system_prompt_file` names a file that does not exist.")
define_code("missing-script", "error", "A scripted model's `script` names a file that does not exist.")
define_code("missing-database", "warning", "`database` names a file that does not exist, so `query` would fail.")
define_code("missing-interface", "error", "A model setting, `model_role` or `fallback` names no model interface.")
define_code("missing-api-interface", "error", "The name is not among the API interfaces of `studio.yaml`.")
define_code("missing-operation", "error", "A `tools` entry names no operation of its API.")
define_code("missing-openapi", "error", "The OpenAPI file of an API interface does not exist.")
define_code("missing-mcp-interface", "error", "The name is not among the MCP interfaces of `studio.yaml`.")
define_code(
    "planning-in-sub-agent", "info", "`planning` has no effect in a folder sub-agent. Only a top-level agent can plan."
)
define_code("flow-syntax", "error", "A file in `Flows/` is not valid Python.")
define_code("undefined-name", "warning", "A flow file uses a name that it neither defines nor imports.")
define_code(
    "no-docstring", "warning", "A flow that is a tool has no docstring, so the model has only its name to go by."
)
define_code("untyped-parameter", "warning", "A tool's parameter has no annotation, so any value passes unchecked.")
define_code("no-schema", "error", "A tool's parameter has a type that JSON cannot express, so it cannot be offered.")
define_code("bind-unknown-parameter", "error", "`bind` names a parameter that the flow does not have.")
define_code("bind-on-built-in", "error", "`bind` is set on a built-in tool. It works for flows, MCP and API tools.")
define_code(
    "unread-reference", "info", "A document in `References/` is of a kind that no search reads, or has a Markdown twin."
)
