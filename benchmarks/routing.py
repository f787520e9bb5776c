"""How often a router on a small model reaches the right specialist, and the tokens that Studio adds to a request.

    python -m benchmarks.routing accuracy REQUESTS.csv http://127.0.0.1:8089/v1 --skip 40 --rows 100
    python -m benchmarks.routing tokens http://127.0.0.1:8089/v1

The CSV has the columns `question` and `team`, with the teams below. They are six domains of CLINC150. The rows are
shuffled by `--seed`, and `--skip` leaves out those that were used for tuning. `tokens` needs llama.cpp's server.
"""

import argparse
import asyncio
import csv
import json
import random
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path

import yaml

from studio.core.failures import STOPPED_BY_USER
from studio.core.step_path import ROOT, StepPath
from studio.core.step_path import model as model_place
from studio.core.steps import AgentRun, ModelCall
from studio.runtime.steps.executor import StepInterceptor
from studio.runtime.steps.signals import RunEnded
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.store.history import sent_request

TEAMS = {
    "bank": "Questions about bank accounts, balances, spending, bills, transfers and fraud",
    "cards": "Questions about credit cards, credit limits, credit scores and rewards",
    "car": "Questions about cars, gas, oil, tires, traffic, directions and rides",
    "food": "Questions about recipes, cooking, nutrition and restaurants",
    "hr": "Questions about work: vacation days, time off, holidays, income, taxes, insurance and meetings",
    "travel": "Questions about trips abroad: flights, hotels, visas, luggage, languages and currencies",
}
PROMPT = "Delegate each request to the sub-agent that covers it."
ROUTER = {"delegate": True, "tools": []}
EVERYTHING = {
    "delegate": True,
    "background_tasks": True,
    "allow_sub_agents": True,
    "spawners": True,
    "planning": {"enabled": True},
    "widget": True,
    "subagent_questions": "answer",
}


class FirstReplyOnly(StepInterceptor):
    """Ends every run at its next model call, so that the router gets one try and no specialist costs time."""

    def admit(self, path: StepPath) -> None:
        if path.model_iteration and path != ROOT.child(model_place(1)):
            raise RunEnded("stopped", STOPPED_BY_USER)


def write_project(root: Path, model: dict[str, object], keys: dict[str, object], teams: dict[str, str]) -> None:
    """Write a router with these keys."""
    settings = {"llm_interface": "default", "secondary_model": "scripted"}
    files = {
        "studio.yaml": {"llm_interfaces": {"default": model, "scripted": {"script": "script.yaml"}}},
        "script.yaml": {"rules": [{"reply": "Done."}]},
        "AI/Agents/router/agent.yaml": {"description": "Router", "system_prompt": PROMPT, "settings": settings, **keys},
    }
    for name, description in teams.items():
        specialist = {"description": description, "system_prompt": "Answer.", "settings": {"llm_interface": "scripted"}}
        files[f"AI/Agents/router/Subagents/{name}.yaml"] = specialist
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(yaml.safe_dump(content))


async def accuracy(options: argparse.Namespace) -> None:
    """Count the requests for which the router's first reply starts the right specialist."""
    with Path(options.csv).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    random.Random(options.seed).shuffle(rows)
    rows = rows[options.skip : options.skip + options.rows]
    params = {"tool_choice": options.tool_choice, "timeout": 600}
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        model = {"model": f"openai/{options.model}", "api_base": options.url, "params": params}
        write_project(Path(folder), model, ROUTER, TEAMS)
        runtime = Runtime(Path(folder), origin="test")
        for row in rows:
            done = await runtime.turn(TurnRequest("router", row["question"]), lambda event: None, FirstReplyOnly())
            steps = sorted(runtime.journal.steps(done.trace_id).values(), key=lambda step: step.span.started)
            reached = [step.span.name for step in steps if isinstance(step, AgentRun) and step.span.name in TEAMS]
            outcome = "nobody" if not reached else "right" if reached[0] == row["team"] else "wrong"
            outcomes[outcome] += 1
            first = next(step for step in steps if isinstance(step, ModelCall))
            calls = [call.name + call.arguments for call in first.reply.tool_calls]
            print(f"{outcome:7}{row['team']:7}{row['question']} -> {calls or first.span.summary}", flush=True)
        await runtime.aclose()
    print(f"Of {len(rows)}: {outcomes['right']} right, {outcomes['wrong']} wrong, {outcomes['nobody']} reached nobody")


async def tokens(options: argparse.Namespace) -> None:
    """Count the tokens of a first request's prompt and tools, less the author's own words."""

    def count(text: str) -> int:
        body = json.dumps({"content": text}).encode()
        request = urllib.request.Request(options.url.removesuffix("/v1") + "/tokenize", body)
        with urllib.request.urlopen(request) as response:
            return len(json.load(response)["tokens"])

    agents = [("no keys", {}, {}), ("router", ROUTER, TEAMS), ("every hand-off, planning, widget", EVERYTHING, TEAMS)]
    for title, keys, teams in agents:
        with tempfile.TemporaryDirectory() as folder:
            write_project(Path(folder), {"script": "script.yaml"}, keys, teams)
            runtime = Runtime(Path(folder), origin="test")
            done = await runtime.turn(TurnRequest("router", "Hello"), lambda event: None)
            [call] = [step for step in runtime.journal.steps(done.trace_id).values() if isinstance(step, ModelCall)]
            sent = sent_request(runtime.journal, call).as_json()
            await runtime.aclose()
        authored = count(PROMPT) + sum(map(count, teams.values()))
        prompt = count(sent["messages"][0]["content"]) - authored
        tools = sum(count(json.dumps(tool["function"])) for tool in sent["tools"])
        print(f"{title}: {prompt + tools} tokens ({prompt} in the prompt, {tools} in {len(sent['tools'])} tools)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    routing = commands.add_parser("accuracy")
    routing.set_defaults(run=accuracy)
    routing.add_argument("csv")
    routing.add_argument("url")
    routing.add_argument("--model", default="smol")
    routing.add_argument("--tool-choice", default="required")
    routing.add_argument("--seed", type=int, default=1)
    routing.add_argument("--skip", type=int, default=0)
    routing.add_argument("--rows", type=int, default=100)
    counting = commands.add_parser("tokens")
    counting.set_defaults(run=tokens)
    counting.add_argument("url")
    options = parser.parse_args()
    asyncio.run(options.run(options))


if __name__ == "__main__":
    main()
