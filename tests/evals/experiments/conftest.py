import subprocess

import pytest

from studio.analysis.edits.changes import Change, TextEdit
from studio.analysis.edits.variants import variant_of
from studio.evals.experiments.runner import run_experiment
from studio.project.loading.loader import ProjectLoader
from studio.traces.experiments.records import Plan
from studio.traces.experiments.results import read_results
from tests.support.harness import echo, task

MAIN = "AI/Agents/main/agent.yaml"
LOANS = "AI/Agents/main/Subagents/loans.yaml"
CASE = 'dataset: rows.csv\nmessage: "{question}"\nexpect: {went_to: "{team}"}\n'


def route(request):
    """A router sends everything to `cards`, unless its prompt says `sharp` or its model is `small`."""
    asked = next(message["content"] for message in request.messages if message["role"] == "user")
    is_sharp = "sharp" in request.system or request.body["model"] == "small"
    return task(asked.split()[-1] if is_sharp else "cards", goal=asked)


class Lab:
    """A router with two specialists, and a data set whose `loans` rows it gets wrong."""

    def __init__(self, suite):
        self.suite = suite
        self.harness = suite.harness
        self.root = suite.root
        self.provider = suite.harness.provider
        self.harness.agents(main="", main__cards="", main__loans="")
        self.respond()
        suite.case(CASE)
        self.rows(cards=2, loans=6)

    def respond(self, **replies):
        self.harness.respond(**{"main": [route, echo], "cards": "Card", "loans": "Loan"} | replies)

    def rows(self, **counts):
        lines = [
            f"{team[0]}{n},Question {n} on {team},{team}\n" for team, count in counts.items() for n in range(count)
        ]
        (self.suite.folder / "rows.csv").write_text("id,question,team\n" + "".join(lines))

    def edited(self, name, path, old, new):
        start = (self.root / path).read_text().index(old)
        change = Change("Try it", (TextEdit(path, start, start + len(old), new),))
        return variant_of(name, ProjectLoader(self.root).load(), change)

    def sharp(self):
        return self.edited("sharp", MAIN, "system_prompt: main", "system_prompt: main sharp")

    def sharpen(self):
        self.suite.edit(MAIN, "system_prompt: main", "system_prompt: main sharp")

    def small_config(self):
        path = self.root / "small.yaml"
        path.write_text((self.root / "studio.yaml").read_text().replace("openai/main", "openai/small"))
        return str(path)

    def commit(self, folder=None):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Save"], ["rev-parse", "HEAD"]):
            done = subprocess.run(["git", *words], cwd=folder or self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    async def run(self, *variants, max_cost=None, parallel=4, on_progress=None, **plan):
        plan = Plan(variants, **plan)
        return await run_experiment(self.root, plan, max_cost=max_cost, parallel=parallel, on_progress=on_progress)

    def results(self, experiment):
        return read_results(self.root, experiment.id)


@pytest.fixture
def lab(suite):
    return Lab(suite)
