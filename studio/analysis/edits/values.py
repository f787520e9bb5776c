"""Lossless edits of an agent file, studio.yaml, or the front matter of a skill or reference.

Each function takes the file's text, a key path and the file's `path`, and gives the TextEdits to apply: none when the
file already says so. The path tells which keys the file has, so always give it. A StudioError names what is in the way,
such as a syntax error.

A key path is the same however an entry is written: `["tools", 0, "approve"]` and `["tools", "query", "approve"]` both
reach into `query`, `query: {…}` and `{name: query, …}`. An entry takes the long form when it gets its first option,
and the short one when it loses its last. Other uses of an anchor keep their value.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate

from msgspec.structs import replace

from studio.analysis.edits.changes import TextEdit, edited
from studio.analysis.edits.yaml import transforms
from studio.analysis.edits.yaml.nodes import plain_value, same_value, walk
from studio.analysis.edits.yaml.patch import candidate_texts, with_last_block_closed
from studio.analysis.edits.yaml.writer import quoted
from studio.errors import StudioError
from studio.project.loading.sources import front_matter
from studio.project.schema.file_types import is_markdown, record_of
from studio.project.schema.types import Choice, Either, Entry, Kind, Number, kind_under
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import KeyPath, Mapping, Node, Scalar, follow, is_unset, node_of, parse_yaml
from studio.util.diffs import diff_blocks
from studio.util.text_files import common_ends


def set_value(text: str, key_path: KeyPath, value: object, path: str = "") -> list[TextEdit]:
    """Put a plain value at a key path, making any missing keys. Of a list or mapping, only what differs is written."""

    def update(old: Node | None, kind: Kind | None) -> Node:
        if isinstance(kind, Number) and isinstance(value, float) and value.is_integer():
            new = node_of(int(value))
        else:
            new = node_of(value)
        scalar_kind = kind.scalar if isinstance(kind, Either) else kind
        if isinstance(scalar_kind, Choice) and isinstance(new, Scalar) and new.value in scalar_kind.words:
            new = replace(new, style="")  # a word such as `off` needs no quotes where it is a choice
        return transforms.reusing_old_nodes(old, new, kind)

    return _update(text, path, key_path, update)


def remove_value(text: str, key_path: KeyPath, path: str = "") -> list[TextEdit]:
    """Unset a key, or remove a list item by index or name. An emptied parent goes too, where that means the same."""
    return _update(text, path, key_path, lambda old, kind: None)


def append_item(
    text: str, key_path: KeyPath, value: object, path: str = "", index: int | None = None
) -> list[TextEdit]:
    """Add an item to the list, last or at `index`. Give an entry as `"name"` or `{"name": …, "option": …}`.

    An agent without `tools` has both built-ins, so they are written out along with its first tool.
    """

    def update(old: Node | None, kind: Kind | None) -> Node | None:
        listed = transforms.as_list(old, kind)
        item_kind = kind_under(kind, 0)
        items = list(listed.items)
        new = transforms.styled_like_neighbours(node_of(value), items, item_kind)
        if isinstance(item_kind, Entry) and plain_value(new) in map(plain_value, items):
            return old
        items.insert(len(items) if index is None else index, new)
        return replace(listed, items=items)

    return _update(text, path, key_path, update)


def rename_key(text: str, key_path: KeyPath, name: str, path: str = "") -> list[TextEdit]:
    """Give the path's last key another name. Its value and place stay."""

    def update(old: Node | None, kind: Kind | None) -> Node | None:
        mapping = transforms.as_mapping(old, kind, name)
        key, _ = _require_entry(mapping, key_path)
        if name != key.value and name in mapping.merged():
            raise StudioError(f"`{name}` is already set there.")
        if not any(item is key for item in mapping.items):  # it comes from a merge, which is written out
            mapping = transforms.with_pairs(mapping, mapping.merged().values())
        new_key = transforms.in_place_of(key, node_of(name))
        return replace(mapping, items=[new_key if item is key else item for item in mapping.items])

    return _update(text, path, key_path[:-1], update)


def move_key(text: str, key_path: KeyPath, to: KeyPath, path: str = "") -> list[TextEdit]:
    """Move a key, with its value and comments. `to` is its whole new path: `["settings", "thinking"]`."""
    old_name, new_name = str(key_path[-1]), str(to[-1])

    def transform(root: Node | None, root_kind: Kind) -> Node | None:
        old_parent, old_parent_kind = transforms.find(root, root_kind, key_path[:-1])
        key, value = _require_entry(transforms.as_mapping(old_parent, old_parent_kind, old_name), key_path)

        def insert(parent: Node | None, kind: Kind | None) -> Node:
            mapping = transforms.as_mapping(parent, kind, new_name)
            for name in (new_name, old_name):
                if name in mapping.merged():
                    raise StudioError(f"`{_dotted([*to[:-1], name])}` is already set.")
            pairs = mapping.pairs()
            pairs.insert(transforms.insertion_index(pairs, transforms.container_kind(kind), new_name), (key, value))
            return transforms.with_pairs(mapping, pairs)

        without_key = transforms.updated(root, root_kind, key_path, lambda old, kind: None)
        return transforms.updated(without_key, root_kind, to[:-1], insert)

    # The key moves under its old name, since only an unchanged entry keeps its lines.
    moved = edited(text, _transform_text(text, path, key_path, transform))
    if to[-1] != key_path[-1]:
        moved = edited(moved, rename_key(moved, [*to[:-1], key_path[-1]], new_name, path))
    return edits_between(path, text, moved)


