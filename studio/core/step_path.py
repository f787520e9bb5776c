"""Where a step stands in its turn.

A step's key is its span id without the trace id, so it is the same in a resume, a replay and a fork.
It depends on the step's place alone, never on when it ran.
"""

from typing import Literal, get_args

from msgspec import Struct

# What happens around one tool call, in order. Arguments that are edited, in an approval or at a
# breakpoint, pass the guards again.
Slot = Literal["pre", "before", "approval", "pre2", "before2", "pre3", "before3", "call", "review", "after", "post"]
_SLOT_ORDER = {slot: order for order, slot in enumerate(get_args(Slot))}
_ITERATION = 1 << 28
_CALL = 16


class PathSegment(Struct, frozen=True, gc=False):
    segment: str
    rank: int

    def under(self, key: str) -> str:
        return f"{key}.{self.segment}"

    def again(self, times_before: int) -> "PathSegment":
        """For a further step in the same place, such as a second guard."""
        return PathSegment(f"{self.segment}-{times_before + 1}", self.rank) if times_before else self


STEP_START = PathSegment("start", 0)
ON_ERROR = PathSegment("error", 1 << 52)
CHILD = PathSegment("run", 0)
BACKGROUND_CHILD = PathSegment("bg", 0)
_IN_BACKGROUND = BACKGROUND_CHILD.under("")


def compaction(iteration: int) -> PathSegment:
    return PathSegment(f"c{iteration}", iteration * _ITERATION)


def model(iteration: int) -> PathSegment:
    return PathSegment(f"m{iteration}", iteration * _ITERATION + 1)


def call(iteration: int, number: int, slot: Slot = "call") -> PathSegment:
    """Of the `number`th call, from 1, in that iteration's reply."""
    suffix = "" if slot == "call" else f"-{slot}"
    return PathSegment(f"t{iteration}-{number}{suffix}", iteration * _ITERATION + number * _CALL + _SLOT_ORDER[slot])


def step_end(iteration: int) -> PathSegment:
    return PathSegment(f"end{iteration}", (iteration + 1) * _ITERATION - 1)


def iteration_of(rank: int) -> int:
    return rank // _ITERATION


def is_call(rank: int) -> bool:
    """Whether the step is a tool call, or one of those around it."""
    return _CALL <= rank % _ITERATION < _ITERATION - 1


def origin_of(key: str, run_key: str) -> str:
    """The key of the call, by the run `run_key`, that the step lies under."""
    return f"{run_key}.{key[len(run_key) + 1 :].partition('.')[0]}"


def call_at(rank: int) -> tuple[int, int]:
    """The iteration and the number of a call."""
    return rank // _ITERATION, rank % _ITERATION // _CALL


def call_guarded_by(key: str, rank: int) -> str | None:
    """The key of the call, for one of the guards or the approval before it."""
    place = call(*call_at(rank))
    return place.under(key.rpartition(".")[0]) if is_call(rank) and rank < place.rank else None


def key_of(span_id: str) -> str:
    _, dot, rest = span_id.partition(".")
    return dot + rest


def top_of_task(call_id: str) -> str:
    """The key of the background run that the call made."""
    return BACKGROUND_CHILD.under(key_of(call_id))


def is_within(key: str, top: str) -> bool:
    return key == top or key.startswith(f"{top}.")


def runs_with(key: str, top: str) -> bool:
    """Whether the step starts and ends with `top`. A background task below it has a life of its own."""
    return (not top or is_within(key, top)) and _IN_BACKGROUND not in key[len(top) :]
