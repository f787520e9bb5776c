import subprocess
import sys

import pytest
from msgspec import json

from studio.core.events import Done, SpanChanged, TextDelta
from studio.protocol.messages import EventBatch, NumberedCommand, Ping, Probe, Reply, Send, WorkerMessage
from studio.store.opening import journal_of
from tests.support.files import write_files
from tests.support.provider import Provider, call, fail

FILES = '''
=== studio.yaml
llm_interfaces:
  default: {model: openai/fake, api_base: "URL"}
=== AI/Agents/lead/agent.yaml
system_prompt: Lead.
tools: [noisy]
=== Flows/noise.py
import os, subprocess, sys

def noisy() -> str:
    """Use every standard stream."""
    print("printed")
    os.write(1, b'{"type": "Reply", "number": 1}' + b"x" * 200_000)
    os.write(2, b"x" * 200_000)
    subprocess.run([sys.executable, "-c", "print('child')"])
    return f"read {sys.stdin.read()!r} and {os.read(0, 10)!r}, 你好 🙂"
'''


@pytest.fixture
def provider():
    with Provider(lambda request: request.last if request.results else call("noisy")) as provider:
        yield provider


@pytest.fixture
def worker(tmp_path, provider):
    write_files(tmp_path, FILES.replace("URL", provider.url))
    command = [sys.executable, "-P", "-m", "studio.worker.main", str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process


def ask(worker, command, on_event=lambda event: None):
    worker.stdin.write(json.encode(NumberedCommand(1, command)) + b"\n")
    worker.stdin.flush()
    while isinstance(report := json.decode(worker.stdout.readline(), type=WorkerMessage), EventBatch):
        for event in report.events:
            on_event(event)
    return report


def test_a_flow_cannot_touch_the_pipes_and_steps_are_stored_before_they_are_reported(worker, tmp_path):
    journal = journal_of(tmp_path)
    events = []

    def check(event):
        events.append(event)
        if isinstance(event, SpanChanged):
            stored = journal.step(event.span.id)
            assert event.span.status in ("running", stored.span.status)

    assert ask(worker, Send("lead", "Go"), check) == Reply(1)
    journal.close()
    assert isinstance(events[-1], Done)
    assert events[-1].answer == "read '' and b'', 你好 🙂"
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == events[-1].answer
    worker.stdin.close()
    assert worker.wait() == 0


def test_a_wrong_call_gets_its_reason_and_the_worker_goes_on(worker, provider):
    assert "no chat" in ask(worker, Send("lead", "Go", chat_id="absent")).error
    provider.respond = lambda request: fail(401, "sk-planted-key is wrong")
    error = ask(worker, Probe("openai/fake", provider.url, "SERVER_KEY", "sk-planted-key")).error
    assert "HTTP 401" in error
    assert "sk-planted-key" not in error
    assert ask(worker, Ping()) == Reply(1)
