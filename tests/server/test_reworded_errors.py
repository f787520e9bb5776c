import json
import subprocess
import sys
from pathlib import Path

STATUSES = {
    "missing input": 400,
    "invalid input": 400,
    "broken hook": 500,
    "empty message": 400,
    "unknown chat": 404,
    "busy chat": 409,
}


def answers(root, *options):
    root.mkdir()
    command = [sys.executable, "-m", "tests.server.reworded_server", str(root), *options]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8", timeout=100)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_rewording_every_message_changes_no_status(tmp_path):
    today = answers(tmp_path / "today")
    reworded = answers(tmp_path / "reworded", "--reword")
    assert {name: status for name, (status, _) in today.items()} == STATUSES
    assert {name: status for name, (status, _) in reworded.items()} == STATUSES
    for name in ("missing input", "empty message", "busy chat"):
        assert reworded[name] != today[name]
