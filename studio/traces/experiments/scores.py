"""Summing cells up into each variant's score, without keeping them."""

from collections import Counter
from fractions import Fraction
from statistics import median

from studio.traces.experiments.records import (
    AgentScore,
    AgentWork,
    Cell,
    Experiment,
    RouteCount,
    RowRecord,
    VariantScore,
    Verdict,
)
from studio.traces.experiments.significance import LEVEL, pass_rate_interval, sign_flip_p_value


def add_costs(one: float | None, other: float | None) -> float | None:
    """Add two amounts of US dollars. None stands for an unknown price."""
    return None if one is None or other is None else one + other


class _AgentTally:
    def __init__(self) -> None:
        self.passed = 0
        self.total = 0
        self.tokens = 0
        self.cost: float | None = 0.0
        self.seconds = 0.0

    def add(self, work: AgentWork, passed: bool) -> None:
        self.passed += passed
        self.total += 1
        self.tokens += work.tokens
        self.cost = add_costs(self.cost, work.cost)
        self.seconds += work.seconds


class _VariantTally:
    def __init__(self, row_count: int) -> None:
        self.passes = [0] * row_count
        self.runs = [0] * row_count  # those that were judged
        self.errors: set[tuple[int, int]] = set()  # row and repeat, until a later run of the cell is judged
        self.cost: float | None = 0.0
        self.spent: float | None = 0.0
        self.tokens = 0
        self.seconds: list[float] = []
        self.requests = 0
        self.reused = 0
        self.models: set[str] = set()
        self.routes: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
        self.agents: dict[str, _AgentTally] = {}

    def add(self, cell: Cell, row: RowRecord) -> None:
        self.spent = add_costs(self.spent, cell.spent)
        if cell.status == "error":
            self.errors.add((cell.row, cell.repeat))
        if not cell.is_judged:
            return
        passed = cell.status == "passed"
        self.errors.discard((cell.row, cell.repeat))
        self.passes[cell.row] += passed
        self.runs[cell.row] += 1
        self.cost = add_costs(self.cost, cell.usage.cost)
        self.tokens += cell.usage.tokens
        self.seconds.append(cell.seconds)
        self.requests += cell.requests
        self.reused += cell.reused
        self.models.update(cell.models)
        if row.expected_route:
            self.routes[row.expected_route, tuple(dict.fromkeys(cell.route))] += 1
        for work in cell.agents:
            if work.agent not in self.agents:
                self.agents[work.agent] = _AgentTally()
            self.agents[work.agent].add(work, passed)

    def differences_from(self, baseline: "_VariantTally") -> dict[int, Fraction]:
        """Give the difference in pass share of each row that has one. A row that either could not judge has none."""
        differences = {}
        counts = zip(self.passes, self.runs, baseline.passes, baseline.runs, strict=True)
        for row, (passes, runs, base_passes, base_runs) in enumerate(counts):
            if gain := passes * base_runs - base_passes * runs:
                differences[row] = Fraction(gain, runs * base_runs)
        return differences


class Scoreboard:
    """Takes an experiment's cells in the order in which they were stored, and gives its scores at any time."""

    def __init__(self, experiment: Experiment, rows: list[RowRecord]) -> None:
        self._experiment = experiment
        self._rows = rows
        self._tallies = [_VariantTally(len(rows)) for _ in experiment.variants]

    def add(self, cell: Cell) -> None:
        self._tallies[cell.variant].add(cell, self._rows[cell.row])

    def pass_share(self, row: int, variant: int) -> float | None:
        """Give the share of a row's judged runs that passed. None if there is no such run."""
        tally = self._tallies[variant]
        return tally.passes[row] / tally.runs[row] if tally.runs[row] else None

    def scores(self) -> list[VariantScore]:
        return [self._score(index) for index in range(len(self._tallies))]

    def _score(self, index: int) -> VariantScore:
        tally = self._tallies[index]
        differences = tally.differences_from(self._tallies[0])
        verdict: Verdict = "unclear" if index else "baseline"
        p_value = None
        if index and not self._experiment.plan.chats:  # a chat that changed has not gone wrong
            p_value = sign_flip_p_value(differences.values())
            if p_value <= LEVEL:
                verdict = "better" if sum(map(float, differences.values())) > 0 else "worse"
        return VariantScore(
            name=self._experiment.variants[index].variant.name,
            passed=sum(tally.passes),
            total=sum(tally.runs),
            errors=len(tally.errors),
            interval=pass_rate_interval(sum(tally.passes), tally.runs),
            verdict=verdict,
            p_value=p_value,
            fixed=[self._rows[row].name for row, gain in differences.items() if gain.numerator > 0],
            regressed=[self._rows[row].name for row, gain in differences.items() if gain.numerator < 0],
            cost=tally.cost,
            spent=tally.spent,
            tokens=tally.tokens,
            median_seconds=median(tally.seconds or [0.0]),
            requests=tally.requests,
            reused=tally.reused,
            models=sorted(tally.models),
            routes=[RouteCount(expected, actual, runs) for (expected, actual), runs in sorted(tally.routes.items())],
            agents=[
                AgentScore(name, agent.passed, agent.total, agent.tokens, agent.cost, agent.seconds)
                for name, agent in sorted(tally.agents.items())
            ],
        )
