"""Where a step stands in its turn.

A span's id is its trace id followed by its path. For example:

    9f3a                    the run of the top agent; its path is the root, which is empty
    9f3a.m1                 that run's first model call
    9f3a.t1-2               the second tool call of that reply
    9f3a.t1-2-before        a guard of that call, which stands beside it
    9f3a.t1-2-before2       the same guard on the call's second attempt, after its arguments were edited
    9f3a.t1-2.run.m1        the first model call of the sub-agent that the call started
    9f3a.t0-1               the `delegate` that forwards a message to a sticky sub-agent, before any model call

A path depends on the step's place alone, never on when it ran. So it is the same in a resume, a replay and a fork.
Only this module knows how ids and paths are spelled.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

from studio.util.lazy import lazy_pattern

# What happens around one tool call, in order. An attempt after the first has only `pre` and `before`.
Slot = Literal["pre", "before", "approval", "call", "review", "after", "post"]
_SLOT_ORDER: dict[Slot, int] = {"pre": 0, "before": 1, "approval": 2, "call": 7, "review": 8, "after": 9, "post": 10}
_LATER_ATTEMPTS = 3  # where their guards begin in that order
_AROUND_A_CALL = lazy_pattern(r"(?P<call>t\d+-\d+)-(?P<slot>[a-z]+)(?P<attempt>\d*)(?:-\d+)?")

# A sort key is `iteration * _ITERATION + call number * _CALL + order of the slot`.
_ITERATION = 1 << 28
_CALL = 16
_CACHED_PLACES = 1024  # each step looks up its own place and those before it several times


class PathSegment(Struct, frozen=True, gc=False):
    """One level of a path, and where a step there is sorted among its siblings."""

    segment: str
    sort_key: int

    def under(self, span_id: str) -> str:
        """Give the id of the step at this place below that span."""
        return f"{span_id}.{self.segment}"

    def again(self, times_before: int) -> "PathSegment":
        """Give the place of a further step of the same kind, such as a second guard."""
        return PathSegment(f"{self.segment}-{times_before + 1}", self.sort_key) if times_before else self

    def ends(self, span_id: str) -> bool:
        """Whether this is the last segment of the id or path."""
        return span_id.endswith(f".{self.segment}")


STEP_START = PathSegment("start", 0)
ON_ERROR = PathSegment("error", 1 << 52)
CHILD = PathSegment("run", 0)
BACKGROUND_CHILD = PathSegment("bg", 0)
_IN_BACKGROUND = BACKGROUND_CHILD.under("")


class CallSide(NamedTuple):
    """The place of a hook or an approval that stands beside a tool call."""

    call: "StepPath"
    slot: str
    attempt: int


class StepPath(str):
    """A span's id without its trace id. It hashes and compares as its text; a stored field takes `str(path)`."""

    __slots__ = ()

    @classmethod
    def of(cls, span_id: str) -> "StepPath":
        """Take the path out of a span's id."""
        _, dot, rest = span_id.partition(".")
        return cls(dot + rest)

    @classmethod
    def from_short(cls, text: str) -> "StepPath":
        """Read a path that `short` wrote."""
        return cls(f".{text}")

    @property
    def short(self) -> str:
        """The form in which a model is shown a path."""
        return self[1:]

    @property
    def is_root(self) -> bool:
        return not self

    @property
    def depth(self) -> int:
        return self.count(".")

    @property
    def name(self) -> str:
        """The last segment."""
        return name_of(self)

    @property
    def parent(self) -> "StepPath":
        """The step that this one lies in. The root is its own parent."""
        return StepPath(self.rpartition(".")[0])

    def child(self, segment: PathSegment) -> "StepPath":
        return StepPath(f"{self}.{segment.segment}")

    def lineage(self) -> Iterator["StepPath"]:
        """This path, then each one above it, up to and with the root."""
        path = self
        yield path
        while path:
            path = path.parent
            yield path

    def at_depth(self, depth: int) -> "StepPath":
        """Give the path above this one that has that depth, or this one if it is no deeper."""
        if self.count(".") <= depth:
            return self
        return StepPath(".".join(self.split(".")[: depth + 1]))

    def child_toward(self, descendant: "StepPath") -> "StepPath":
        """Give the child of this step that the descendant lies in."""
        return descendant.at_depth(self.depth + 1)

    def in_trace(self, trace_id: str) -> str:
        """Give the span id."""
        return trace_id + self

    @property
    def model_iteration(self) -> int | None:
        """For a model call of an agent's loop: its number, from 1."""
        return model_iteration_of(name_of(self))

    @property
    def is_repeated_start(self) -> bool:
        """Whether it is a `step_start` that was called again to restore its run."""
        return self.name.startswith(f"{STEP_START.segment}-")

    @property
    def is_forwarding(self) -> bool:
        """Whether it is the `delegate` that the runtime made for a sticky sub-agent, and no model asked for."""
        return FORWARDING.ends(self)

    @property
    def call_side(self) -> CallSide | None:
        """For a hook or an approval of a tool call: which call, and where around it."""
        match = _AROUND_A_CALL.fullmatch(self.name)
        if match is None:
            return None
        return CallSide(StepPath(f"{self.parent}.{match['call']}"), match["slot"], int(match["attempt"] or 1))

    def beside(self, slot: Slot) -> "StepPath":
        """For a tool call: give the path of the first step in that slot."""
        return StepPath(id_beside(self, slot))


