"""Save as test: a chat as a case and its recording, shown before anything is written."""

import posixpath
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from studio.analysis.diagnostics.families.case_checks import inputs_in_use
from studio.analysis.edits.changes import Change, CreateFile, PutFile, apply_change
from studio.analysis.edits.create import name_error
from studio.core.chat_format import message_from_json
from studio.core.json_values import as_text
from studio.core.messages import names_of
from studio.core.records import Chat, Turn
from studio.core.step_path import ROOT
from studio.core.steps import AgentRun, HookCall, expect
from studio.core.trace_format import INSTRUCTIONS_OF, SCHEMA_OF, TOOLS_OF, detail_json
from studio.errors import StudioError
from studio.evals.attached_files import images_of_tools, unsaved_attachments
from studio.evals.capture import capture, steps_in_order
from studio.evals.drafting import Caller, answer_check, case_text
from studio.evals.edited import acted_parts, is_mocked
from studio.evals.expectations import unmet
from studio.evals.harness import EvalHarness
from studio.evals.parameter_schema import of_mcp_tool
from studio.evals.recorder import masked, masks_in, outline, seal
from studio.evals.recording import RecordedTurn, Recording, recording_text, steps_in
from studio.evals.saved_approvals import settle_approvals
from studio.evals.scrubbing import HIDDEN_NUMBER, Scrubber
from studio.project.eval_cases import Case, read_case
from studio.project.loading.layout import AgentPlace
from studio.project.loading.loader import ProjectLoader
from studio.protocol.eval_results import CasePreview
from studio.secrets.mask import MASK
from studio.store.history import earlier_messages
from studio.store.journal import Journal
from studio.store.opening import journal_of
from studio.traces.export.rewriting import Rewriter
from studio.traces.trials import refuse_trial
from studio.util.text_files import MAX_FILE_BYTES
from studio.util.wording import first_few

_RUN_AGAIN = "Run the chat again, and save that one."


async def preview_case(root: Path, trace_id: str, name: str, *, config_file: Path | None = None) -> CasePreview:
    """Make a test of the chat up to and with that turn. Nothing is written.

    The files of the preview pass as they are, unless the author acted for an agent: then they are stale.
    """
    harness = EvalHarness(ProjectLoader(root, config_file).load())
    try:
        with closing(journal_of(harness.project.root)) as journal:
            journal.recover()
            chat, stored = _turns_up_to(journal, trace_id)
            turns = capture(journal, stored)
            own_turns = [turn for turn in stored if not turn.task_id]
            for turn, own in zip(turns, own_turns, strict=True):
                settle_approvals(turn, harness.project.team, is_rerun=own.rerun is not None)
            messages = [_message_of(journal, turn) for turn in own_turns]
            earlier = earlier_messages(journal, stored[0])
            hooks = list(_hook_calls(journal, stored))
            images = images_of_tools(journal, turns)
        owner, agent = _owner_of(harness, chat, name)

        def case_of(caller: Caller, turns: list[RecordedTurn]) -> Case:
            source = read_case(f"{owner.folder}/Evals/{name}.yaml", case_text(agent, caller, turns))
            if source.problems or len(source.text.encode()) > MAX_FILE_BYTES:
                cause = source.problems[0].message if source.problems else "Its messages are too long."
                raise StudioError(f"This chat cannot be written as a test. {cause}")
            return Case(f"{owner.address}/{name}", owner.id, source)

        used = inputs_in_use(harness.project, chat.agent_id, chat.inputs, _mcp_parameters(turns))
        caller = Caller(used, messages, earlier, chat.unattended)
        if not acted_parts(turns):  # else the recording vouches for nothing, whatever has changed
            await _require_same_project(harness, case_of(caller, turns), turns)
        unverified = [] if acted_parts(turns) else _check_hook_code(harness, hooks)
        scrubber = Scrubber(harness.project, turns, [chat.inputs, messages, [one.text for one in earlier]])
        inputs = scrubber.data(used)
        earlier = list(map(Rewriter(scrubber.text, scrubber.text).message, earlier))
        caller = Caller(inputs, list(map(scrubber.text, messages)), earlier, chat.unattended)
        case = case_of(caller, scrubber.turns(turns))
        if acted_parts(turns):  # it is never replayed, and is kept for its results, which answer a live run's calls
            recording = outline(harness, case, masked(turns, scrubber))
            answer = scrubber.text(stored[-1].answer or "")
        else:
            recording, played = await seal(harness, case, turns, scrubber, [])
            if findings := unmet(case, played):
                raise StudioError(f"This chat would not pass as a test. {findings[0].text}")
            answer = played.turns[-1].done.answer
    finally:
        await harness.runtime.aclose()
    recording.images = images
    recording.masked = [name for name, value in inputs.items() if value != used.get(name)]
    recording.hooks |= {hook: {} for hook in unverified}
    offer = answer_check(answer, len(messages)) if stored[-1].status == "done" else ""
    files = {case.path: case.source.text + offer, case.recording_path: recording_text(recording)}
    notes = [_headline(recording.turns, unverified)]
    notes += _notes(scrubber, has_answer=bool(offer), is_masked=bool(masks_in(case, recording)))
    attached = unsaved_attachments(harness.project.root, case)
    if case.attachments or images:
        notes.append("Its attachments and the images of its tools go into git as they are. Nothing in them is masked.")
    return CasePreview(case.name, files, list(_shown_data(recording)), notes, attached)


