"""Narrowing a failure down to one step, and proving it."""

from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from math import log2

from msgspec import Struct

from studio.core import step_path
from studio.core.steps import ModelCall, Step, flow_of
from studio.errors import StudioError
from studio.evals.blame.counterparts import Counterparts, outcome
from studio.evals.blame.evidence import TurningPoint, is_proof
from studio.evals.blame.reruns import Rerun, Reruns
from studio.evals.blame.swapping import ChatSteps, Place, swappable

FAILING_RUNS = 3  # that a search needs, since any one may have failed by chance
_RERUNS_FOR_EACH_HALVING = 15  # at most


class NoCause(StudioError):
    """No cause can be named. The message says why."""


class Suspect(Struct):
    """A step of a failing run, and the results that may mend it."""

    failing: Rerun
    place: Place  # in the failing run
    passing_place: Place
    first: Place  # where the swap begins: the step itself or, for an agent's run, its first reply
    results: ChatSteps  # by their place in the failing run

    def steps_before(self) -> ChatSteps:
        """Give the failing run's results up to the swap, which every rerun keeps."""
        earlier = set(takewhile(lambda place: place != self.first, self.failing.steps))
        return {place: step for place, step in swappable(self.failing.steps).items() if place in earlier}


class Proof(Struct):
    """A suspect whose swap flips the test."""

    suspect: Suspect
    passes: int
    passes_without: int


