"""Which of a project's files go into an archive."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from msgspec import Struct
from pathspec import GitIgnoreSpec
from pathspec.util import CheckResult

from studio.build.archive import MAX_FILES, is_build, name_errors, size_error
from studio.build.preflight import folders_of_tests
from studio.errors import StudioError
from studio.project.loading.disk import FOREIGN_MARKS, MANIFEST, join
from studio.project.snapshot import Project
from studio.util.text_files import read_text

IGNORE_FILE = ".buildignore"
# No rule can bring these in.
_PRIVATE = re.compile(r"(?i)\.(git|hg|svn|studio|venv|envrc|env([._-].*)?)|.*\.env|studio\.local\.ya?ml.*")
_CLUTTER = re.compile(
    r"(?i)\.(git\w+|\w+ignore|\w+_cache|ds_store|idea|vscode|\w+\.tmp)|__pycache__|node_modules|.+\.egg-info"
    r"|thumbs\.db|desktop\.ini|.*(\.py[co]|\.swp|\.bak|\.orig|\.log|-shm|-wal|~)"
)
_KEY_FILE = re.compile(
    r"(?i).*\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|(credentials|secrets?|token|client_secret.*|service[-_]account.*)(\.(json|ya?ml|toml|ini|txt))"
)


class Selection(Struct):
    files: dict[str, Path] = {}  # by their names in the archive
    left_out: dict[str, str] = {}  # why, for those that the author might expect in it
    vouched: set[str] = set()  # those that `.buildignore` asks for
    faults: list[str] = []


class _Rules(Struct, frozen=True):
    folder: Path
    spec: GitIgnoreSpec

    def check(self, path: Path, is_folder: bool) -> "CheckResult[str]":
        """Its `include` says that the path is ignored, and is None when no pattern speaks of it."""
        return self.spec.check_file(path.relative_to(self.folder).as_posix() + "/" * is_folder)


def is_private(name: str) -> bool:
    return any(_PRIVATE.fullmatch(part) for part in name.split("/"))


def select(project: Project, output: Path) -> Selection:
    walk = _Walk(project, output)
    walk.folder("", project.root, (project.root,))
    found = walk.found
    found.files = dict(sorted(found.files.items()))
    found.faults += name_errors(found.files)
    found.faults += _needed_but_left_out(project, found)
    if fault := size_error(len(found.files), sum(path.stat().st_size for path in found.files.values())):
        found.faults.append(f"{fault} List what is not needed in {IGNORE_FILE}.")
    return found


def _needed_but_left_out(project: Project, found: Selection) -> Iterator[str]:
    """The tests run beside these files and the server would not, so the author must say which is meant."""
    paths = project.files
    code = {path: project.sources[path].text for path in paths if path.endswith(".py")}
    read: dict[str, str] = {}  # by each file that the project reads, and each folder above one: such a file
    for path in paths if found.left_out else ():
        for name in accumulate(_stored_name(path).split("/"), join):
            read.setdefault(name, path)
    for name, reason in found.left_out.items():
        left = f"{name} is left out, because {reason}"
        if inner := read.get(name):
            yield f"{left}, but the project reads {inner}. Add `!{name}` to {IGNORE_FILE}."
        elif user := next((path for path, text in code.items() if _names(text, project.root, name)), None):
            yield f"{left}, but {user} names it. In {IGNORE_FILE}, add `!{name}` to ship it or `{name}` not to."


def _names(code: str, root: Path, name: str) -> bool:
    if (own_name := name.rpartition("/")[2]) not in code:
        return False
    word = re.escape(own_name)
    in_a_path = rf"""/\s*["']?{word}["'/]|["']{word}/|Path\(["']{word}["']"""
    return bool(re.search(in_a_path if (root / name).is_dir() else rf"""["'/]{word}["']""", code))


class _Walk:
    def __init__(self, project: Project, output: Path) -> None:
        self.found = Selection()
        self._tests = set(folders_of_tests(project))
        self._root = project.root
        self._output = output
        self._own = _read_rules(project.root, IGNORE_FILE)
        self._git: dict[Path, list[_Rules]] = {}

    def git_rules(self, folder: Path) -> list[_Rules]:
        """Those in force in the folder, the nearest first."""
        if folder not in self._git:
            outer = _repository_rules(folder) if folder == self._root else self.git_rules(folder.parent)
            self._git[folder] = _read_rules(folder, ".gitignore") + outer
        return self._git[folder]

    def folder(self, prefix: str, folder: Path, above: tuple[Path, ...]) -> None:
        for path in sorted(folder.iterdir()):
            if len(self.found.files) > MAX_FILES:
                return
            name = join(prefix, _stored_name(path.name))
            if (reason := self._reason_to_leave(path)) is not None:
                if reason:
                    self.found.left_out[name] = reason
                continue
            real = Path(os.path.realpath(path)) if path.is_symlink() else path
            if fault := self._link_fault(real, above) if real != path else self._file_fault(name, path):
                self.found.faults.append(f"{name} {fault}")
            elif real.is_dir():
                self.folder(name, real, (*above, real))
            elif real.is_file():
                self.found.files[name] = real
                if self._is_asked_for(path):
                    self.found.vouched.add(name)

    def _reason_to_leave(self, path: Path) -> str | None:
        """None when it goes in; empty when it is not worth a word."""
        is_folder = path.is_dir()
        if _PRIVATE.fullmatch(path.name) or path == self._output or path == self._root / MANIFEST:
            return ""
        if is_folder and any((path / mark).exists() for mark in FOREIGN_MARKS):
            return ""
        verdict = _ignored(self._own, path, is_folder)
        if verdict or self._is_asked_for(path):
            return "" if verdict else None
        if _CLUTTER.fullmatch(path.name) or f"{path.relative_to(self._root).as_posix()}/" in self._tests:
            return ""
        if path.name.startswith("."):
            return "it is hidden"
        if verdict is None and _ignored(self.git_rules(path.parent), path, is_folder):
            return "git ignores it"
        if not is_folder and _KEY_FILE.fullmatch(path.name):
            return "files of that name hold keys"
        return "" if path.is_file() and _starts_as_zip(path) and is_build(path) else None

    def _is_asked_for(self, path: Path) -> bool:
        """By a `!` line for itself. One for its folder does not vouch for every key that may lie in there."""
        return any(
            (own := rules.check(path, path.is_dir())).include is False
            and (path.parent == self._root or own.index != rules.check(path.parent, True).index)
            for rules in self._own
        )

    def _link_fault(self, real: Path, above: tuple[Path, ...]) -> str | None:
        advice = f"Replace it with a copy, or list it in {IGNORE_FILE}."
        if not real.is_relative_to(self._root):
            return f"is a link that leads out of the project. {advice}"
        if not real.exists() or any(folder.is_relative_to(real) for folder in above):
            return f"is a link that leads nowhere, or round in a circle. {advice}"
        steps = [step for step in (real, *real.parents) if self._root in step.parents]
        if any(self._reason_to_leave(step) is not None for step in steps):
            return f"is a link to {real.relative_to(self._root).as_posix()}, which is left out. {advice}"
        return None

    def _file_fault(self, name: str, path: Path) -> str | None:
        if name in self.found.files:
            return "has a twin whose name differs only in how its accents are stored. Rename one."
        log = Path(f"{path}-wal")
        if log.is_file() and log.stat().st_size:
            return f"has changes that are still in {log.name}. Close the program that has this database open."
        return None


def _stored_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS may hand out decomposed names


def _starts_as_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _ignored(rules: list[_Rules], path: Path, is_folder: bool) -> bool | None:
    return next((verdict for each in rules if (verdict := each.check(path, is_folder).include) is not None), None)


def _read_rules(folder: Path, name: str) -> list[_Rules]:
    if not (folder / name).is_file():
        return []
    try:
        return [_Rules(folder, GitIgnoreSpec.from_lines(read_text(folder / name).text.split("\n")))]
    except (StudioError, ValueError) as error:
        raise StudioError(f"{folder / name} cannot be read: {error}") from None


def _repository_rules(root: Path) -> list[_Rules]:
    """Those of the git repository that the project lies in, unless it ignores the project as a whole."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    rules = [
        each for folder in root.parents if folder.is_relative_to(top) for each in _read_rules(folder, ".gitignore")
    ]
    rules += _read_rules(top, ".git/info/exclude")
    return [] if top != root and _ignored(rules, root, True) else rules
