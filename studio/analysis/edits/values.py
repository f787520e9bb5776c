"""Lossless edits of an agent file, studio.yaml, or the front matter of a skill or reference.

Each function takes the file's text, a key path and the file's `path`, and gives the TextEdits to apply: none when the
file already says so. The path tells which keys the file has, so always give it. A StudioError names what is in the way,
such as a syntax error.

A key path is the same however an entry is written: `["tools", 0, "approve"]` and `["tools", "query", "approve"]` both
reach into `query`, `query: {…}` and `{name: query, …}`. An entry takes the long form when it gets its first option,
and the short one when it loses its last. Other uses of an anchor keep their value.
"""

from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import accumulate

from msgspec.structs import replace

from studio.analysis.edits.changes import TextEdit, edited
from studio.analysis.edits.yaml import transforms
from studio.analysis.edits.yaml.patch import attempts, plain_value, same_value, walk, with_last_block_closed
from studio.analysis.edits.yaml.writer import quoted
from studio.errors import StudioError
from studio.project.loading.sources import front_matter
from studio.project.schema.file_types import is_markdown, record_of
from studio.project.schema.types import Choice, Either, Entry, Kind, Number, kind_under
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import KeyPath, Mapping, Node, Scalar, follow, is_unset, node_of, parse_yaml
from studio.util.text_files import common_ends


def set_value(text: str, key_path: KeyPath, value: object, path: str = "") -> list[TextEdit]:
    """Puts a plain value there, making any missing keys. Of a list or mapping, only what differs is written."""

    def update(old: Node | None, kind: Kind | None) -> Node:
        new = node_of(int(value) if isinstance(kind, Number) and isinstance(value, float) and value % 1 == 0 else value)
        scalar = kind.scalar if isinstance(kind, Either) else kind
        if isinstance(scalar, Choice) and isinstance(new, Scalar) and new.value in scalar.words:
            new = replace(new, style="")
        return transforms.adopted(old, new, kind)

    return _update(text, path, key_path, update)


def remove_value(text: str, key_path: KeyPath, path: str = "") -> list[TextEdit]:
    """Unsets a key, or removes a list item by index or name. An emptied parent goes too, where that means the same."""
    return _update(text, path, key_path, lambda old, kind: None)


def append_item(
    text: str, key_path: KeyPath, value: object, path: str = "", index: int | None = None
) -> list[TextEdit]:
    """Adds an item to the list, last or at `index`. Give an entry as `"name"` or `{"name": …, "option": …}`.

    An agent without `tools` has both built-ins, so they are written out along with its first tool.
    """

    def update(old: Node | None, kind: Kind | None) -> Node | None:
        listed, item_kind = transforms.as_list(old, kind), kind_under(kind, 0)
        items = list(listed.items)
        new = transforms.like_neighbours(node_of(value), items, item_kind)
        if isinstance(item_kind, Entry) and plain_value(new) in map(plain_value, items):
            return old
        items.insert(len(items) if index is None else index, new)
        return replace(listed, items=items)

    return _update(text, path, key_path, update)


def rename_key(text: str, key_path: KeyPath, name: str, path: str = "") -> list[TextEdit]:
    """Gives the path's last key another name. Its value and place stay."""

    def update(old: Node | None, kind: Kind | None) -> Node | None:
        mapping = transforms.as_mapping(old, kind, name)
        key, _ = _entry(mapping, key_path)
        if name != key.value and name in mapping.merged():
            raise StudioError(f"`{name}` is already set there.")
        written = mapping.items
        if not any(item is key for item in written):  # it comes from a merge
            written = [part for pair in mapping.merged().values() for part in pair]
        return replace(
            mapping, items=[transforms.at_place_of(key, node_of(name)) if at is key else at for at in written]
        )

    return _update(text, path, key_path[:-1], update)


def move_key(text: str, key_path: KeyPath, to: KeyPath, path: str = "") -> list[TextEdit]:
    """Moves a key, with its value and comments. `to` is its whole new path: `["settings", "thinking"]`."""

    def transform(root: Node | None, kind: Kind) -> Node | None:
        taken: list[tuple[Scalar, Node]] = []

        def note(old: Node | None, kind: Kind | None) -> Node | None:
            taken.append(_entry(transforms.as_mapping(old, kind, str(key_path[-1])), key_path))
            return old

        def put(old: Node | None, kind: Kind | None) -> Node:
            name, (key, value) = str(to[-1]), taken[0]
            mapping = transforms.as_mapping(old, kind, name)
            for there in {name, key.value} & mapping.merged().keys():
                raise StudioError(f"`{_dotted([*to[:-1], there])}` is already set.")
            at = 2 * transforms.place_for(mapping.pairs(), kind.other if isinstance(kind, Either) else kind, name)
            return replace(mapping, items=[*mapping.items[:at], key, value, *mapping.items[at:]])

        transforms.updated(root, kind, key_path[:-1], note)
        return transforms.updated(transforms.updated(root, kind, key_path, lambda old, kind: None), kind, to[:-1], put)

    moved = edited(text, _edit(text, path, _dotted(key_path), transform))
    if to[-1] != key_path[-1]:
        moved = edited(moved, rename_key(moved, [*to[:-1], key_path[-1]], str(to[-1]), path))
    return edits_between(path, text, moved)


