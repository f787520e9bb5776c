"""A change to several files, while it is being put together and while the user looks it over."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from studio.analysis.edits.changes import Change, DropFolder, Edit, MoveFile, TextEdit, edited, path_after
from studio.analysis.edits.removed import Removed
from studio.analysis.edits.values import edits_between, replace_scalars
from studio.errors import StudioError
from studio.project.loading.resolver import Reference
from studio.project.loading.sources import AgentSource, MarkdownSource, Source, YamlSource, front_matter
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, follow, parse_yaml
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_and_column, line_end, line_starts

PROSE_KEYS = ("description", "system_prompt", "response_prompt", "constraints", "prompt", "tool_description")
_HIDES_WHOLE_FILE = ("yaml-syntax", "unreadable-file", "limit-exceeded", "front-matter")
_HIDES_ONE_ENTRY = ("wrong-type", "duplicate-key", "unknown-key")
_ENTRY_LINES = lazy_pattern(r"( *).*(?:\n(?:\1[ -].*| *(?:#.*)?$))*", re.MULTILINE)


class Mention(Struct, frozen=True, order=True):
    """A place where the old name may or may not mean the renamed thing, such as a prompt. It changes only if chosen."""

    path: str
    line: int
    column: int
    start: int
    end: int
    line_text: str
    replacement: str


class Refactoring:
    """A planned change to several files. Nothing is written until its `change()` is applied.

    Renaming the agent `billing` to `invoices` plans a `move` of its files, a `rewrite` of each YAML value that refers
    to it, and a `mention` for the word in its parent's prompt. The user sees `notes`, `mentions` and a preview, and
    chooses among the mentions. `change(chosen)` then makes the edits: first the rewritten values and chosen mentions,
    whose offsets are those of the snapshot, then each queued `edit`, then the moves.
    """

    def __init__(self, project: ProjectSnapshot, title: str) -> None:
        self.project = project
        self.title = title
        self.notes: list[str] = []  # consequences that no edit shows
        self.advised: list[Mention] = []  # the mentions that start as chosen, since code would break without them
        self.lost = Removed()
        self.open_path: str | None = None
        self.moves: list[Edit] = []  # and deletions
        self._mentions: set[Mention] = set()
        self._certain: set[Mention] = set()  # these are replaced without asking
        self._scalars: dict[str, dict[int, str]] = {}  # new texts, by path and offset
        self._rewritten_uses: Counter[tuple[str, int]] = Counter()  # by path and offset
        self._queued_edits: dict[str, list[Callable[[str], list[TextEdit]]]] = {}

    @property
    def mentions(self) -> list[Mention]:
        """The mentions to choose from, in order. Those inside a value that is rewritten anyway are left out."""
        rewritten = {path: self._scalar_edits(path) for path in self._scalars}
        return sorted(
            mention
            for mention in self._mentions - self._certain
            if not any(edit.start <= mention.start < edit.end for edit in rewritten.get(mention.path, ()))
        )

    def change(self, chosen: Iterable[Mention] = ()) -> Change:
        """The planned change, with the chosen mentions replaced too."""
        chosen = {*chosen, *self._certain}
        edits: list[Edit] = []
        for path in sorted({*self._scalars, *self._queued_edits, *(mention.path for mention in chosen)}):
            edits += edits_between(path, self.project.sources[path].text, self.text_of(path, chosen))
        edits += self.moves
        edits += self._drop_emptied_folders()
        return Change(self.title, tuple(edits), self.open_path)

    def _drop_emptied_folders(self) -> list[DropFolder]:
        """Edits that remove the `Subagents` folders which the moves may leave empty, the deepest first."""
        folders: set[str] = set()
        for edit in self.moves:
            folders.update(str(folder) for folder in PurePosixPath(edit.path).parents if "Subagents" in folder.parts)
        return [DropFolder(folder) for folder in sorted(folders, key=len, reverse=True)]

    def text_of(self, path: str, chosen: Iterable[Mention] = ()) -> str:
        """What a file will hold after the change."""
        edits = self._scalar_edits(path)
        for mention in chosen:
            if mention.path == path:
                edits.append(TextEdit(path, mention.start, mention.end, mention.replacement))
        text = edited(self.project.sources[path].text, edits)
        for make_edits in self._queued_edits.get(path, ()):
            text = edited(text, make_edits(text))
        return text

    def checked(self) -> "Refactoring":
        """Return the plan, or raise StudioError now if it cannot be carried out."""
        for path, values in self._scalars.items():
            uses = Counter(scalar.start for _, scalar in scalars_of(self.root_of(path)))
            for start in values:
                if uses[start] > self._rewritten_uses[path, start]:
                    line, _ = line_and_column(self.project.sources[path].text, start)
                    cause = "an anchor shares this name with a value that must not change. Write that one out"
                    raise StudioError(f"Nothing was changed. In {path}, line {line}, {cause}.")
        self.change()
        return self

    def rewrite(self, path: str, start: int, text: str) -> None:
        """Give the scalar at that offset a new text. Call it once for each use of an anchored one."""
        self._scalars.setdefault(path, {})[start] = text
        self._rewritten_uses[path, start] += 1

    def edit(self, path: str, function: Callable[..., list[TextEdit]], *arguments: Any) -> None:
        """Queue one of the functions of `values`. They run in order, after the scalars are rewritten."""
        self._queued_edits.setdefault(path, []).append(lambda text: function(text, *arguments, path=path))

    def move(self, path: str, to: str) -> None:
        """Move a file or folder, if it exists. Either way, nothing else may have the new name."""
        folder, name = posixpath.split(to)
        if (self.project.root / folder).is_dir():
            for entry in (self.project.root / folder).iterdir():
                if entry.name.lower() == name.lower() and posixpath.join(folder, entry.name) != path:
                    raise StudioError(f"{posixpath.join(folder, entry.name)} already exists, so nothing was changed.")
        if (self.project.root / path).exists():
            self.moves.append(MoveFile(path, to))

    def moved(self, path: str) -> str:
        """Where a file will be after the change. A deleted one keeps its path."""
        return path_after(self.moves, path) or path

    def root_of(self, path: str) -> Node | None:
        """A file's YAML tree, as the snapshot has it."""
        source = self.project.sources[path]
        return source.document.root if isinstance(source, YamlSource) else parse_yaml(path, source.text).root

    def written(self, reference: Reference) -> str:
        """A reference as its file spells it, with any quotes and prefix."""
        return self.project.sources[reference.path].text[reference.start : reference.end]

    def mention(self, path: str, start: int, end: int, replacement: str, certain: bool = False) -> None:
        """Offer to replace a range of a file. A `certain` one is replaced without asking."""
        text = self.project.sources[path].text
        line, column = line_and_column(text, start)
        line_text = text[start - column + 1 : line_end(text, start)]
        mention = Mention(
            path=path, line=line, column=column, start=start, end=end, line_text=line_text, replacement=replacement
        )
        if certain:
            self._certain.add(mention)
        else:
            self._mentions.add(mention)

    def find_mentions(self, paths: Iterable[str], old: str, new: str) -> None:
        """Offer to replace a name in the prose of these files. In Python, only a quoted name or path counts."""
        in_code = re.compile(rf"""(?<=["'/]){re.escape(old)}(?:(?<=/)|(?=["'/]))""")
        for path in dict.fromkeys(paths):
            source = self.project.sources[path]
            if old == new or old not in source.text:
                continue
            pattern = in_code if path.endswith(".py") else word_pattern(old)
            for start, end in _prose_ranges(source):
                for match in pattern.finditer(source.text, start, end):
                    self.mention(path, match.start(), match.end(), new)

    def require_readable(self, paths: Iterable[str], word: str) -> None:
        """Raise StudioError if the word may stand in a part of these files that cannot be read."""
        for path in paths:
            source = self.project.sources[path]
            for problem in source.problems:
                if problem.code in _HIDES_WHOLE_FILE:
                    unread = source.text or word  # a file that could not be opened may hold anything
                elif problem.code in _HIDES_ONE_ENTRY:
                    entry = _ENTRY_LINES.match(source.text, line_starts(source.text)[problem.line - 1])
                    unread = entry[0] if entry else ""
                else:
                    continue
                if word_pattern(word).search(unread):
                    raise StudioError(
                        f"Nothing was changed, because {source.path} may hold `{word}` in a part that cannot be read."
                        f" Mend line {problem.line} first: {problem.message}"
                    )

    def _scalar_edits(self, path: str) -> list[TextEdit]:
        values = self._scalars.get(path)
        return replace_scalars(self.project.sources[path].text, values, path) if values else []


