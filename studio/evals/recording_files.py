"""The one file that holds a test's recording, or those of all its rows.

For a data set it has a line for each row, so a changed row is a changed line in git. Prompts and tools, which are most
of a recording and the same for every row, are written once under `shared`.
"""

from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from studio.errors import StudioError
from studio.evals.playback import given_by
from studio.evals.recording import (
    VERSION,
    Authored,
    Recording,
    decode_recording,
    read_text_of,
    recording_text,
    reporting_damage,
    require_size,
    steps_in,
)
from studio.project.data_sets import Row
from studio.project.eval_cases import Case
from studio.project.loading.disk import is_inside
from studio.util.diffs import laid_out
from studio.util.text_files import save_text


class _Rows(Struct):
    """The file of a test with a data set. A row is decoded when it is run."""

    shared: dict[str, Authored] = {}  # by digest
    rows: dict[str, Raw] | None = None  # by id


class _RowOutline(Struct):
    """What is needed of a row without its steps."""

    given: dict[str, Any]
    shares: dict[str, str] = {}  # keys of `shared`, by the number of the step in the whole recording


class RecordingFile:
    """Reads and writes the recordings of one test. Every method raises StudioError for a file that cannot be used."""

    def __init__(self, root: Path, case: Case) -> None:
        self._root = root
        self._case = case
        self._path = case.recording_path
        self._whole: Recording | None = None  # of a test without a data set
        self._shared: dict[str, Authored] = {}
        self._rows: dict[str, Raw] = {}
        self._by_given: dict[bytes, Raw] | None = None

    @property
    def exists(self) -> bool:
        """Whether anything is recorded. What was recorded before the test got or lost its data set does not count."""
        return bool(self._whole or self._rows)

    def load(self) -> None:
        text = read_text_of(self._root, self._path)
        if text is None:
            return
        with reporting_damage(self._path):
            file = msgspec.json.decode(text, type=_Rows)
            if self._case.has_data_set:
                self._shared = file.shared
                self._rows = file.rows or {}
            elif file.rows is None:
                self._whole = decode_recording(text)

    def recording_of(self, row: Row | None, agent_id: str) -> Recording | None:
        """Find a row's recording by its id, or else that of a row which gave the agent the same.

        So an edit of a cell that only holds an expectation needs no new recording, although it may change the id.
        """
        if row is None:
            return self._whole
        if not self._rows:
            return None
        with reporting_damage(self._path):
            if row.id not in self._rows:
                found = self._index_by_given().get(_given_key(given_by(self._case.for_row(row), agent_id)))
                if found is None:
                    return None
                self._rows[row.id] = found
            recording = decode_recording(self._rows[row.id])
            steps = list(steps_in(recording.turns))
            for number, digest in _outline(self._rows[row.id]).shares.items():
                steps[int(number)].authored = self._shared[digest]
        return recording

    def put(self, row: Row | None, recording: Recording) -> None:
        """Take over a new recording, which `save` will write."""
        if row is None:
            self._whole = recording
            return
        self._index_by_given()  # of the file as it was: a new recording answers for no other row
        shares = {}
        for number, step in enumerate(steps_in(recording.turns)):
            if step.authored and (step.authored.prompt or step.authored.tools):
                digest = shares[str(number)] = sha256(msgspec.json.encode(step.authored)).hexdigest()[:12]
                self._shared[digest] = step.authored
                step.authored = None
        self._rows[row.id] = Raw(
            msgspec.json.encode({**msgspec.to_builtins(recording, enc_hook=str), "shares": shares})
        )

    def save(self) -> None:
        """Write the file. Rows that the data set no longer has are left out."""
        text = recording_text(self._whole) if self._whole else self._rows_text()
        if not is_inside(self._root, self._path):
            raise StudioError(f"{self._path} leads out of the project.")
        try:
            save_text(self._root / self._path, text)
        except OSError as error:
            raise StudioError(f"{self._path} cannot be written: {error.strerror}.") from None

    def _rows_text(self) -> str:
        rows = {row.id: self._rows[row.id] for row in self._case.rows if row and row.id in self._rows}
        with reporting_damage(self._path):
            used = sorted({digest for raw in rows.values() for digest in _outline(raw).shares.values()})
            shared = laid_out(msgspec.to_builtins({digest: self._shared[digest] for digest in used}), " ")
        lines = ",\n".join(f"  {laid_out(row_id)}: {bytes(raw).decode()}" for row_id, raw in rows.items())
        text = f'{{\n "version": {VERSION},\n "shared": {shared},\n "rows": {{\n{lines}\n }}\n}}\n'
        require_size(text, "Split the data set.")
        return text

    def _index_by_given(self) -> dict[bytes, Raw]:
        if self._by_given is None:
            with reporting_damage(self._path):
                self._by_given = {_given_key(_outline(raw).given): raw for raw in self._rows.values()}
        return self._by_given


def _outline(raw: Raw) -> _RowOutline:
    return msgspec.json.decode(raw, type=_RowOutline)


def _given_key(given: dict[str, Any]) -> bytes:
    if "user" in given:  # a model wrote its turns
        given = {key: value for key, value in given.items() if key != "turns"}
    return sha256(msgspec.json.encode(given, order="sorted")).digest()
