"""The case for a chat: the chat again, with its tools' results, and with what a right run would have done."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from studio.analysis.diagnostics import blocking
from studio.analysis.diagnostics.families.case_checks import inputs_in_use
from studio.analysis.disclosure import analyst_model
from studio.core.events import Done
from studio.core.json_values import as_text
from studio.core.records import Turn
from studio.errors import StudioError
from studio.evals.analyst.agent import Refused
from studio.evals.analyst.new_tests import errors_in, new_case
from studio.evals.capture import capture, steps_in_order
from studio.evals.drafting import Caller, case_keys, results_as_mocks, written_case
from studio.evals.expectations import unmet
from studio.evals.experiments.past_results import without_masks
from studio.evals.harness import CaseRun, PlayedTurn
from studio.evals.recording import RecordedTurn
from studio.evals.scrubbing import Scrubber
from studio.project.eval_cases import Case
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.secrets.mask import MASK
from studio.store.history import earlier_messages
from studio.store.journal import Journal
from studio.traces.export.rewriting import Rewriter
from studio.util.wording import one_line

_HEADER = "# A regression test, written by Analyze from a chat that went wrong."
_SKIP_REASON = "Put test values in the place of the masked ones, remove this line, and record the test."


class Amendments(Struct, frozen=True):
    """What the analyst adds to a chat to make a test of it."""

    expect: dict[str, Any]
    mocks: list[dict[str, Any]]
    answers: list[str] | None  # if given, they replace those of the last turn


class ChatCase(Struct, frozen=True):
    """The test of a chat, as it is run and as it is saved. The two differ where the user's own words are masked."""

    to_run: Case
    to_save: Case


class StoredChat:
    """A chat up to and with one of its turns."""

    def __init__(self, project: ProjectSnapshot, journal: Journal, turn: Turn) -> None:
        """Raises StudioError if its agent is not in the project, or cannot run."""
        self.chat = journal.chat(turn.chat_id)
        if self.chat.agent_id not in project.nodes:
            raise StudioError(f"This chat's agent, {self.chat.agent_id}, is not in the project's files.")
        for problem in blocking(project, self.chat.agent_id):
            raise StudioError(f"Mend this Problem first. {problem.path}:{problem.line}: {problem.message}")
        stored = journal.turns(turn.chat_id)[: turn.number]
        # A test cannot stop a turn, and starts no background task.
        self.turns = [*(one for one in stored[:-1] if not one.task_id and one.status != "stopped"), turn]
        self.steps = [steps_in_order(journal, one.id) for one in self.turns]
        messages = [one.message for one in self.turns]
        earlier = earlier_messages(journal, stored[0])
        self._project = project
        self._recorded = capture(journal, self.turns)
        self._caller = Caller(self._inputs_in_use(), messages, earlier, self.chat.unattended)
        typed = [self.chat.inputs, messages, [message.text for message in earlier]]
        self.scrubber = Scrubber(project, self._recorded, typed)

    def case(self, amendments: Amendments, note: str, config_file: Path | None) -> ChatCase:
        """Write the chat's test. Raises Refused if it is not valid, or if the chat as it went would pass it."""
        scrubber = self.scrubber
        caller = self._caller
        masked = Caller(
            scrubber.data(caller.inputs),
            [scrubber.text(message) for message in caller.messages],
            list(map(Rewriter(scrubber.text, scrubber.text).message, caller.earlier_messages)),
            caller.unattended,
        )
        description = {"description": one_line(scrubber.text(note), 300)} if note else {}
        keys = self._keys(masked, scrubber.turns(self._recorded), amendments)
        if masked == caller and MASK not in as_text(keys):
            to_save = to_run = self._case_of(written_case(description | keys, _HEADER))
        else:
            to_save = self._case_of(written_case(description | {"skip": _SKIP_REASON} | keys, _HEADER))
            to_run = self._case_of(without_masks(written_case(self._keys(caller, self._recorded, amendments), _HEADER)))
        for error in errors_in(self._project, config_file, [to_run]).values():
            raise Refused(f"The test that comes of `expect` has an error: {error}")
        if "judge" not in amendments.expect and not unmet(to_run, self._as_played()):
            raise Refused("The chat as it went already meets `expect`. Expect what it should have done and did not.")
        return ChatCase(to_run, to_save)

    def _inputs_in_use(self) -> dict[str, Any]:
        """Leave out the inputs that nothing reads, which a test may not give. An MCP tool may read any."""
        inputs = self.chat.inputs
        has_servers = any(agent.mcp_interfaces for agent in agents_reached(self._project.team, self.chat.agent_id))
        return inputs_in_use(self._project, self.chat.agent_id, inputs, set(inputs) if has_servers else set())

    def _keys(self, caller: Caller, turns: list[RecordedTurn], amendments: Amendments) -> dict[str, Any]:
        place = self._project.nodes[self.chat.agent_id].place
        keys = case_keys(None if place.id == self._owner_id else place.id, caller, turns)
        if mocks := [*results_as_mocks(turns), *amendments.mocks]:
            keys["mocks"] = mocks
        model = analyst_model(self._project).name
        if "judge" in amendments.expect and model != "default":
            keys["judge_model"] = model
        *earlier, last = keys.get("turns", [keys])
        for turn in earlier:  # a fix may rightly change what they do, too
            if turn.pop("expect").get("status") == "failed":
                turn["expect"] = {"status": "failed"}
        if amendments.answers is not None:
            last["answers"] = amendments.answers
        del last["expect"]
        last["expect"] = amendments.expect or {"status": "done"}
        return keys

    @property
    def _owner_id(self) -> str:
        """The agent whose Evals/ gets the test. A sibling has no folder of its own."""
        place = self._project.nodes[self.chat.agent_id].place
        return place.id if place.id in self._project.layout.agents else place.parent_id or ""

    def _case_of(self, text: str) -> Case:
        title = self.scrubber.text(self.turns[-1].message).replace(MASK, "")
        case = new_case(self._project, self._owner_id, " ".join(["fixed", *title.split()[:5]]), text)
        return replace(case, chat_id=self.chat.id)

    def _as_played(self) -> CaseRun:
        played = CaseRun(self.chat.id)
        for turn, steps in zip(self.turns, self.steps, strict=True):
            done = Done("done", turn.answer, trace_id=turn.id)
            if turn.status == "failed":
                done = Done("failed", error=turn.error, trace_id=turn.id)
            played.turns.append(PlayedTurn(turn.message, done, steps, set()))
        return played
