"""Which of a project's files go into an archive.

The first rule that speaks of a path decides:

1. Private files, such as `.env`, and virtual environments never go in.
2. `.buildignore` leaves a path out, or brings it in with `!`.
3. Clutter, tests and earlier builds stay out.
4. Hidden files, what git ignores, and files named like keys stay out, and the author is told.
"""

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
from studio.project.snapshot import ProjectSnapshot
from studio.secrets.key_files import is_named_like_keys
from studio.util.lazy import lazy_pattern
from studio.util.text_files import read_text

IGNORE_FILE = ".buildignore"
# No rule can bring these in.
_PRIVATE = lazy_pattern(r"(?i)\.(git|hg|svn|studio|venv|envrc|env([._-].*)?)|.*\.env|studio\.local\.ya?ml.*")
_CLUTTER = lazy_pattern(
    r"(?i)\.(git\w+|\w+ignore|\w+_cache|ds_store|idea|vscode|\w+\.tmp)|__pycache__|node_modules|.+\.egg-info"
    r"|thumbs\.db|desktop\.ini|.*(\.py[co]|\.swp|\.bak|\.orig|\.log|-shm|-wal|~)"
)
_UNREPORTED = ""  # the reason for leaving out what no author would miss


class Selection(Struct):
    """The files of an archive, and why others are not in it."""

    files: dict[str, Path] = {}  # by their names in the archive
    left_out: dict[str, str] = {}  # why, for those that the author might expect in it
    requested: set[str] = set()  # those that `.buildignore` asks for
    errors: list[str] = []


class _Rules(Struct, frozen=True):
    """The patterns of one ignore file."""

    folder: Path
    spec: GitIgnoreSpec

    def check(self, path: Path, is_folder: bool) -> "CheckResult[str]":
        """Match a path. The result's `include` says that it is ignored, and is None when no pattern speaks of it."""
        name = path.relative_to(self.folder).as_posix()
        return self.spec.check_file(f"{name}/" if is_folder else name)


def is_private(name: str) -> bool:
    """Whether the path is one that no archive may hold."""
    return any(_PRIVATE.fullmatch(part) for part in name.split("/"))


def select(project: ProjectSnapshot, output: Path) -> Selection:
    """Choose the files for an archive that will be written to `output`."""
    selector = _Selector(project, output)
    selector.add_folder("", project.root, (project.root,))
    selection = selector.selection
    selection.files = dict(sorted(selection.files.items()))
    selection.errors += name_errors(selection.files)
    selection.errors += _needed_but_left_out(project, selection)
    total_bytes = sum(path.stat().st_size for path in selection.files.values())
    if error := size_error(len(selection.files), total_bytes):
        selection.errors.append(f"{error} List what is not needed in {IGNORE_FILE}.")
    return selection


def _needed_but_left_out(project: ProjectSnapshot, selection: Selection) -> Iterator[str]:
    """Give a sentence for each path that is left out though the project uses it.

    It works beside these files and the server would not, so the author must say which is meant.
    """
    if not selection.left_out:
        return
    code = {path: source.text for path, source in project.sources.items() if path.endswith(".py")}
    read_within: dict[str, str] = {}  # a file that the project reads, by its own name and that of each folder above
    for path in project.files:
        for name in accumulate(_stored_name(path).split("/"), join):
            read_within.setdefault(name, path)
    for name, reason in selection.left_out.items():
        start = f"{name} is left out, because {reason}"
        if name in read_within:
            yield f"{start}, but the project reads {read_within[name]}. Add `!{name}` to {IGNORE_FILE}."
        elif user := next((path for path, text in code.items() if _mentions(text, project.root, name)), None):
            yield f"{start}, but {user} names it. In {IGNORE_FILE}, add `!{name}` to ship it or `{name}` not to."


def _mentions(code: str, root: Path, name: str) -> bool:
    """Whether Python code has the name of that file or folder as a part of a path."""
    base_name = name.rpartition("/")[2]
    if base_name not in code:
        return False
    word = re.escape(base_name)
    if (root / name).is_dir():
        return bool(re.search(rf"""/\s*["']?{word}["'/]|["']{word}/|Path\(["']{word}["']""", code))
    return bool(re.search(rf"""["'/]{word}["']""", code))


