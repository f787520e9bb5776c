"""Rows for a data set, taken from the history."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from studio.analysis.edits.changes import Change, CreateFile, edited, text_edits
from studio.analysis.edits.data_rows import add_rows
from studio.analysis.edits.data_set_cases import free_stem
from studio.analysis.edits.yaml.writer import quoted
from studio.core.steps import AgentRun
from studio.errors import StudioError
from studio.project.data_sets import read_data_set
from studio.project.eval_cases import Case
from studio.project.snapshot import ProjectSnapshot
from studio.store.journal import ChatQuery, Journal
from studio.traces.export.bundle import Redaction, masked_bundle
from studio.traces.tree import SpanTree

_PAGE = 200  # chats
_OWN_COLUMNS = ("message", "went_to", "answer")


class Example(Struct, frozen=True):
    """What an agent was asked in a stored run, and what it did. Secrets and `redact` fields are masked."""

    message: str
    inputs: dict[str, Any]
    went_to: str  # the first sub-agent that it handed work, if any
    answer: str  # empty unless the run was done
    span_id: str
    agent_id: str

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
    journal: Journal, agent_id: str, redaction: Redaction, skipped_origins: Iterable[str] = ("test", "experiment")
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


def add_examples(case: Case, examples: Iterable[Example]) -> Change:
    """Add rows to a test's data set, with each part in the column that the test reads it from."""
    data = case.data_set
    columns = case.columns
    if data is None or "message" not in columns:
        raise StudioError(f'The test {case.name} takes its message from no column. Write `message: "{{message}}"`.')
    change = add_rows(data, [example.cells(columns) for example in examples])
    return Change(change.title, change.edits, data.path)


def case_from_examples(project: ProjectSnapshot, agent_id: str, examples: list[Example]) -> Change:
    """Write a data set of the examples, and a test of the agent that expects their hand-offs."""
    if agent_id not in project.nodes:
        raise StudioError(f"The agent {agent_id} is no longer in the project.")
    place = project.nodes[agent_id].place
    owner = project.layout.agents.get(place.id) or project.layout.agents[place.parent_id or ""]
    stem = free_stem(project, f"{owner.folder}/Evals/from-chats", (".yaml", ".yml", ".csv"))
    rows = [example.cells() for example in examples]
    (edits,) = text_edits(add_rows(read_data_set(f"{stem}.csv", ""), rows).edits).values()
    table = edited("", edits)
    lines = [f"dataset: {posixpath.basename(stem)}.csv"]
    if owner.id != place.id:
        lines.append(f"agent: {quoted(place.id)}")
    lines.append('message: "{message}"')
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in _OWN_COLUMNS]
    if names:
        lines += ["inputs:", *(f'  {name}: "{{{name}}}"' for name in names)]
    lines += ["expect:", '  went_to: "{went_to}"']
    files = CreateFile(f"{stem}.csv", table), CreateFile(f"{stem}.yaml", "\n".join(lines) + "\n")
    return Change("Add a data set", files, f"{stem}.csv")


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
    return Example(run.input, run.inputs, next(children, ""), answer or "", run.span.id, run.agent_id)
