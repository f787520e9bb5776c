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
from studio.project.loading.sources import AgentSource, MarkdownSource, YamlSource, front_matter
from studio.project.snapshot import Project
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, follow, parse_yaml
from studio.util.positions import line_and_column, line_starts

PROSE_KEYS = ("description", "system_prompt", "response_prompt", "constraints", "prompt", "tool_description")
_UNREAD_FILE = ("yaml-syntax", "unreadable-file", "limit-exceeded", "front-matter")
_UNREAD_ENTRY = ("wrong-type", "duplicate-key", "unknown-key")
_ENTRY_LINES = re.compile(r"( *).*(?:\n(?:\1[ -].*| *(?:#.*)?$))*", re.MULTILINE)


class Mention(Struct, frozen=True, order=True):
    """The old name in a prompt, a flow, or a place where it may mean something else. It changes only if chosen."""

    path: str
    line: int
    column: int
    start: int
    end: int
    line_text: str
    replacement: str


class Refactoring:
    """Show `notes`, `mentions` and `preview(project, change(chosen))`, then apply that change."""

    def __init__(self, project: Project, title: str) -> None:
        self.project = project
        self.title = title
        self.notes: list[str] = []  # consequences that no edit shows
        self.advised: list[Mention] = []  # those that start as chosen, since code would break without them
        self.lost = Removed()
        self.open_path: str | None = None
        self.moves: list[Edit] = []
        self._mentions: set[Mention] = set()
        self._sure: set[Mention] = set()
        self._scalars: dict[str, dict[int, str]] = {}
        self._uses: Counter[tuple[str, int]] = Counter()
        self._steps: dict[str, list[Callable[[str], list[TextEdit]]]] = {}

    @property
    def mentions(self) -> list[Mention]:
        taken = [edit for path in self._scalars for edit in self._scalar_edits(path)]
        return sorted(
            mention
            for mention in self._mentions - self._sure
            if not any(edit.path == mention.path and edit.start <= mention.start < edit.end for edit in taken)
        )

    def change(self, chosen: Iterable[Mention] = ()) -> Change:
        """With the chosen mentions replaced too."""
        chosen = {*chosen, *self._sure}
        edits: list[Edit] = []
        for path in sorted({*self._scalars, *self._steps, *(mention.path for mention in chosen)}):
            edits += edits_between(path, self.project.sources[path].text, self.text_of(path, chosen))
        emptied = [
            DropFolder(str(folder))
            for edit in self.moves
            for folder in PurePosixPath(edit.path).parents
            if "Subagents" in folder.parts
        ]
        return Change(
            self.title, (*edits, *self.moves, *sorted(set(emptied), key=lambda drop: -len(drop.path))), self.open_path
        )

    def text_of(self, path: str, chosen: Iterable[Mention] = ()) -> str:
        mentions = [TextEdit(path, one.start, one.end, one.replacement) for one in chosen if one.path == path]
        text = edited(self.project.sources[path].text, [*self._scalar_edits(path), *mentions])
        for step in self._steps.get(path, ()):
            text = edited(text, step(text))
        return text

    def checked(self) -> "Refactoring":
        """Raises now whatever `change` would."""
        for path, values in self._scalars.items():
            uses = Counter(scalar.start for _, scalar in scalars_of(self.root_of(path)))
            for start in values:
                if uses[start] > self._uses[path, start]:
                    line = line_and_column(self.project.sources[path].text, start)[0]
                    cause = "an anchor shares this name with a value that must not change. Write that one out"
                    raise StudioError(f"Nothing was changed. In {path}, line {line}, {cause}.")
        self.change()
        return self

    def rewrite(self, path: str, start: int, text: str) -> None:
        """Gives the scalar at that offset a new text. Call it once for each use of an anchored one."""
        self._scalars.setdefault(path, {})[start] = text
        self._uses[path, start] += 1

    def edit(self, path: str, function: Callable[..., list[TextEdit]], *arguments: Any) -> None:
        """Queues one of the functions of `values`. They run in order, after the scalars are rewritten."""
        self._steps.setdefault(path, []).append(lambda text: function(text, *arguments, path=path))

    def move(self, path: str, to: str) -> None:
        """Of a file or folder that need not exist. Either way, nothing else may have the new name."""
        folder, name = posixpath.split(to)
        holder = self.project.root / folder
        for entry in holder.iterdir() if holder.is_dir() else ():
            if entry.name.lower() == name.lower() and posixpath.join(folder, entry.name) != path:
                raise StudioError(f"{posixpath.join(folder, entry.name)} already exists, so nothing was changed.")
        if (self.project.root / path).exists():
            self.moves.append(MoveFile(path, to))

    def moved(self, path: str) -> str:
        return path_after(self.moves, path) or path

    def root_of(self, path: str) -> Node | None:
        source = self.project.sources[path]
        return source.document.root if isinstance(source, YamlSource) else parse_yaml(path, source.text).root

    def mention(self, path: str, start: int, end: int, replacement: str, sure: bool = False) -> None:
        """A sure one is replaced without asking."""
        text = self.project.sources[path].text
        line, column = line_and_column(text, start)
        line_text = text[start - column + 1 :].partition("\n")[0]
        (self._sure if sure else self._mentions).add(Mention(path, line, column, start, end, line_text, replacement))

    def find_mentions(self, paths: Iterable[str], old: str, new: str) -> None:
        """In an agent file only prose counts. In a skill, so does its body. In Python, only a quoted name or path."""
        in_code = re.compile(rf"""(?<=["'/]){re.escape(old)}(?:(?<=/)|(?=["'/]))""")
        for path in dict.fromkeys(paths):
            source = self.project.sources[path]
            if old == new or old not in source.text:
                continue
            spans, pattern = [(0, len(source.text))], in_code if path.endswith(".py") else word_pattern(old)
            if isinstance(source, AgentSource | MarkdownSource):
                spans = [(at.start, at.end) for key, at in scalars_of(source.document.root) if key in PROSE_KEYS]
            if isinstance(source, MarkdownSource):
                closing = front_matter(source.text)[1]
                spans.append((closing.end() if closing else 0, len(source.text)))
            for found in (found for span in spans for found in pattern.finditer(source.text, *span)):
                self.mention(path, *found.span(), new)

    def require_readable(self, paths: Iterable[str], word: str) -> None:
        """Refuses if the word may stand in a part of these files that cannot be read."""
        for source in (self.project.sources[path] for path in paths):
            for problem in source.problems:
                unread = source.text or word if problem.code in _UNREAD_FILE else ""
                if problem.code in _UNREAD_ENTRY:
                    entry = _ENTRY_LINES.match(source.text, line_starts(source.text)[problem.line - 1])
                    unread = entry[0] if entry else ""
                if word_pattern(word).search(unread):
                    raise StudioError(
                        f"Nothing was changed, because {source.path} may hold `{word}` in a part that cannot be read."
                        f" Mend line {problem.line} first: {problem.message}"
                    )

    def _scalar_edits(self, path: str) -> list[TextEdit]:
        values = self._scalars.get(path)
        return replace_scalars(self.project.sources[path].text, values, path) if values else []


def first_few(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def word_pattern(word: str) -> re.Pattern[str]:
    """`__` parts words too, as in `LU__crm__find`."""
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