def replace_scalars(text: str, values: dict[int, str], path: str = "") -> list[TextEdit]:
    """Gives new text to the scalars, keys too, that start at these offsets, such as `Reference.start`.

    Each keeps its quotes and anchor. This is for renaming, so here an anchor's other uses do follow.
    """
    root, edits = _root_of(text, path), []
    for node in walk(root) if root else ():
        if isinstance(node, Scalar) and node.start in values and node.end > node.start:
            end = node.start + len(text[node.start : node.end].rstrip())
            anchor = f"&{node.anchor} " if node.anchor else ""
            edits.append(TextEdit(path, node.start, end, anchor + quoted(values[node.start], node.style, True), text))
    return [edit for edit in edits if text[edit.start : edit.end] != edit.text]


def edits_between(path: str, old: str, new: str) -> list[TextEdit]:
    """Small edits that turn one text into the other, so that a cursor elsewhere stays put."""
    head = old.rfind("\n", 0, common_ends(old, new)[0]) + 1
    olds, news = old[head:].splitlines(keepends=True), new[head:].splitlines(keepends=True)
    while olds and news and olds[-1] == news[-1]:
        olds.pop()
        news.pop()
    starts, edits = list(accumulate(map(len, olds), initial=head)), []
    for tag, start, stop, new_start, new_stop in SequenceMatcher(None, olds, news).get_opcodes():
        if tag != "equal":
            before, after = "".join(olds[start:stop]), "".join(news[new_start:new_stop])
            lead, tail = common_ends(before, after)
            edits.append(
                TextEdit(path, starts[start] + lead, starts[stop] - tail, after[lead : len(after) - tail], old)
            )
    return edits


def _entry(mapping: Mapping, key_path: KeyPath) -> tuple[Scalar, Node]:
    if (found := mapping.merged().get(str(key_path[-1]))) is None:
        raise StudioError(f"There is no `{_dotted(key_path)}`.")
    return found


def _dotted(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def _update(text: str, path: str, key_path: KeyPath, update: transforms.Update) -> list[TextEdit]:
    return _edit(text, path, _dotted(key_path), lambda root, kind: transforms.updated(root, kind, key_path, update))


def _root_of(text: str, path: str) -> Node | None:
    end = None
    if is_markdown(path):
        opening, closing = front_matter(text)
        if opening and not closing:
            raise StudioError(f"{path}: the front matter is not closed. End it with a `---` line.")
        end = closing.start() if closing else 0
    document = parsed(path, text) if end is None else parse_yaml(path, text, end)
    if document.error:
        raise StudioError(f"{path or 'The file'}, line {document.error.line}: {document.error.message}")
    return document.root


def _or_empty(root: Node | None) -> Node:
    return Mapping(0, 0, []) if root is None or is_unset(root) else root


def _edit(text: str, path: str, key: str, transform: Callable[[Node | None, Kind], Node | None]) -> list[TextEdit]:
    _root_of(text, path)
    head, tail = text, ""
    if is_markdown(path):
        closing = front_matter(text)[1]
        head, tail = (text[: closing.start()], text[closing.start() :]) if closing else ("---\n", f"---\n{text}")
    for start in dict.fromkeys([head, with_last_block_closed(head, parsed(path, head).root)]):
        root = parsed(path, start).root
        wanted = transform(root, record_of(path)) or Mapping(0, 0, [])
        if wanted is root:
            return []
        if root is None and not plain_value(wanted):
            return []
        unended = start[-1:] not in ("", "\n")
        for attempt in attempts(start + "\n" * unended, root, follow(wanted), hard=start != head or not unended):
            for new in (attempt.removesuffix("\n"), attempt) if unended else (attempt,):
                result = parsed(path, new)
                if not result.error and same_value(_or_empty(result.root), wanted):
                    return edits_between(path, text, new + tail)
    raise StudioError(
        f"`{key}` cannot be changed without disturbing the rest of {path or 'the file'}. Edit it as text."
    )