def save_case(root: Path, preview: CasePreview) -> None:
    """Write all the files or none, and never over another."""
    edits = tuple(CreateFile(path, text) for path, text in preview.files.items())
    attached = tuple(PutFile(path, data) for path, data in preview.attachments.items())
    apply_change(root, Change(f"Save the test {preview.name}", (*edits, *attached)))


def _turns_up_to(journal: Journal, trace_id: str) -> tuple[Chat, list[Turn]]:
    last = journal.turn(trace_id)
    if last.task_id:
        raise StudioError("That is a background task's result. Give the trace id of a turn.")
    turns = journal.turns(last.chat_id)[: last.number]
    for turn in turns:
        if turn.status in ("running", "stopped") and not turn.task_id:
            cause = "is still running" if turn.status == "running" else "was stopped, which a test cannot repeat"
            raise StudioError(f"Turn {turn.number} of this chat {cause}.")
    refuse_trial(journal.steps(turns[0].id, max_depth=1), "saved as a test")
    return journal.chat(last.chat_id), turns


def _message_of(journal: Journal, turn: Turn) -> str:
    """Give the turn's message as the top agent got it, which may be after an edit at a breakpoint."""
    run = expect(journal.named_step(turn.id), AgentRun)
    return run.input if "input" in run.replaced else turn.message


def _hook_calls(journal: Journal, turns: list[Turn]) -> Iterator[HookCall]:
    for turn in turns:
        for step in steps_in_order(journal, turn.id).values():
            if isinstance(step, HookCall) and step.flow:
                yield step


def _mcp_parameters(turns: list[RecordedTurn]) -> set[str]:
    """Collect the parameter names of all the MCP tools that the chat knew."""
    parameters: set[str] = set()
    for turn in turns:
        for name, listing in (turn.steps[ROOT].detail.facts or {}).items():
            if name.startswith(TOOLS_OF):
                for tool in listing:
                    parameters.update(of_mcp_tool(tool["schema"])["properties"])
    return parameters


def _owner_of(harness: EvalHarness, chat: Chat, name: str) -> tuple[AgentPlace, str | None]:
    """Give the agent whose Evals/ gets the case, and the case's `agent` where that is another."""
    project = harness.project
    if chat.agent_id not in project.nodes:
        raise StudioError(f"This chat's agent, {chat.agent_id}, is not in the project's files.")
    place = project.nodes[chat.agent_id].place
    owner = project.layout.agents.get(place.id) or project.layout.agents[place.parent_id or ""]
    folder = project.root / owner.folder / "Evals"
    taken = [path.name.partition(".")[0] for path in folder.glob("*.*")]
    if error := name_error(name, taken):
        raise StudioError(f"{error} Tests are files in {posixpath.join(owner.folder, 'Evals')}/.")
    return owner, None if owner.id == place.id else place.id


