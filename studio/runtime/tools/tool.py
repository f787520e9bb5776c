"""A tool, the set of tools that a run is offered, and one call of a tool."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from studio.agents.arguments import ArgumentError
from studio.agents.tool_names import wire_names
from studio.core import step_path
from studio.core.failures import Failure
from studio.core.json_values import JsonObject, as_text
from studio.core.messages import ToolSchema
from studio.core.steps import CallAttempt, ToolCall
from studio.project.definitions import FlowDef, ToolDef
from studio.runtime.steps.signals import StepFailed, invalid_arguments
from studio.runtime.tools.conversion import convert_arguments
from studio.runtime.turn.state import Run
from studio.secrets.mask import MASK
from studio.util.json_refs import with_enum_types
from studio.util.lazy import lazy

ToolWork = Callable[["Call"], Awaitable[Any]]
# `flow` stands for MCP tools too: the author's code, which may have effects.
ToolKind = Literal["plain", "flow", "hand_off", "delegate", "hand_back"]


class Tool(Struct, frozen=True, dict=True):
    """Something that a model can call: what the model is shown, how arguments are checked, and the work."""

    name: str
    description: str
    schema: dict[str, Any]
    check: Callable[[dict[str, Any]], dict[str, Any]]  # raises ArgumentError
    work: ToolWork
    kind: ToolKind = "plain"
    rules: tuple[ToolDef, ...] = ()  # the entries that guard it
    path: str | None = None  # the file that defines it
    line: int | None = None
    summary: Callable[[dict[str, Any]], str] | None = None  # words a call's line in the trace, from its arguments
    refusal: str | None = None  # set for a name that is not offered
    flow: FlowDef | None = None
    bindings: dict[str, str] = {}  # the input that fills each hidden parameter
    defaults: dict[str, Any] = {}  # of the parameters that the model may leave out
    code: Callable[[], str | None] | None = None  # gives a digest of what runs, where that can be known
    unlisted: frozenset[str] = frozenset()  # parameters that it accepts, and that `schema` leaves out
    is_stubbed: bool = False  # a stub answers it, so a call has no effect

    @lazy
    def read_only(self) -> bool:
        """Whether its author has said that a call changes nothing."""
        return any(rule.read_only for rule in self.rules)

    @lazy
    def is_guarded(self) -> bool:
        """Whether an entry gives it a guard, an approval or a hook after it."""
        return any(rule.before or rule.after or rule.approve for rule in self.rules)

    @property
    def ends_run(self) -> bool:
        """Whether a call may end its run, and so waits for the other calls of its reply."""
        return self.kind in ("delegate", "hand_back")

    @lazy
    def shown(self) -> ToolSchema:
        """What a model is told of it. Each request that has the same object reuses its encoding."""
        return ToolSchema(self.name, self.description, with_enum_types(self.schema))

    @classmethod
    def refused(cls, name: str, reason: str) -> "Tool":
        """Make a tool that fails every call with that reason."""

        async def work(_: Call) -> None:
            raise StepFailed("failed", Failure("unknown_tool", reason))

        return cls(name, description="", schema={}, check=dict, work=work, refusal=reason)

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Give the arguments converted to the parameters' types. Raises StepFailed if they do not fit."""
        try:
            return self.check(arguments)
        except ArgumentError as error:
            raise invalid_arguments(f"Nothing ran, because {error}.\n{self.usage()}") from None

    def converted(self, arguments: JsonObject) -> JsonObject:
        """Give a model's arguments in the types of the schema, such as 3 for "3"."""
        return convert_arguments(arguments, self.schema)

    def usage(self) -> str:
        """Describe the parameters for a model that got them wrong."""
        return f"The parameters of {self.name}: {as_text(self.schema)}"


