"""The file or folder to import. Nothing outside its folder is read."""

import logging
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from studio.errors import StudioError
from studio.importers.fields import Excerpt, SourceField
from studio.project.loading.disk import is_inside, relative_path
from studio.project.yaml.tree import parse_yaml
from studio.protocol.import_report import ImportNote, NoteKind
from studio.util.text_files import UnreadableText, read_text

log = logging.getLogger(__name__)

MAX_FILES = 5_000
_ENDINGS = (".yaml", ".yml", ".md")


class UnusableFile(StudioError):
    """A source file cannot be read or parsed."""

    def __init__(self, path: str, cause: str, line: int = 1) -> None:
        super().__init__(f"{path}:{line}: {cause}")
        self.cause = cause
        self.line = line


class ImportSource:
    """Reads the files to import, and collects the notes on them. Paths are relative to `root`."""

    def __init__(self, given: Path) -> None:
        self.given = given.expanduser().resolve()
        if not self.given.exists():
            raise StudioError(f"{given} does not exist.")
        self.is_folder = self.given.is_dir()
        self.root = self.given if self.is_folder else self.given.parent
        self.texts: dict[str, str] = {}  # of the files that were read
        self.notes: set[ImportNote] = set()
        self.opened: list[SourceField] = []

    def note(self, path: str, line: int, kind: NoteKind, message: str) -> None:
        self.notes.add(ImportNote(path, line, kind, message))

    def note_unread_keys(self) -> None:
        """Report each key that no reader has handled."""
        for mapping in self.opened:
            for field in mapping.unread.values():
                field.left_out(f"`{field.name}` is not a key that the import knows, so it has no effect here.")

    def files(self, *endings: str) -> list[str]:
        """The YAML and Markdown files whose path, in lower case, has one of these endings."""
        return [path for path in self._files if path.lower().endswith(endings)]

    @cached_property
    def _files(self) -> list[str]:
        if not self.is_folder:
            return [self.given.name]
        paths: list[str] = []
        for folder, folders, names in os.walk(self.root):
            if "pyvenv.cfg" in names:
                folders.clear()
                continue
            folders[:] = sorted(
                name for name in folders if name == ".claude" or not (name.startswith(".") or name == "node_modules")
            )
            here = Path(folder).relative_to(self.root)
            for name in folders:
                path = (here / name).as_posix()
                if not is_inside(self.root, path):
                    self.note(path, 1, "left out", "This link leads outside the source, so it was not followed.")
            paths += [(here / name).as_posix() for name in sorted(names) if name.lower().endswith(_ENDINGS)]
            if len(paths) > MAX_FILES:
                raise StudioError(f"{self.root} has over {MAX_FILES:,} YAML and Markdown files. Give a folder in it.")
        return paths

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def text(self, path: str) -> str:
        """A file's text. Raises UnusableFile."""
        if path not in self.texts:
            if not is_inside(self.root, path):
                raise UnusableFile(path, "This link leads outside the source, so it was not followed.")
            if not os.path.isfile(self.root / path):  # noqa: PTH113 (it does not raise on an impossible name)
                raise UnusableFile(path, "There is no such file.")
            try:
                self.texts[path] = read_text(self.root / path).text
            except (OSError, UnreadableText) as error:
                raise UnusableFile(path, getattr(error, "strerror", None) or str(error)) from None
        return self.texts[path]

    def yaml(self, path: str) -> SourceField:
        """A YAML or JSON file's root. Raises UnusableFile."""
        document = parse_yaml(path, self.text(path))
        if document.error:
            raise UnusableFile(path, document.error.message, document.error.line)
        return SourceField(Excerpt(self, path, document.text), document.root, posixpath.basename(path))

    def named_file(self, field: SourceField) -> str | None:
        """The path of the file that a field names, relative to its own file.

        If that cannot be read, it is reported and the result is None.
        """
        path = relative_path(posixpath.dirname(field.excerpt.path), field.word)
        if path is None:
            field.left_out(
                f"`{field.word}` is outside the source, so it was not read. Import a folder that holds both."
            )
            return None
        try:
            self.text(path)
        except UnusableFile as error:
            field.left_out(f"`{field.word}` was not read. {error.cause}")
            return None
        return path

    @contextmanager
    def skip_if_unusable(self, path: str) -> Iterator[None]:
        """Report a folder's unusable file and go on. If that file is the whole source, the error stands."""
        try:
            yield
        except UnusableFile as error:
            if not self.is_folder:
                raise
            log.debug("Skipped %s", path)
            self.note(path, error.line, "left out", f"This file was skipped. {error.cause}")
