"""Each test's latest result, and whether the files are still those that gave it."""

import logging
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import msgspec

from studio.project.eval_cases import Case, CaseSource, cases_of
from studio.project.snapshot import ProjectSnapshot
from studio.protocol.eval_results import CaseResult, Coverage
from studio.store.journal import HISTORY_FOLDER
from studio.util.atomic import write_atomically

log = logging.getLogger(__name__)

_FILE = "tests.json"


class Fingerprints(msgspec.Struct, frozen=True):
    """Digests of all that test results depend on, unsaved text included."""

    shared: str = ""  # agents, skills, references, settings and Python
    cases: dict[str, str] = {}  # by path: its own text, and that of its data set
    recordings: dict[str, str] = {}  # by the path of the case

    @classmethod
    def of(cls, project: ProjectSnapshot) -> "Fingerprints":
        """Take the fingerprints of a project. This reads the disk for recordings and helper modules."""
        texts: list[str] = []
        cases = cases_of(project)
        data_paths = {case.data_path for case in cases}
        for path, source in sorted(project.sources.items()):
            if not isinstance(source, CaseSource) and path not in data_paths:
                texts += [path, source.text]
        for document in project.reference_files:
            texts += [document.path, _stamp(project.root / document.path)]
        for skill, names in project.layout.skill_files.items():
            texts += [f"{name} {_stamp((project.root / skill).parent / name)}" for name in names]
        helpers = []
        for product in project.products:
            for file in sorted((project.root / product.path / "Flows").rglob("*.py")):
                path = file.relative_to(project.root).as_posix()
                if path not in project.sources:
                    helpers.append(f"{path} {_stamp(file)}")
        return cls(
            _digest([*texts, *helpers]),
            {case.path: _digest(source.text for source in (case.source, case.data_source) if source) for case in cases},
            {case.path: recording_stamp(project.root, case) for case in cases},
        )

    def under(self, path: str) -> list[str]:
        """List the digests that one test depends on. No other test's files are among them."""
        return [self.shared, self.cases.get(path, ""), self.recordings.get(path, "")]


class StoredResult(msgspec.Struct):
    """A test's result, with the fingerprints of the files that gave it."""

    result: CaseResult
    depends_on: list[str] = msgspec.field(name="rests_on")
    time: float
    tally: str = ""  # of a data set, whose rows are stored apart


class Results(msgspec.Struct):
    """The latest result of each test, as the window saves them beside the history."""

    by_path: dict[str, StoredResult] = msgspec.field(default_factory=dict, name="kept")
    coverage: Coverage | None = None  # of the latest run of all tests
    covered: Fingerprints = Fingerprints()

    @classmethod
    def load(cls, root: Path) -> "Results":
        try:
            return msgspec.json.decode((root / HISTORY_FOLDER / _FILE).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            log.debug("No test results were loaded: %s", type(error).__name__)
            return cls()

    def store(self, root: Path) -> None:
        try:
            write_atomically(root / HISTORY_FOLDER / _FILE, msgspec.json.encode(self))
        except OSError as error:  # tests also run in a read-only checkout
            log.debug("The test results were not saved: %s", error)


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