class Call:
    """One call of a tool while it is checked, guarded and run. Its `step` is what the journal stores of it."""

    step: ToolCall  # once it has begun

    def __init__(
        self,
        *,
        run: Run,
        toolset: "Toolset",
        tool: Tool,
        iteration: int,
        number: int,
        provider_id: str,
        attempts: list[CallAttempt],
    ) -> None:
        self.run = run
        self.toolset = toolset
        self.tool = tool
        self.iteration = iteration
        self.number = number  # its position in the reply, from 1
        self.provider_id = provider_id
        self.attempts = attempts
        self.arguments: dict[str, Any] = {}  # checked and converted
        self.edited = False
        self.original: ToolCall | None = None  # in a rerun: the equal call whose result it takes
        place = step_path.call(iteration, number)
        self.path = run.path.child(place)
        self.sort_key = place.sort_key

    @property
    def id(self) -> str:
        return self.run.context.turn.id + self.path

    @property
    def attempt(self) -> CallAttempt:
        return self.attempts[-1]

    @property
    def given(self) -> JsonObject:
        """The arguments as the model, or the person who edited them, wrote them."""
        return self.attempts[-1].arguments

    def check_arguments(self) -> None:
        """Set `arguments` from those that were given. Raises StepFailed if they do not fit.

        A model's arguments that the tool refuses are converted and checked again. The converted ones take their
        place in the attempt, so guards, approvals, the trace and the tool all get the same.
        """
        try:
            self.arguments = self.tool.checked(self.given)
        except StepFailed:
            if self.edited:
                raise
            converted = self.tool.converted(self.given)
            self.arguments = self.tool.checked(converted)
            self.attempt.arguments = converted

    def begin_attempt(self, arguments: JsonObject) -> None:
        """Go on with arguments that a person has edited. They must pass the guards again.

        A call that was resumed skips each number under which the guards have judged other arguments.
        """
        step = self.run.context.executor.steps.get(self.path)
        recorded = step.attempts if isinstance(step, ToolCall) else ()
        taken = {attempt.number for attempt in recorded if attempt.arguments != arguments}
        number = self.attempt.number + 1
        while number in taken:
            number += 1
        self.attempts.append(CallAttempt(number, arguments))
        self.edited = True

    def replace_attempt(self, arguments: JsonObject) -> None:
        """Put edited arguments in the place of some that no guard has seen."""
        self.attempts[-1] = CallAttempt(self.attempt.number, arguments)
        self.edited = True

    def prepare_effect(self) -> None:
        """Ready the step of a flow or an MCP call that is about to run."""
        self.refuse_masks()
        self.step.read_only = self.tool.read_only

    def refuse_masks(self) -> None:
        """Fail a call whose arguments hold a mask, which the tool would store or send as if it were the value."""
        if name := self.run.context.services.secrets.masked_argument(self.given):
            raise invalid_arguments(
                f"Nothing ran, because “{name}” holds {MASK}, which stands for a secret that was masked."
                " Leave it out: a tool reads keys from the environment."
            )

    def place(self, slot: step_path.Slot) -> step_path.PathSegment:
        """Give the path segment of the call, or of a step around it. Each attempt has its own guards."""
        attempt = self.attempt.number if slot in ("pre", "before") else 1
        return step_path.call(self.iteration, self.number, slot, attempt)


class Toolset:
    """The tools that a run is offered. Of two with the same name, the first counts."""

    def __init__(self, listed: list[Tool], others: list[Tool], withheld: dict[str, str]) -> None:
        unique: dict[str, Tool] = {}
        for tool in [*listed, *others]:
            unique.setdefault(tool.name, tool)
        self._wire_names = wire_names(unique)
        self.tools = {self._wire_names[name]: tool for name, tool in unique.items()}  # by the name that the model sees
        self.listed = {self._wire_names[tool.name]: tool for tool in listed}  # built-ins, flows and MCP tools
        self.withheld = withheld  # why a tool that the model may expect is not offered
        self.schemas = [
            tool.shown if name == tool.name else ToolSchema(name, tool.description, tool.shown.parameters)
            for name, tool in self.tools.items()
        ]

    def named(self, name: str) -> Tool | None:
        """Find a tool by its own name, which may differ from the one that the model sees."""
        return self.tools.get(self._wire_names.get(name, ""))
