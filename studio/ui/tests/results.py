"""Each test's latest result, and whether the files are still those that gave it."""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from studio.project.eval_cases import Case, CaseSource, cases_of
from studio.project.snapshot import Project
from studio.protocol.eval_results import CaseResult, Coverage
from studio.store.journal import HISTORY_FOLDER
from studio.util.atomic import write_atomically

_FILE = "tests.json"


class Fingerprints(msgspec.Struct, frozen=True):
    """Digests of all that results rest on, unsaved text included."""

    shared: str = ""  # agents, skills, references, settings and Python
    cases: dict[str, str] = {}  # by path: its own text
    recordings: dict[str, str] = {}  # by the path of the case

    @classmethod
    def of(cls, project: Project) -> "Fingerprints":
        """Looks at the disk."""
        texts = [
            part
            for path, source in sorted(project.sources.items())
            if not isinstance(source, CaseSource)
            for part in (path, source.text)
        ]
        helpers = [
            f"{path} {_stamp(file)}"
            for product in project.products
            for file in sorted((project.root / product.path / "Flows").rglob("*.py"))
            if (path := file.relative_to(project.root).as_posix()) not in project.sources
        ]
        cases = cases_of(project)
        return cls(
            _digest([*texts, *helpers]),
            {case.path: _digest([case.source.text]) for case in cases},
            {case.path: recording_stamp(project.root, case) for case in cases},
        )

    def under(self, path: str) -> list[str]:
        """One test rests on no other test's files."""
        return [self.shared, self.cases.get(path, ""), self.recordings.get(path, "")]


class StoredResult(msgspec.Struct):
    result: CaseResult
    rests_on: list[str]
    time: float


class Results(msgspec.Struct):
    kept: dict[str, StoredResult] = {}  # by path
    coverage: Coverage | None = None  # of the latest run of all tests
    covered: Fingerprints = Fingerprints()

    @classmethod
    def load(cls, root: Path) -> "Results":
        try:
            return msgspec.json.decode((root / HISTORY_FOLDER / _FILE).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return cls()

    def store(self, root: Path) -> None:
        with suppress(OSError):  # tests also run in a read-only checkout
            write_atomically(root / HISTORY_FOLDER / _FILE, msgspec.json.encode(self))


def recording_stamp(root: Path, case: Case) -> str:
    return _stamp(root / case.recording_path)


def _stamp(file: Path) -> str:
    try:
        found = file.stat()
    except OSError:
        return ""
    return f"{found.st_mtime_ns} {found.st_size}"


def _digest(texts: Iterable[str]) -> str:
    return sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:16]
