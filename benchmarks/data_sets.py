"""The CPU time and memory that `studio test` takes for a data set, on the mock model.

python benchmarks/data_sets.py [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mock_model import serving

CASE = 'dataset: rows.csv\nmessage: "{question}"\nexpect: {contains: "{word}"}\n'


def write_project(root: Path, url: str, rows: int) -> None:
    evals = root / "AI/Agents/main/Evals"
    evals.mkdir(parents=True)
    (root / "studio.yaml").write_text(f"llm_interfaces:\n  default: {{model: openai/mock, api_base: '{url}'}}\n")
    (evals.parent / "agent.yaml").write_text("description: Answers\nsystem_prompt: Answer the question.\n")
    (evals / "rows.yaml").write_text(CASE)
    (evals / "rows.csv").write_text("question,word\n" + "".join(f"Row {row} chunks=5,w1\n" for row in range(rows)))


def measure(root: Path, *options: str) -> str:
    """Run `studio test`, which must pass, and give its CPU time and peak memory."""
    process = subprocess.Popen([sys.executable, "-m", "studio", "test", root, *options], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`studio test {' '.join(options)}` failed.")
    return f"{usage.ru_utime + usage.ru_stime:6.2f} s of CPU, {usage.ru_maxrss // 1024} MB"


def main() -> None:
    with serving() as port:
        for rows in map(int, sys.argv[1:] or ["1000", "10000"]):
            with tempfile.TemporaryDirectory() as folder:
                root = Path(folder)
                write_project(root, f"http://127.0.0.1:{port}/v1", rows)
                print(f"{rows:6,} rows live      {measure(root, '--live')}")
                print(f"{rows:6,} rows recorded  {measure(root, '--record')}")
                size = (root / "AI/Agents/main/Evals/rows.recording.json").stat().st_size
                print(f"{rows:6,} rows replayed  {measure(root)}, from a file of {size / 10**6:.1f} MB")


if __name__ == "__main__":
    main()
