"""Save as test: a chat as a case and its recording, shown before anything is written."""

import posixpath
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from studio.checks.cases import inputs_in_use
from studio.edits.changes import Change, CreateFile, apply_change
from studio.edits.create import name_error
from studio.edits.refactoring import first_few
from studio.errors import StudioError
from studio.evals.bench import Bench
from studio.evals.capture import capture
from studio.evals.drafting import answer_check, case_text
from studio.evals.edited import acted_parts, is_mocked
from studio.evals.expectations import unmet
from studio.evals.recorder import outline, seal
from studio.evals.recording import RecordedTurn, Recording, recording_text
from studio.evals.scrubbing import HIDDEN_NUMBER, Scrubber, masked_parts
from studio.journal.case_results import CasePreview
from studio.journal.closing import recover
from studio.journal.history import as_text
from studio.journal.records import Chat, Turn
from studio.journal.sharing.masking import MASK
from studio.journal.store import Journal
from studio.project.cases import Case, read_case
from studio.project.layout import AgentPlace
from studio.project.loader import ProjectLoader
from studio.project.text import MAX_FILE_BYTES

_RUN_AGAIN = "Run the chat again, and save that one."


async def preview_case(root: Path, trace_id: str, name: str, *, config_file: Path | None = None) -> CasePreview:
    """The chat up to and with that turn. Nothing is written. The first note says what the test will do.

    The files of the preview pass as they are, unless the author acted for an agent: then they are stale.
    """
    bench = Bench(ProjectLoader(root, config_file).load())
    try:
        with closing(Journal.of(bench.project.root)) as journal:
            recover(journal)
            chat, stored = _turns_up_to(journal, trace_id)
            turns = capture(journal, stored)
            messages = [_message_of(journal, turn) for turn in stored if not turn.task_id]
        home, agent = _home_of(bench, chat, name)

        def case_of(inputs: dict[str, Any], messages: list[str], turns: list[RecordedTurn]) -> Case:
            source = read_case(f"{home.folder}/Evals/{name}.yaml", case_text(agent, inputs, messages, turns))
            if source.problems or len(source.text.encode()) > MAX_FILE_BYTES:
                cause = source.problems[0].message if source.problems else "Its messages are too long."
                raise StudioError(f"This chat cannot be written as a test. {cause}")
            return Case(f"{home.address}/{name}", home.id, source)

        used = inputs_in_use(bench.project, chat.agent_id, chat.inputs)
        if not acted_parts(turns):  # else the recording vouches for nothing, whatever has changed
            await _require_same_project(bench, case_of(used, messages, turns), turns, stored[0].started)
        scrubber = Scrubber(bench.project, turns, [chat.inputs, messages])
        inputs = scrubber.data(used)
        case = case_of(inputs, list(map(scrubber.text, messages)), scrubber.turns(turns))
        if acted_parts(turns):  # it is never replayed, and is kept for its results, which answer a live run's calls
            recording, answer = outline(bench, case, scrubber.turns(turns)), scrubber.text(stored[-1].answer or "")
        else:
            recording, played = await seal(bench, case, turns, scrubber, [])
            if findings := unmet(case, played):
                raise StudioError(f"This chat would not pass as a test. {findings[0].text}")
            answer = played.turns[-1].done.answer
    finally:
        await bench.runtime.aclose()
    recording.masked = [name for name, value in inputs.items() if value != used.get(name)]
    offer = answer_check(answer, len(messages)) if stored[-1].status == "done" else ""
    files = {case.path: case.source.text + offer, case.recording_path: recording_text(recording)}
    notes = [_outlook(recording.turns), *_notes(scrubber, bool(offer), any(masked_parts(case, recording)))]
    return CasePreview(case.name, files, list(_data(recording)), notes)


def save_case(root: Path, preview: CasePreview) -> None:
    """Both files or neither, and never over another."""
    edits = tuple(CreateFile(path, text) for path, text in preview.files.items())
    apply_change(root, Change(f"Save the test {preview.name}", edits))


def _turns_up_to(journal: Journal, trace_id: str) -> tuple[Chat, list[Turn]]:
    last = journal.turn(trace_id)
    if last.task_id:
        raise StudioError("That is a background task's result. Give the trace id of a turn.")
    turns = journal.turns(last.chat_id)[: last.number]
    for turn in turns:
        if turn.status in ("running", "stopped") and not turn.task_id:
            cause = "is still running" if turn.status == "running" else "was stopped, which a test cannot repeat"
            raise StudioError(f"Turn {turn.number} of this chat {cause}.")
    return journal.chat(last.chat_id), turns


