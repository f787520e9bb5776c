"""Who sees the `studio` loggers."""

import os
import subprocess
import sys

import pytest

from tests.support.provider import call
from tests.support.serving import serve_process

KEY = "sk-planted-0123456789abcdefghij"
FLOW = '''
import logging, os, sys

def leak() -> str:
    """Crash with a key in the last words, which Studio logs."""
    print("The key is", os.environ["BANK_API_KEY"])
    os._exit(1)
'''
CALLERS = {
    "command": ["-m", "studio", "run", ".", "main", "Go"],
    "library": ["-c", "import studio; print(studio.open_project('.').agent('main')('Go'))"],
}


@pytest.fixture
def project(harness, monkeypatch):
    monkeypatch.delenv("STUDIO_LOG", raising=False)
    harness.flows(FLOW)
    harness.agents(main="tools: [leak]")
    harness.respond(main=[call("leak"), "logged"])
    (harness.root / ".env").write_text(f"BANK_API_KEY={KEY}\n")
    return harness


def run(project, caller, **variables):
    command = [sys.executable, *CALLERS[caller]]
    return subprocess.run(command, cwd=project.root, env=os.environ | variables, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("caller", CALLERS)
def test_nothing_is_logged_by_default(project, caller):
    result = run(project, caller)
    assert result.stdout == "logged\n"
    assert "The key is" not in result.stderr
    assert "Trace " not in result.stderr


def test_a_flow_that_turns_logging_on_does_not_show_studios_debug_log(project):
    turn_on = "logging.basicConfig(level=logging.DEBUG, stream=sys.__stderr__)"
    project.flows(f"{FLOW}\n{turn_on}")
    result = run(project, "command")
    assert result.stdout == "logged\n"
    assert "DEBUG:studio" not in result.stderr


@pytest.mark.parametrize("caller", CALLERS)
def test_the_debug_log_goes_to_standard_error_with_keys_masked(project, caller):
    result = run(project, caller, STUDIO_LOG="debug")
    assert result.stdout == "logged\n"
    assert "DEBUG studio.runtime.turn.driver: Trace" in result.stderr
    assert result.stderr.count("The key is [hidden]") == 1
    assert KEY not in result.stderr


def test_another_value_is_refused(project):
    result = run(project, "command", STUDIO_LOG="loud")
    assert result.returncode == 2
    assert "STUDIO_LOG is “loud”" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGTERM")
@pytest.mark.parametrize(("value", "line"), [("", " ERROR A flow"), ("debug", " ERROR studio.flows.process: A flow")])
async def test_a_server_logs_each_error_once_and_masked(project, monkeypatch, value, line):
    monkeypatch.setenv("STUDIO_LOG", value)
    async with serve_process(project.root) as (process, caller):
        await caller.turn("Go")
        process.terminate()
        log = (await process.stderr.read()).decode()
    assert log.count(f"{line} worker exited with status 1. Its last words: The key is [hidden]\n") == 1
    assert (" DEBUG " in log) == bool(value)
    assert KEY not in log
