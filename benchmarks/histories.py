"""Histories for benchmarks to read, made by real runs against the mock model."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import studio
from benchmarks.contestants import write_project
from benchmarks.system import allow_many_sockets
from studio.store.opening import journal_of
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import export_chat, import_chat
from tests.support.synthetic import write_large_trace

T = TypeVar("T")

# No two results are alike. Each has about 700 bytes, and two fields to mask.
FLOW = '''from itertools import count

numbers = count()

async def ping(x: int) -> dict:
    """Look up a customer."""
    n = next(numbers)
    payments = [{"day": f"2026-03-1{day}", "amount": n * 3.5 + day, "to": f"Shop {n + day}"} for day in range(6)]
    note = f"Called about statement {n}, asked for a copy by post, and was told that it takes five days. " * 2
    customer = {"customerId": f"C-{n:06}", "email": f"customer{n}@example.test"}
    return {"reply": "pong", **customer, "note": note, "payments": payments}
'''
PROMPT = "Answer from the customer's record alone, and say so when it does not hold the answer. " * 20


class Shape(NamedTuple):
    title: str
    agent: str
    messages: Sequence[str]
    last_call: str  # its key in the last turn


class Made(NamedTuple):
    chat_id: str
    trace_id: str  # of its last turn
    other_trace_id: str  # of a turn that differs a little
    last_call: str
    run_seconds: float | None  # the CPU time of the last turn, if it was really run


def long_run(steps: int) -> Shape:
    return Shape(f"{steps:,} steps", "solo", [f"steps={steps // 2}"], f".t{steps // 2}-1")


def long_chat(turns: int) -> Shape:
    """The mock counts the results of the whole chat, so each turn makes one call."""
    return Shape(f"{turns:,} turns", "solo", [f"steps={number + 1}" for number in range(turns)], ".t1-1")


def wide_turn(children: int) -> Shape:
    return Shape(f"{children:,} sub-agents", "manager", [f"fan={children}"], f".t1-{children}")


def apart(work: Callable[..., T], *arguments: Any) -> T:
    """In a new process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def write_bank(folder: Path, port: str) -> Path:
    write_project(f"http://127.0.0.1:{port}/v1", folder)
    (folder / "Flows/ping.py").write_text(FLOW)
    (folder / ".env").write_text("OPENAI_API_KEY=a-planted-key\n")
    with (folder / "studio.yaml").open("a") as settings:
        settings.write("redact: [customerId, email]\n")
    for agent in folder.glob("AI/Agents/**/*.yaml"):
        agent.write_text(agent.read_text().replace("system_prompt: ", f"system_prompt: {PROMPT}"))
    return folder


def run_chat(folder: Path, shape: Shape) -> Made:
    """The other turn is in a copy of the chat whose first result differs, as does every request that holds it."""
    allow_many_sockets()
    agent, chat_id, file = studio.open_project(folder).agent(shape.agent), None, folder / "copy.json"
    agent("Warm up")
    for message in shape.messages:
        began = time.process_time()
        result = agent(message, chat=chat_id)
        chat_id, seconds = result.chat_id, time.process_time() - began
        assert result.status == "done", result.error
    with closing(journal_of(folder)) as journal:
        export_chat(journal, chat_id, file, Redaction())
        file.write_bytes(file.read_bytes().replace(b'"reply":"pong"', b'"reply":"pong!"', 1))
        other = journal.turns(import_chat(journal, file).id)[-1]
    return Made(chat_id, result.trace_id, other.id, result.trace_id + shape.last_call, seconds)


def write_huge_turns(folder: Path) -> Made:
    """Two of 100,000 small steps, which are written and not run."""
    with closing(journal_of(folder)) as journal:
        turn, other = (write_large_trace(journal, spans) for spans in (100_000, 99_900))
    return Made(turn.chat_id, turn.id, other.id, f"{turn.id}.t1-1000", None)