def _prose_ranges(source: Source) -> list[tuple[int, int]]:
    """The ranges in which a name may be mentioned: prose values, a Markdown body, and the whole of any other file."""
    if not isinstance(source, AgentSource | MarkdownSource):
        return [(0, len(source.text))]
    ranges = [(scalar.start, scalar.end) for key, scalar in scalars_of(source.document.root) if key in PROSE_KEYS]
    if isinstance(source, MarkdownSource):
        _, closing = front_matter(source.text)
        ranges.append((closing.end() if closing else 0, len(source.text)))
    return ranges


def word_pattern(word: str) -> re.Pattern[str]:
    """A pattern that finds a name as a whole word. `__` separates words too, as in `LU__crm__find`."""
    return re.compile(rf"(?:(?<![\w-])|(?<=__)){re.escape(word)}(?:(?![\w-])|(?=__)|(?<=/))")


def scalars_of(node: Node | None, key: str = "") -> Iterator[tuple[str, Scalar]]:
    """Each use of a scalar, keys too, with the key that holds it. What is under `x-` keys is no use."""
    value = follow(node) if node else None
    if isinstance(value, Scalar):
        yield key, value
    elif isinstance(value, Sequence):
        for item in value.items:
            yield from scalars_of(item, key)
    elif isinstance(value, Mapping):
        for name, (name_node, item) in value.merged().items():
            if not name.startswith("x-"):
                yield "", name_node
                yield from scalars_of(item, name)
