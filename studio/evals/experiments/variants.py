"""Loading the project that a variant stands for."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, json

from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.variants import change_of
from studio.errors import StudioError
from studio.project.loading.layout import LOCAL_CONFIG_FILE
from studio.project.loading.loader import ProjectLoader
from studio.project.loading.sources import AgentSource, ConfigSource
from studio.project.snapshot import ProjectSnapshot
from studio.secrets.keys import KEYS_FILE
from studio.store.journal import HISTORY_FOLDER
from studio.traces.experiments.records import FileEdit, Variant, VariantRecord
from studio.util.wording import one_line

_LINKED = (KEYS_FILE, ".venv", "node_modules")  # a copy shares these with the project
_NOT_COPIED = (HISTORY_FOLDER, ".git", "__pycache__")
# Whatever else is in the history's folder may be the data of flows, which every variant must see alike.
_STUDIOS_OWN = ("history.db", "experiments", "owners", "test-runs", "servers", "replaced")


class LoadedVariant(Struct, frozen=True):
    """A variant's project, and what is stored about it."""

    project: ProjectSnapshot
    record: VariantRecord


def variant_from(name: str, source: str, root: Path) -> Variant:
    """Tell what a SOURCE is: a config file or a folder, from here or from the project, or else a git revision."""
    if source.strip():
        for path in (Path(source).expanduser(), root / source):
            if os.path.exists(path):  # noqa: PTH110 (it takes any text, however long)
                return Variant(name, "folder" if path.is_dir() else "config", str(path.resolve()))
    if _commit_of(root, source) is None:
        raise StudioError(f"The variant {name}: “{source}” is no file, no folder and no git revision of the project.")
    return Variant(name, "revision", source)


class VariantLoader:
    """Loads the variants of one project. Those that need files of their own get a copy below `copies`."""

    def __init__(self, root: Path, config_file: Path | None, buffers: Mapping[str, str], copies: Path) -> None:
        self.current = ProjectLoader(root, config_file).load(buffers)
        self._root = self.current.root
        self._config_file = config_file
        self._buffers = buffers
        self._copies = copies
        self._copy_count = 0
        self._revision, modified = _revision_of(self._root)
        self._modified = modified or bool(self._revision and buffers)

    def load(self, variant: Variant) -> LoadedVariant:
        revision, modified = self._revision, self._modified
        match variant.kind:
            case "current" | "recorded":
                project = self.current
            case "config":
                project = ProjectLoader(self._root, Path(variant.source)).load(self._buffers)
            case "folder":
                project = ProjectLoader(Path(variant.source), self._config_file).load()
                revision, modified = _revision_of(project.root)
            case "revision":
                revision, modified = _commit_of(self._root, variant.source), False
                if revision is None:
                    raise StudioError(f"The project has no git revision “{variant.source}”.")
                project = ProjectLoader(self._check_out(revision), self._config_file).load()
            case "edits":
                project = self._with_edits(variant)
                modified = revision is not None
        if variant.kind == "recorded":  # nobody knows which files the chats ran on
            return LoadedVariant(project, VariantRecord(variant))
        texts = sorted((path, source.text) for path, source in project.sources.items())
        digest = hashlib.sha256(json.encode(texts)).hexdigest()
        return LoadedVariant(project, VariantRecord(variant, revision, modified, digest))

    def _with_edits(self, variant: Variant) -> ProjectSnapshot:
        if all(map(self._is_read_from_snapshot, variant.edits)):
            for edit in variant.edits:
                if self.current.sources[edit.path].text != edit.before:
                    raise StudioError(f"{edit.path} has changed since the variant was made. Make it again.")
            texts = {edit.path: edit.after or "" for edit in variant.edits}
            return ProjectLoader(self._root, self._config_file).load({**self._buffers, **texts})
        copy = self._new_folder()
        for entry in self._root.iterdir():
            _bring(entry, copy / entry.name)
        for path, text in self._buffers.items():
            if (copy / path).resolve().is_relative_to(copy):  # never through a link into the project
                (copy / path).write_text(text, encoding="utf-8", newline="")
        apply_change(copy, change_of(variant))
        return ProjectLoader(copy, self._config_file).load()

    def _is_read_from_snapshot(self, edit: FileEdit) -> bool:
        """Whether a run would see the edit as unsaved text. It reads flows, scripts and other files from the disk."""
        source = self.current.sources.get(edit.path)
        return edit.after is not None and isinstance(source, AgentSource | ConfigSource)

    def _check_out(self, commit: str) -> Path:
        """Write the project's folder as the commit has it, and add the files that git does not track."""
        copy = self._new_folder()
        top = Path(_git(self._root, "rev-parse", "--show-toplevel"))
        prefix = _git(self._root, "rev-parse", "--show-prefix")
        index = copy.with_name(f"{copy.name}.index")  # so that the user's own stays as it is
        _git(top, "-c", "core.sparseCheckout=false", "read-tree", f"{commit}:{prefix}", index=index)
        _git(top, "checkout-index", "--all", f"--prefix={copy}/", index=index)
        ignored = _git(self._root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        for path in (*_LINKED, LOCAL_CONFIG_FILE, *filter(None, ignored.split("\0"))):
            if set(_NOT_COPIED).isdisjoint(Path(path).parts) and not os.path.lexists(copy / path):
                _bring(self._root / path, copy / path)
        return copy

    def _new_folder(self) -> Path:
        """Make a folder with the project's name, and with the data that its flows keep beside the history."""
        self._copy_count += 1
        folder = self._copies / str(self._copy_count) / self._root.name
        folder.mkdir(parents=True)
        for entry in self._root.glob(f"{HISTORY_FOLDER}/*"):
            is_a_copy = self._copies.is_relative_to(entry)
            if not is_a_copy and entry.name.removesuffix("-wal").removesuffix("-shm") not in _STUDIOS_OWN:
                _bring(entry, folder / HISTORY_FOLDER / entry.name)
        return folder


def _bring(source: Path, target: Path) -> None:
    """Copy a file or a folder of the project, if it is there."""
    if source.name in _NOT_COPIED or not source.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.name in _LINKED or (source.is_symlink() and source.is_dir()):
        target.symlink_to(source.resolve(), target_is_directory=source.is_dir())
    elif source.is_dir():
        target.mkdir(exist_ok=True)
        for entry in source.iterdir():
            _bring(entry, target / entry.name)
    elif source.is_file():
        shutil.copy(source, target)


def _revision_of(root: Path) -> tuple[str | None, bool]:
    """Give the commit that the folder is at, if any, and whether its files differ from it."""
    commit = _commit_of(root, "HEAD")
    return commit, bool(commit and _git(root, "--no-optional-locks", "status", "--porcelain", "--", "."))


def _commit_of(root: Path, revision: str) -> str | None:
    try:
        return _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except StudioError:
        return None


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    environment = {**os.environ, "GIT_INDEX_FILE": str(index)} if index else None
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise StudioError(f"git cannot be run: {error.strerror}.") from None
    if done.returncode:
        raise StudioError(f"git failed: {one_line(done.stderr.decode(errors='replace'), 300)}")
    return os.fsdecode(done.stdout).rstrip("\n")
