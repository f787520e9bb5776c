"""One edit in a form: the text that a person entered, read by its key's type."""

from collections.abc import Iterable

from studio.analysis.edits.changes import Change
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.values import remove_value, set_value
from studio.analysis.edits.yaml.transforms import container_kind, read_alone
from studio.errors import StudioError
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem
from studio.project.schema.file_types import is_markdown, record_of
from studio.project.schema.reader import FLAGS, read_document
from studio.project.schema.types import (
    Choice,
    Either,
    Entry,
    Flag,
    Json,
    Kind,
    ListOf,
    Name,
    Number,
    ObjectType,
    Text,
    home_of,
    kind_under,
    record_in,
    split_at_commas,
)
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import KeyPath, Node, Scalar, Sequence, node_of, parse_yaml
from studio.util.spelling import did_you_mean
from studio.util.text_files import normalize


def set_from_text(project: ProjectSnapshot, path: str, key_path: KeyPath, entered: str) -> Change:
    """Set a key from entered text, or unset it if that is empty. A list or mapping is entered as YAML: `[a, b]`.

    Raises StudioError for an unknown key, a value that does not fit, or a file with a syntax error.
    """
    source = project.sources[path]
    key = ".".join(map(str, key_path))
    for problem in source.problems:
        if problem.code in ("unreadable-file", "limit-exceeded"):
            raise StudioError(f"{path}: {problem.message}")
    steps, kind = _resolve_path(record_of(path), key_path)
    plan = Refactoring(project, f"{'Set' if entered else 'Unset'} {key}")
    if entered:
        plan.edit(path, set_value, steps, parse_form_text(kind, key, entered))
    else:
        _unset(plan, path, steps)
    if is_markdown(path):
        return plan.change()
    known = _key_conflicts(source.text, source.problems)
    new_text = plan.text_of(path)
    _, problems = read_document(parse_yaml(path, new_text), record_of(path))
    for conflicting_key, problem in _key_conflicts(new_text, problems).items():
        if conflicting_key not in known:
            raise StudioError(problem.message)
    return plan.change()


def _key_conflicts(text: str, problems: Iterable[Problem]) -> dict[str, Problem]:
    """The first Problem about keys that exclude each other, for each key that such a Problem points at."""
    conflicts: dict[str, Problem] = {}
    for problem in problems:
        if problem.code == "conflicting-keys":
            line = text.split("\n")[problem.line - 1]
            conflicts.setdefault(line[problem.column - 1 : problem.end_column - 1], problem)
    return conflicts


def _unset(plan: Refactoring, path: str, steps: KeyPath) -> None:
    """Remove a key. A `sub_agents` item that is left with only its name may go too."""
    from studio.analysis.edits.structure import ROUTE_KEYS, unset_options, written_entries

    match steps, plan.project.node_at(path):
        case ["sub_agents", entry, str(key)], AgentNode() as parent if key in ROUTE_KEYS:
            for index, values in written_entries(parent, entry):
                if key in values:
                    unset_options(plan, parent, index, values, [key])
                    return
    plan.edit(path, remove_value, steps)


def _resolve_path(record: ObjectType, key_path: KeyPath) -> tuple[KeyPath, Kind]:
    """The key path with list positions as numbers, and the kind at its end. Raises StudioError for an unknown key."""
    kind: Kind = record
    steps: list[str | int] = []
    for step in key_path:
        container = container_kind(kind)
        inner = Text() if str(step).startswith("x-") else kind_under(kind, step)
        if inner is None or step == "":
            inside = record_in(kind) if isinstance(container, ObjectType | Entry) else None
            hint = _spelling_hint(str(step), inside) if inside else ""
            raise StudioError(f"There is no key `{'.'.join(map(str, [*steps, step]))}`.{hint}")
        steps.append(int(step) if isinstance(container, ListOf) and str(step).isdecimal() else step)
        kind = inner
    return steps, kind


def _spelling_hint(name: str, record: ObjectType) -> str:
    home = home_of(name, record)
    if home and home.under is None:
        return f" Did you mean `{home.name}`?"
    if home and home.under and isinstance(record.keys[home.under].kind, ObjectType):
        return f" Did you mean `{home.under}.{home.name}`?"
    return did_you_mean(name, record.keys)


def parse_form_text(kind: Kind, key: str, entered: str) -> object:
    """Read entered text as the plain value for `set_value`. Raises StudioError with what the key takes."""
    node = _node_from_text(kind, key, normalize(entered) if "\r" in entered else entered)
    value, problems = read_alone(node, kind, key)
    for problem in problems:
        if problem.severity == "error":
            raise StudioError(problem.message)
    if value is None and not isinstance(kind, Json):
        raise StudioError(f"`{key}` needs a value. Give an empty one to unset it.")
    return value


def _node_from_text(kind: Kind, key: str, entered: str) -> Node:
    text = Scalar(0, 0, entered, '"')
    if isinstance(kind, Text | Name | Flag | Number | Choice):
        return text
    document = parse_yaml("", entered)
    root = None if document.error else document.root
    if isinstance(kind, ListOf) and kind.command_line:
        return root if isinstance(root, Sequence) else text
    if isinstance(kind, Either):
        if isinstance(kind.scalar, Text):  # prose may well look like YAML
            return root if isinstance(root, Sequence) and root.flow else text
        words = kind.scalar.words if isinstance(kind.scalar, Choice) else FLAGS
        if entered.strip().lower() in words:
            return text
    if root is None:
        raise StudioError(f"`{key}`: {document.error.message if document.error else 'the value is empty.'}")
    if isinstance(container_kind(kind), ListOf) and isinstance(root, Scalar):
        return node_of(split_at_commas(root.value))
    return root