ROOT = StepPath()


def compaction(iteration: int) -> PathSegment:
    return PathSegment(f"c{iteration}", iteration * _ITERATION)


@lru_cache(maxsize=_CACHED_PLACES)
def model(iteration: int) -> PathSegment:
    return PathSegment(f"m{iteration}", iteration * _ITERATION + 1)


@lru_cache(maxsize=_CACHED_PLACES)
def call(iteration: int, number: int, slot: Slot = "call", attempt: int = 1) -> PathSegment:
    """Give the place of the `number`th call, from 1, in that iteration's reply, or of a step around it."""
    name = f"t{iteration}-{number}" if slot == "call" else f"t{iteration}-{number}-{slot}"
    order = _SLOT_ORDER[slot]
    if attempt > 1:
        name += str(attempt)
        order = min(_LATER_ATTEMPTS + 2 * (attempt - 2) + order, _SLOT_ORDER["call"] - 1)
    return PathSegment(name, iteration * _ITERATION + number * _CALL + order)


FORWARDING_ITERATION = 0
FORWARDING = call(FORWARDING_ITERATION, 1)
FIRST_STEPS = (FORWARDING, model(1))  # a run that has begun its work has one of these


def step_end(iteration: int) -> PathSegment:
    return PathSegment(f"end{iteration}", (iteration + 1) * _ITERATION - 1)


def model_iteration_of(name: str) -> int | None:
    """Give the number of the model call that has this segment. None for any other segment."""
    return int(name[1:]) if name.startswith("m") and name[1:].isdecimal() else None


def iteration_of(sort_key: int) -> int:
    return sort_key // _ITERATION


def is_call(sort_key: int) -> bool:
    """Whether the step is a tool call, or one of those around it."""
    return _CALL <= sort_key % _ITERATION < _ITERATION - 1


def call_at(sort_key: int) -> tuple[int, int]:
    """Give the iteration and the number of a call."""
    return sort_key // _ITERATION, sort_key % _ITERATION // _CALL


def root_of_task(call_id: str) -> StepPath:
    """Give the path of the background run that the call made."""
    return StepPath.of(call_id).child(BACKGROUND_CHILD)


# For span ids, which are plain text


def trace_id_of(span_id: str) -> str:
    return span_id.partition(".")[0]


def split_id(span_id: str) -> tuple[str, str]:
    """Give the trace id and the path, as plain text."""
    trace_id, dot, rest = span_id.partition(".")
    return trace_id, dot + rest


def id_in_trace(span_id: str, trace_id: str) -> str:
    """Give the id of the same place in another trace."""
    _, dot, rest = span_id.partition(".")
    return f"{trace_id}{dot}{rest}"


def parent_id_of(span_id: str) -> str:
    """Give the id of the span above. That of a turn's top run is empty."""
    return span_id.rpartition(".")[0]


def name_of(span_id: str) -> str:
    """Give the last segment."""
    return span_id.rpartition(".")[2]


def depth_of(span_id: str) -> int:
    return span_id.count(".")


def id_beside(call_id: str, slot: Slot) -> str:
    return f"{call_id}-{slot}"


def is_beside(span_id: str, call_id: str) -> bool:
    """Whether the span is a hook or an approval of that tool call."""
    return span_id.startswith(f"{call_id}-")


# For two ids, or two paths


def is_within(step: str, root: str) -> bool:
    """Whether the step is `root` or lies below it."""
    return step == root or step.startswith(f"{root}.")


def in_same_scope(step: str, root: str) -> bool:
    """Whether the step starts and ends with `root`. A background task below it has a life of its own."""
    return (not root or is_within(step, root)) and _IN_BACKGROUND not in step[len(root) :]


def background_run_of(step: str) -> str | None:
    """Give the run of the background task that the step belongs to, if it belongs to one."""
    above, found, _ = step.rpartition(_IN_BACKGROUND)
    return above + found if found else None