def replace_scalars(text: str, values: dict[int, str], path: str = "") -> list[TextEdit]:
    """Give new text to the scalars, keys too, that start at these offsets, such as `Reference.start`.

    Each keeps its quotes and anchor. This is for renaming, so here an anchor's other uses do follow.
    """
    root = _parse_or_raise(text, path)
    if root is None:
        return []
    edits = []
    for node in walk(root):
        if isinstance(node, Scalar) and node.start in values and node.end > node.start:
            old = text[node.start : node.end].rstrip()
            anchor = f"&{node.anchor} " if node.anchor else ""
            new = anchor + quoted(values[node.start], node.style, flow=True)
            if new != old:
                edits.append(TextEdit(path, node.start, node.start + len(old), new, base=text))
    return edits


def edits_between(path: str, old: str, new: str) -> list[TextEdit]:
    """Small edits that turn one text into the other, so that a cursor elsewhere stays put.

    The lines that differ are found first, and each run of them is then cut down to the characters that differ.
    """
    common_start, _ = common_ends(old, new)
    first_line = old.rfind("\n", 0, common_start) + 1
    old_lines = old[first_line:].splitlines(keepends=True)
    new_lines = new[first_line:].splitlines(keepends=True)
    offsets = list(accumulate(map(len, old_lines), initial=first_line))
    edits = []
    for block in diff_blocks(old_lines, new_lines, exact=True):
        if block.changed:
            before, after = "".join(block.old), "".join(block.new)
            prefix, suffix = common_ends(before, after)
            start = offsets[block.old_start]
            replacement = after[prefix : len(after) - suffix]
            edits.append(TextEdit(path, start + prefix, start + len(before) - suffix, replacement, base=old))
    return edits


def _require_entry(mapping: Mapping, key_path: KeyPath) -> tuple[Scalar, Node]:
    entry = mapping.merged().get(str(key_path[-1]))
    if entry is None:
        raise StudioError(f"There is no `{_dotted(key_path)}`.")
    return entry


def _dotted(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def _update(text: str, path: str, key_path: KeyPath, update: transforms.Update) -> list[TextEdit]:
    return _transform_text(text, path, key_path, lambda root, kind: transforms.updated(root, kind, key_path, update))


def _parse_or_raise(text: str, path: str) -> Node | None:
    """The root of a YAML file or of front matter. Raises StudioError for a syntax error."""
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


def _transform_text(
    text: str, path: str, key_path: KeyPath, transform: Callable[[Node | None, Kind], Node | None]
) -> list[TextEdit]:
    """Change a file's tree, and return the edits of the first candidate text that reads back as the changed tree."""
    _parse_or_raise(text, path)
    yaml_text, body = _split_off_body(text, path)
    # A file without a final line break is tried as it is, and only then with one added.
    closed_text = with_last_block_closed(yaml_text, parsed(path, yaml_text).root)
    for old_text in dict.fromkeys([yaml_text, closed_text]):
        root = parsed(path, old_text).root
        wanted = transform(root, record_of(path)) or Mapping(0, 0, [])
        if wanted is root or (root is None and not plain_value(wanted)):
            return []
        for candidate in _candidates(old_text, root, follow(wanted)):
            result = parsed(path, candidate)
            if not result.error and same_value(_or_empty(result.root), wanted):
                return edits_between(path, text, candidate + body)
    raise StudioError(
        f"`{_dotted(key_path)}` cannot be changed without disturbing the rest of {path or 'the file'}. Edit it as text."
    )


def _split_off_body(text: str, path: str) -> tuple[str, str]:
    """A file's YAML and what follows it. Markdown without front matter gets an empty one."""
    if not is_markdown(path):
        return text, ""
    _, closing = front_matter(text)
    if closing is None:
        return "---\n", f"---\n{text}"
    return text[: closing.start()], text[closing.start() :]


def _candidates(text: str, root: Node | None, wanted: Node) -> Iterator[str]:
    """Like `candidate_texts`, but also for a text without a final line break, which stays without one if it can."""
    if not text or text.endswith("\n"):
        yield from candidate_texts(text, root, wanted, fallbacks=True)
        return
    for candidate in candidate_texts(f"{text}\n", root, wanted, fallbacks=False):
        yield candidate.removesuffix("\n")
        yield candidate