class Search:
    """Finds the step that decides between one passing run and some failing ones."""

    def __init__(
        self, reruns: Reruns, passing: Rerun, plain: list[Rerun], repeat: int, on_stage: Callable[[str], None]
    ) -> None:
        """`plain` are runs without any swap, of which at least `FAILING_RUNS` failed."""
        self._reruns = reruns
        self._passing = passing
        self._plain = plain
        self._failing = [run for run in plain if not run.passed]
        self._repeat = repeat
        self._on_stage = on_stage

    async def run(self) -> Proof:
        """Raises NoCause if no single step flips the test."""
        # Keeping results shows the most when it forces the outcome that is rare by itself.
        fails_often = len(self._failing) * 3 >= len(self._plain)
        place = await self._turning_point(self._passing) if fails_often else None
        if place:
            suspects = self._suspects_for(place)
            name = describe(place, self._passing.steps)
        else:
            suspects = await self._shared_by_failing_runs()
            name = describe(suspects[0].place, suspects[0].failing.steps)
        self._on_stage(f"Testing {name}")
        for suspect in suspects:
            if proof := await self._prove(suspect):
                return proof
        raise NoCause(
            f"No single step explains the failure. The search led to {name}, but swapping that alone does not"
            f" clearly flip the test in {self._repeat} reruns. There may be several faults."
        )

    async def _turning_point(self, source: Rerun) -> Place | None:
        """Keep ever more or fewer of the run's results, and find the first with which reruns end as it did.

        None if they mostly do so anyway.
        """
        steps = swappable(source.steps)
        if not steps:
            raise NoCause("The run has no step whose result could be swapped.")
        point = TurningPoint(len(steps))
        point.add(len(steps), True)
        for run in self._plain:
            point.add(0, run.passed == source.passed)
        self._on_stage(f"Searching {len(steps):,} steps")
        for _ in range(round(_RERUNS_FOR_EACH_HALVING * (log2(len(steps)) + 2))):
            if (found := point.found()) is not None:
                return list(steps)[found - 1] if found else None
            count = point.next_count()
            rerun = await self._reruns.one(dict(islice(steps.items(), count)))
            point.add(count, rerun.passed == source.passed)
            self._reruns.harness.forget(rerun.result.chat_id)
        raise NoCause("No single step explains the failure. Reruns pass or fail by chance, whichever are swapped.")

    async def _shared_by_failing_runs(self) -> list[Suspect]:
        """Search each failing run. Unless all go wrong at one step, that is chance, and no step's fault."""
        suspects: list[Suspect] = []
        for failing in self._failing[:FAILING_RUNS]:
            place = await self._turning_point(failing)
            suspect = self._suspect_in(failing, place) if place else None
            if suspect is None or (suspects and suspect.passing_place != suspects[0].passing_place):
                raise NoCause(
                    "No single step explains the failure. It fails now and then, not always at the same step."
                )
            suspects.append(suspect)
        return suspects

    def _suspect_in(self, failing: Rerun, place: Place) -> Suspect | None:
        """Pair a step of a failing run with the step at the same point of the passing run."""
        passing_places = Counterparts(failing.steps, self._passing.steps).of(place)
        return self._single_step(failing, place, passing_places[-1]) if passing_places else None

    def _suspects_for(self, passing_place: Place) -> list[Suspect]:
        """List what to try for a step of the passing run: that step in some failing runs, then its agent's run."""
        runs = sorted(self._failing, key=lambda run: self._distance(passing_place, run))[:FAILING_RUNS]
        places = [(run, self._counterparts(run).of(passing_place)) for run in runs]
        likeliest = [(run, place) for run, found in places for place in found[:1]]
        others = [(run, place) for run, found in places for place in found[1:]]
        single = (self._single_step(run, place, passing_place) for run, place in likeliest + others)
        return [*filter(None, single), *islice(self._whole_runs(runs, passing_place), 1)]

    def _counterparts(self, failing: Rerun) -> Counterparts:
        return Counterparts(self._passing.steps, failing.steps)

    def _distance(self, passing_place: Place, failing: Rerun) -> tuple[int, int]:
        """Say how far a run is from the passing one: in its shape around the step, and in its results before it."""
        before = takewhile(lambda item: item[0] != passing_place, swappable(self._passing.steps).items())
        steps = failing.steps
        differences = sum(place not in steps or outcome(steps[place]) != outcome(step) for place, step in before)
        return self._counterparts(failing).distance_around(passing_place), differences

    def _single_step(self, failing: Rerun, place: Place, passing_place: Place) -> Suspect | None:
        result = self._passing.steps[passing_place]
        if outcome(failing.steps[place]) == outcome(result):
            return None
        return Suspect(failing, place, passing_place, place, {place: result})

    def _whole_runs(self, runs: list[Rerun], last_reply: Place) -> Iterator[Suspect]:
        """An agent may go wrong in several replies. Swap all of its own up to that one, and none below it."""
        steps = self._passing.steps
        number = last_reply.path.model_iteration
        if number is None or number == 1:
            return
        replies = [
            place
            for place in steps
            if place.parent == last_reply.parent and 0 < (place.path.model_iteration or 0) <= number
        ]
        for failing in runs:
            for run in self._counterparts(failing).of(last_reply.parent):
                places = [Place(run.turn, run.path.child(step_path.model(index + 1))) for index in range(number)]
                if places[0] in failing.steps:
                    results = {place: steps[reply] for place, reply in zip(places, replies, strict=True)}
                    yield Suspect(failing, run, last_reply.parent, places[0], results)

    async def _prove(self, suspect: Suspect) -> Proof | None:
        """Rerun from the suspect on, with the passing run's results and with its own."""
        repeat = self._repeat
        before = suspect.steps_before()
        # If the first half all fail, most cannot pass.
        half = (repeat + 1) // 2
        passes = await self._count_passes(half, before | suspect.results)
        if not passes:
            return None
        passes += await self._count_passes(repeat - half, before | suspect.results)
        if not is_proof(passes, 0, repeat):
            return None
        own = swappable(suspect.failing.steps)
        passes_without = await self._count_passes(repeat, before | {at: own[at] for at in [suspect.first] if at in own})
        return Proof(suspect, passes, passes_without) if is_proof(passes, passes_without, repeat) else None

    async def _count_passes(self, count: int, results: ChatSteps) -> int:
        runs = await self._reruns.several(count, results)
        for run in runs:
            self._reruns.harness.forget(run.result.chat_id)
        return sum(run.passed for run in runs)


def agent_of(place: Place, steps: ChatSteps) -> Step:
    """Give the run that the step belongs to, or that it is."""
    return steps[place] if steps[place].span.kind == "agent" else steps[place.parent]


def describe(place: Place, steps: ChatSteps) -> str:
    """Name a step in a sentence, such as `reply 2 of loan`."""
    step = steps[place]
    agent = agent_of(place, steps).span.name
    name = step.span.name
    if step.span.kind == "agent":
        return f"the run of {agent}"
    if isinstance(step, ModelCall):
        number = place.path.model_iteration
        return f"reply {number} of {agent}" if number else f"the {name} in {agent}"
    if step.span.kind == "tool":
        return f"the call of {name} in {agent}"
    return f"the {name} hook {flow_of(step)} in {agent}" if flow_of(step) else f"the {name} in {agent}"
