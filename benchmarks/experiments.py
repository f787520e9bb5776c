"""The CPU time and memory of an experiment with three variants on the mock model, beside other tools.

    python benchmarks/experiments.py [ROWS ...] [--promptfoo PATH] [--pydantic-evals PYTHON]

Each tool asks three prompts one question for each row, four at a time, and checks that the answer has a word.
No reply is reused, as the prompts differ. Studio also stores every trace, and promptfoo its results.
PATH is the `promptfoo` command. PYTHON has `pydantic-evals` and `pydantic-ai-slim[openai]` installed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from data_sets import write_project
from mock_model import serving

PROMPTS = {"current": "Answer the question.", "brief": "Answer briefly.", "kind": "Answer kindly."}
OFFLINE = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
PYDANTIC_EVALS = """
import csv, json, sys
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

url, rows, prompts = sys.argv[1:]
model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=url, api_key="none"))
cases = [Case(inputs=row["question"], evaluators=[Contains(row["word"])]) for row in csv.DictReader(open(rows))]
for prompt in json.loads(prompts):
    agent = Agent(model, instructions=prompt)

    async def answer(question):
        return (await agent.run(question)).output

    report = Dataset(name="rows", cases=cases).evaluate_sync(answer, max_concurrency=4, progress=False)
    assert not report.failures and report.averages().assertions == 1
"""


def studio_command(root: Path) -> list[str]:
    command = [sys.executable, "-m", "studio", "experiment", str(root)]
    for name, prompt in list(PROMPTS.items())[1:]:
        folder = shutil.copytree(root, root.with_name(name), ignore=shutil.ignore_patterns("Evals"))
        agent = folder / "AI/Agents/main/agent.yaml"
        agent.write_text(agent.read_text().replace(PROMPTS["current"], prompt))
        command += ["--variant", f"{name}={folder}"]
    return command


def promptfoo_command(program: str, folder: Path, url: str, rows: Path) -> list[str]:
    question = {"role": "user", "content": "{{question}}"}
    config = {
        "prompts": [json.dumps([{"role": "system", "content": prompt}, question]) for prompt in PROMPTS.values()],
        "providers": [{"id": "openai:chat:mock", "config": {"apiBaseUrl": url, "apiKey": "none"}}],
        "defaultTest": {"assert": [{"type": "icontains", "value": "{{word}}"}]},
        "tests": f"file://{rows}",
    }
    (folder / "promptfoo.json").write_text(json.dumps(config))
    return [program, "eval", "-c", "promptfoo.json", "-j", "4", "--no-cache", "--no-table", "--no-progress-bar"]


def served(port: str) -> int:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/count") as response:
        return json.load(response)["served"]


def measure(command: list[str], folder: Path, port: str, requests: int) -> str:
    """Run a tool, which must succeed and make that many requests. Give its CPU time and peak memory."""
    environment = os.environ | {f"PROMPTFOO_DISABLE_{name}": "1" for name in OFFLINE}
    environment["PROMPTFOO_CONFIG_DIR"] = str(folder / "promptfoo")
    # With its telemetry off, promptfoo still reports that it is off. The mock refuses that.
    for name, value in {"https_proxy": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1"}.items():
        environment |= dict.fromkeys((name, name.upper(), f"npm_config_{name}"), value)
    before = served(port)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    _, status, usage = os.wait4(process.pid, 0)
    if status or served(port) - before != requests:
        raise SystemExit(f"{command[0]} failed:\n{(folder / 'log').read_text()[-2000:]}")
    return f"{usage.ru_utime + usage.ru_stime:7.2f} s of CPU, {usage.ru_maxrss // 1024} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", type=int, default=[1000, 10000])
    parser.add_argument("--promptfoo", metavar="PATH")
    parser.add_argument("--pydantic-evals", metavar="PYTHON")
    options = parser.parse_args()
    with serving() as port:
        url = f"http://127.0.0.1:{port}/v1"
        for count in options.rows:
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary)
                write_project(folder / "current", url, count)
                rows = folder / "current/AI/Agents/main/Evals/rows.csv"
                tools = {"Studio": studio_command(folder / "current")}
                if options.promptfoo:
                    tools["promptfoo"] = promptfoo_command(options.promptfoo, folder, url, rows)
                if options.pydantic_evals:
                    prompts = json.dumps(list(PROMPTS.values()))
                    tools["pydantic-evals"] = [options.pydantic_evals, "-c", PYDANTIC_EVALS, url, str(rows), prompts]
                for name, command in tools.items():
                    figures = measure(command, folder, port, count * len(PROMPTS))
                    print(f"{count:6,} rows  {name:15}{figures}", flush=True)


if __name__ == "__main__":
    main()
