"""The rows of tests, as the rows of an experiment."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from studio.errors import StudioError
from studio.evals.case_runner import is_timed, must_run_alone
from studio.evals.experiments.cells import Trial, masked_row
from studio.evals.harness import EvalHarness
from studio.evals.recording_files import RecordingFile
from studio.evals.row_runner import expectations_in_words, expected_route_of
from studio.evals.runner import errors_of, select
from studio.project.data_sets import Row
from studio.project.eval_cases import Case, cases_of, read_case
from studio.project.snapshot import ProjectSnapshot
from studio.traces.experiments.records import Plan, RowRecord
from studio.traces.export.bundle import Redaction, text_mask_for


class CaseRows:
    """The rows of the chosen tests. They come from the project as it is, so every variant is asked the same."""

    def __init__(self, project: ProjectSnapshot, plan: Plan) -> None:
        drafts = [Case(draft.name, draft.owner_id, read_case(draft.path, draft.text)) for draft in plan.drafts]
        chosen = select([*cases_of(project), *drafts], plan.tests)
        self.cases = [
            replace(case, without_effects=plan.without_effects) for case in chosen if case.skip_reason is None
        ]
        if not self.cases:
            raise StudioError("There is no test to run. Write one in an agent's Evals/ folder, or use past chats.")
        self.agents: set[str] = set()
        self._recordings: dict[str, RecordingFile] = {}
        for case in self.cases:
            for problem in errors_of(project, case):
                raise StudioError(f"The test {case.name} cannot run. {problem.path}:{problem.line}: {problem.message}")
            self.agents.add(case.agent)
            self._recordings[case.path] = RecordingFile(project.root, case)
            self._recordings[case.path].load()
        self._rows = [(case, row) for case in self.cases for row in _chosen_rows(case, plan)]
        self._alone = {case.path for case in self.cases if must_run_alone(case)}
        self._timed = {case.path for case in self.cases if is_timed(case)}
        id_counts = Counter(row.id if row else case.name for case, row in self._rows)
        self._redaction = Redaction(project.team.config.redact)  # the harness masks the keys
        self.records = [_record_of(case, row, id_counts, self._redaction) for case, row in self._rows]

    def must_run_alone(self, row: int) -> bool:
        return self._rows[row][0].path in self._alone

    def prepare(self, row: int, examiner: EvalHarness) -> Trial:
        """Get a row ready for all variants."""
        case, data_row = self._rows[row]
        recording = self._recordings[case.path].recording_of(data_row, examiner.start(case).agent.id)
        filled = case.for_row(data_row)
        may_reuse = case.path not in self._timed  # a reused reply takes no time, so it would meet any `max_seconds`
        return Trial(filled, data_row, recording, may_reuse, self._redaction, _mask_of(filled, self._redaction))


def _chosen_rows(case: Case, plan: Plan) -> list[Row | None]:
    if case.path not in plan.rows:
        return case.rows
    by_id = {row.id: row for row in case.rows if row}
    for row_id in plan.rows[case.path]:
        if row_id not in by_id:
            raise StudioError(f"The test {case.name} has no row with the id `{row_id}`.")
    return [by_id[row_id] for row_id in plan.rows[case.path]]


def _mask_of(filled: Case, redaction: Redaction) -> Callable[[str], str]:
    """Make a mask for the secrets and the redacted fields in a test's inputs, its messages and its row."""
    messages = [turn.message for turn in filled.turns]
    return text_mask_for([filled.inputs, messages, filled.row and filled.row.cells], redaction)


def _record_of(case: Case, row: Row | None, id_counts: Counter[str], redaction: Redaction) -> RowRecord:
    filled = case.for_row(row)
    name = case.name
    if row:
        name = row.id if id_counts[row.id] == 1 else f"{case.name}#{row.id}"
    turns = filled.turns
    message = filled.user.goal if filled.user and not turns else turns[0].message
    route = tuple(expected_route_of(filled))
    record = RowRecord(
        name, case.name, row.id if row else "", message, expectations_in_words(filled), route, row.line if row else 0
    )
    return masked_row(record, _mask_of(filled, redaction))
