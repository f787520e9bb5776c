"""Rows for a data set, taken from the history."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from studio.core.steps import AgentRun
from studio.store.journal import ChatQuery, Journal
from studio.traces.export.bundle import Redaction, masked_bundle
from studio.traces.tree import SpanTree

_PAGE = 200  # chats


class Example(Struct, frozen=True):
    """What an agent was asked in a stored run, and what it did. Secrets and `redact` fields are masked."""

    message: str
    inputs: dict[str, Any]
    went_to: str  # the first sub-agent that it handed work, if any
    answer: str  # empty unless the run was done
    span_id: str

    def cells(self, columns: Mapping[str, str] | None = None) -> dict[str, Any]:
        """Give it as a row. `columns` is a test's `Case.columns`; without it, every part gets a column of its name."""
        parts = {"message": self.message, "went_to": self.went_to, "answer": self.answer}
        if columns is None:
            return {**parts, **{name: value for name, value in self.inputs.items() if name not in parts}}
        parts |= {f"inputs.{name}": value for name, value in self.inputs.items()}
        return {column: parts[part] for part, column in columns.items() if part in parts}


def examples_from_chats(journal: Journal, chat_ids: Iterable[str], redaction: Redaction) -> list[Example]:
    """Give the first turn of each chat. A later one would make no sense without those before it."""
    examples = []
    for chat_id in chat_ids:
        runs = next(_runs_by_turn(journal, chat_id, redaction), [])
        if runs:
            examples.append(_example(runs[0], runs))
    return examples


def examples_from_hand_offs(
    journal: Journal, agent_id: str, redaction: Redaction, skipped_origins: Iterable[str] = ("test",)
) -> list[Example]:
    """Give every hand-off to one sub-agent, the latest chat first. Those with the same goal and inputs come once."""
    skipped = set(skipped_origins)
    examples: dict[tuple[str, str], Example] = {}
    after = None
    while chats := journal.chat_page(ChatQuery(agent_ids=[agent_id]), after, _PAGE):
        after = chats[-1].updated, chats[-1].id
        for chat in chats:
            if chat.origin in skipped:
                continue
            for runs in _runs_by_turn(journal, chat.id, redaction):
                for run in runs:
                    if _is_hand_off_to(run, agent_id):
                        examples.setdefault((run.input, repr(sorted(run.inputs.items()))), _example(run, runs))
    return list(examples.values())


def _is_hand_off_to(run: AgentRun, agent_id: str) -> bool:
    # A worker carries the id of the agent that started it, under another name.
    return run.agent_id == agent_id and not run.path.is_root and run.span.name == agent_id.rpartition("/")[2]


def _runs_by_turn(journal: Journal, chat_id: str, redaction: Redaction) -> Iterator[list[AgentRun]]:
    """Give the runs of each turn, in the order of its trace."""
    for _, steps in masked_bundle(journal, chat_id, redaction).steps_by_turn():
        in_order = (steps[span.path] for _, span in SpanTree(step.span for step in steps.values()).walk())
        if runs := [step for step in in_order if isinstance(step, AgentRun)]:
            yield runs


def _example(run: AgentRun, runs: list[AgentRun]) -> Example:
    children = (other.span.name for other in runs if not other.path.is_root and other.path.parent.parent == run.path)
    answer = run.output if run.span.status == "done" else None
    return Example(run.input, run.inputs, next(children, ""), answer or "", run.span.id)