async def _require_same_project(harness: EvalHarness, case: Case, turns: list[RecordedTurn]) -> None:
    """Refuse a chat that today's files would not give, since its recording would vouch for them.

    It also notes in `turns` what only a replay shows of an edit: that it hid a refusal, or answered for an agent.
    """
    recording = outline(harness, case, turns)
    played = await harness.replay(case, recording)
    for turn, replayed in zip(turns, played.turns, strict=False):
        for path, step in replayed.steps.items():
            today = detail_json(step)
            if today.replaced:
                then = turn.steps[path].detail
                then.replaced = today.replaced
                then.decision = today.decision
                then.addressee = today.addressee
    if acted_parts(turns):
        return
    if played.findings:
        text = f"The project has changed since this chat ran. {played.findings[0].text} {_RUN_AGAIN}"
        raise StudioError(str(replace(played.findings[0], text=text)))


def _check_hook_code(harness: EvalHarness, hooks: list[HookCall]) -> list[str]:
    """Refuse a chat whose hooks ran other code than today's. Gives the hooks for which nobody can tell.

    A chat that an older Studio stored has no digests. Its hooks are surely today's only if no file of theirs was
    saved since. A fresh clone has newer files with the same code, so a newer file is no reason to refuse.
    """
    unverified = []
    for step in hooks:
        hook = f"{step.source_file}:{step.flow}"
        if step.code is None:
            saved = [(harness.project.root / path).stat().st_mtime for path in harness.hook_code.files(hook)]
            if max(saved) > step.span.started:
                unverified.append(hook)
        elif step.code != harness.hook_code.digest(hook):
            text = f"The code of the hook {step.flow}, in {step.source_file}, has changed since this chat ran."
            raise StudioError(f"{text} {_RUN_AGAIN}")
    return list(dict.fromkeys(unverified))


def _shown_data(recording: Recording) -> Iterator[tuple[str, str]]:
    """Give the label and the text of all the chat's data that the recording holds."""
    if inputs := recording.given.get("inputs"):
        yield "inputs", as_text(inputs)
    for message in map(message_from_json, recording.given.get("earlier_messages", ())):
        yield f"earlier message of the {message.role}", message.text
    for given, turn in zip(recording.given["turns"], recording.turns, strict=True):
        yield from ((f"background task {post.title}", post.text) for post in turn.posts)
        yield "message", given["message"]
        for path, step in turn.steps.items():
            agent = turn.steps[path.parent].name
            parts = {"error": step.detail.cause or step.detail.error}
            if step.kind == "agent":
                agent = step.name
                parts["answer"] = step.output
                parts |= {
                    name: as_text(fact)
                    for name, fact in (step.detail.facts or {}).items()
                    if name.startswith((SCHEMA_OF, TOOLS_OF, INSTRUCTIONS_OF))
                }
            elif step.kind == "model":
                parts["reply"] = step.reply.text
            else:
                label = step.detail.flow or step.name
                parts = {f"{label} arguments": step.input, f"{label} result": step.output, **parts}
            if path.is_root or step.kind == "tool":
                parts["attachments"] = names_of(step.attachments)
            for name, part in parts.items():
                if part not in (None, "", {}):
                    yield f"{agent}: {name}", as_text(part)


def _headline(turns: list[RecordedTurn], unverified_hooks: list[str]) -> str:
    """Say whether the saved test will pass, and what it expects."""
    if unverified_hooks:
        names = first_few([hook.rpartition(":")[2] for hook in unverified_hooks])
        return (
            f"This test will not pass yet. An older Studio stored the chat without noting the code of its hooks, and"
            f" the files of {names} are newer. It is stale, and stops a build, until you record it."
        )
    if acted := acted_parts(turns):
        return (
            f"This test will not pass yet, because you edited {first_few(acted)}. It expects the agents to make the"
            " same hand-offs and calls by themselves. It is stale, and stops a build, until you record a run that does."
        )
    mocked = dict.fromkeys(step.name for step in steps_in(turns) if is_mocked(step))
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
