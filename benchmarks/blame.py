"""How often `studio blame` names a planted fault, and how many reruns it takes.

python -m benchmarks.blame [--faults N] [--first-seed N] [--agents N ...]
"""

import argparse
import asyncio
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean, median

from tests.support.planted_faults import KINDS, Outcome, blame_planted


def summary(outcomes: list[Outcome]) -> str:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    lines = sum(outcome.names_the_line for outcome in outcomes)
    steps = mean(outcome.steps for outcome in outcomes)
    reruns = median(outcome.reruns for outcome in outcomes)
    return (
        f"{len(outcomes):3} faults: {verdicts['right']:3} right, {verdicts['wrong']} wrong, {verdicts['none']} with no"
        f" cause, {lines:3} with the line; {steps:4.0f} steps, {reruns:3.0f} reruns (median)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--agents", type=int, nargs="+", default=[2, 4, 8, 16], help="the sizes of the teams")
    options = parser.parse_args()
    by_kind: defaultdict[str, list[Outcome]] = defaultdict(list)
    by_size: defaultdict[str, list[Outcome]] = defaultdict(list)
    for index in range(options.faults):
        seed = options.first_seed + index
        kind = KINDS[index % len(KINDS)]
        size = options.agents[index // len(KINDS) % len(options.agents)]
        with tempfile.TemporaryDirectory() as folder:
            outcome = asyncio.run(blame_planted(Path(folder).resolve(), seed, kind, size))
        by_kind[kind].append(outcome)
        by_size[f"{size} agents"].append(outcome)
        if outcome.verdict != "right" or not outcome.names_the_line:
            print(f"seed {seed}, {kind}, {size} agents: {outcome.verdict}. {outcome.reason}", flush=True)
    everything = [outcome for outcomes in by_kind.values() for outcome in outcomes]
    for title, outcomes in {**by_kind, **by_size, "all": everything}.items():
        print(f"{title:12}{summary(outcomes)}")


if __name__ == "__main__":
    main()