def _message_of(journal: Journal, turn: Turn) -> str:
    """As the top agent got it, which may be after an edit at a breakpoint."""
    run = journal.named_step(turn.id)
    return run.input if "input" in (run.detail.replaced or ()) else turn.message


def _home_of(bench: Bench, chat: Chat, name: str) -> tuple[AgentPlace, str | None]:
    """The agent whose Evals/ gets the case, and the case's `agent` where that is another."""
    project = bench.project
    if chat.agent_id not in project.nodes:
        raise StudioError(f"This chat's agent, {chat.agent_id}, is not in the project's files.")
    place = project.nodes[chat.agent_id].place
    home = project.layout.agents.get(place.id) or project.layout.agents[place.parent_id or ""]
    folder = project.root / home.folder / "Evals"
    taken = [path.name.partition(".")[0] for path in folder.glob("*.*")]
    if error := name_error(name, taken):
        raise StudioError(f"{error} Tests are files in {posixpath.join(home.folder, 'Evals')}/.")
    return home, None if home.id == place.id else place.id


async def _require_same_project(bench: Bench, case: Case, turns: list[RecordedTurn], started: float) -> None:
    """Otherwise the recording would vouch for files that never gave these replies.

    It also notes in `turns` what only a replay shows of an edit: that it hid a refusal, or answered for an agent.
    """
    recording = outline(bench, case, turns)
    played = await bench.replay(case, recording)
    for turn, replayed in zip(turns, played.turns, strict=False):
        for key, step in replayed.steps.items():
            if (today := step.detail).replaced:
                then = turn.steps[key].detail
                then.replaced, then.decision, then.asks = today.replaced, today.decision, today.asks
    if acted_parts(turns):
        return
    if played.findings:
        text = f"The project has changed since this chat ran. {played.findings[0].text} {_RUN_AGAIN}"
        raise StudioError(str(replace(played.findings[0], text=text)))
    for path in (path for hook in recording.hooks for path in bench.hook_code.files(hook)):
        if started < (bench.project.root / path).stat().st_mtime <= time.time():
            raise StudioError(f"{path}, which a hook uses, was saved after this chat began. {_RUN_AGAIN}")


def _data(recording: Recording) -> Iterator[tuple[str, str]]:
    if inputs := recording.given.get("inputs"):
        yield "inputs", as_text(inputs)
    for given, turn in zip(recording.given["turns"], recording.turns, strict=True):
        yield from ((f"background task {post.title}", post.text) for post in turn.posts)
        yield "message", given["message"]
        for key, step in turn.steps.items():
            agent = turn.steps[key.rpartition(".")[0]].name
            parts = {"error": step.detail.error}
            if step.kind == "agent":
                agent, parts["answer"] = step.name, step.output
                parts |= {name: as_text(fact) for name, fact in (step.detail.facts or {}).items() if " of " in name}
            elif step.kind == "model":
                parts["reply"] = (step.output or {}).get("content")
            else:
                label = step.detail.flow or step.name
                parts = {f"{label} arguments": step.input, f"{label} result": step.output, **parts}
            yield from (
                (f"{agent}: {name}", as_text(part)) for name, part in parts.items() if part not in (None, "", {})
            )


def _outlook(turns: list[RecordedTurn]) -> str:
    if acted := acted_parts(turns):
        return (
            f"This test will not pass yet, because you edited {first_few(acted)}. It expects the agents to make the"
            " same hand-offs and calls by themselves. It is stale, and stops a build, until you record a run that does."
        )
    mocked = dict.fromkeys(step.name for turn in turns for step in turn.steps.values() if is_mocked(step))
    mocks = f" What you put in place of the result of {first_few(list(mocked))} is under `mocks`." if mocked else ""
    return f"The test expects the chat's hand-offs and calls.{mocks}"


def _notes(scrubber: Scrubber, has_answer: bool, is_masked: bool) -> Iterator[str]:
    if has_answer:
        yield "To expect words of the answer too, edit the test's last line."
    yield "The recording also holds the agents' prompts and tool definitions. Keys and this machine's paths are masked."
    if scrubber.hides_fields:
        yield (
            f"The values of {', '.join(scrubber.redact)} are masked: text as {MASK}, and numbers as {HIDDEN_NUMBER}."
            " One that a model reworded is not found, so read the data through."
        )
    else:
        yield "No field is masked. To mask one, list its name under `redact` in studio.yaml."
    if is_masked:
        yield "Part of what the user gave is masked, so the test needs test values before it can run live."