class _Selector:
    def __init__(self, project: ProjectSnapshot, output: Path) -> None:
        self.selection = Selection()
        self._test_folders = set(folders_of_tests(project))
        self._root = project.root
        self._output = output
        self._build_rules = _read_rules(project.root, IGNORE_FILE)
        self._git_rules: dict[Path, list[_Rules]] = {}

    def add_folder(self, prefix: str, folder: Path, parents: tuple[Path, ...]) -> None:
        """Add a folder's files under the name `prefix`. `parents` is the way here, with links followed."""
        for path in sorted(folder.iterdir()):
            if len(self.selection.files) > MAX_FILES:
                return
            name = join(prefix, _stored_name(path.name))
            reason = self._reason_to_leave_out(path)
            if reason is not None:
                if reason != _UNREPORTED:
                    self.selection.left_out[name] = reason
                continue
            target = Path(os.path.realpath(path)) if path.is_symlink() else path
            error = self._file_error(name, path) if target == path else self._link_error(target, parents)
            if error:
                self.selection.errors.append(f"{name} {error}")
            elif target.is_dir():
                self.add_folder(name, target, (*parents, target))
            elif target.is_file():
                self.selection.files[name] = target
                if self._is_requested(path):
                    self.selection.requested.add(name)

    def _git_rules_in(self, folder: Path) -> list[_Rules]:
        """Give git's rules that hold in the folder, the nearest first."""
        if folder not in self._git_rules:
            outer = _repository_rules(folder) if folder == self._root else self._git_rules_in(folder.parent)
            self._git_rules[folder] = _read_rules(folder, ".gitignore") + outer
        return self._git_rules[folder]

    def _reason_to_leave_out(self, path: Path) -> str | None:
        """Say why a path stays out of the archive. None when it goes in."""
        is_folder = path.is_dir()
        if _PRIVATE.fullmatch(path.name) or path == self._output or path == self._root / MANIFEST:
            return _UNREPORTED
        if is_folder and any((path / mark).exists() for mark in FOREIGN_MARKS):
            return _UNREPORTED
        build_ignores = _is_ignored(self._build_rules, path, is_folder)
        if build_ignores:
            return _UNREPORTED
        if self._is_requested(path):
            return None
        if _CLUTTER.fullmatch(path.name) or f"{path.relative_to(self._root).as_posix()}/" in self._test_folders:
            return _UNREPORTED
        if path.name.startswith("."):
            return "it is hidden"
        if build_ignores is None and _is_ignored(self._git_rules_in(path.parent), path, is_folder):
            return "git ignores it"
        if not is_folder and is_named_like_keys(path.name):
            return "files of that name hold keys"
        if path.is_file() and _starts_as_zip(path) and is_build(path):
            return _UNREPORTED
        return None

    def _is_requested(self, path: Path) -> bool:
        """Whether `.buildignore` has a `!` line for the path itself. One for its folder allows no key inside that."""
        for rules in self._build_rules:
            match = rules.check(path, path.is_dir())
            if match.include is False:
                return path.parent == self._root or match.index != rules.check(path.parent, True).index
        return False

    def _link_error(self, target: Path, parents: tuple[Path, ...]) -> str | None:
        """Say why a link's target cannot be shipped in its place, in words that follow the link's name."""
        advice = f"Replace it with a copy, or list it in {IGNORE_FILE}."
        if not target.is_relative_to(self._root):
            return f"is a link that leads out of the project. {advice}"
        if not target.exists() or any(folder.is_relative_to(target) for folder in parents):
            return f"is a link that leads nowhere, or round in a circle. {advice}"
        steps = [step for step in (target, *target.parents) if self._root in step.parents]
        if any(self._reason_to_leave_out(step) is not None for step in steps):
            return f"is a link to {target.relative_to(self._root).as_posix()}, which is left out. {advice}"
        return None

    def _file_error(self, name: str, path: Path) -> str | None:
        """Say why a file cannot be shipped as it is, in words that follow its name."""
        if name in self.selection.files:
            return "has a twin whose name differs only in how its accents are stored. Rename one."
        wal = Path(f"{path}-wal")
        if wal.is_file() and wal.stat().st_size:
            return f"has changes that are still in {wal.name}. Close the program that has this database open."
        return None


def _stored_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS may hand out decomposed names


def _starts_as_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _is_ignored(rules: list[_Rules], path: Path, is_folder: bool) -> bool | None:
    """Whether the first of the rules that speak of the path ignores it. None when none does."""
    for file_rules in rules:
        is_ignored = file_rules.check(path, is_folder).include
        if is_ignored is not None:
            return is_ignored
    return None


def _read_rules(folder: Path, name: str) -> list[_Rules]:
    if not (folder / name).is_file():
        return []
    try:
        return [_Rules(folder, GitIgnoreSpec.from_lines(read_text(folder / name).text.split("\n")))]
    except (StudioError, ValueError) as error:
        raise StudioError(f"{folder / name} cannot be read: {error}") from None


def _repository_rules(root: Path) -> list[_Rules]:
    """Give the rules of the git repository that the project lies in, unless it ignores the whole project."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    rules = []
    for folder in root.parents:
        if folder.is_relative_to(top):
            rules += _read_rules(folder, ".gitignore")
    rules += _read_rules(top, ".git/info/exclude")
    return [] if top != root and _is_ignored(rules, root, True) else rules
