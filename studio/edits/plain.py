"""Values as plain data, without their positions."""

from typing import Any

from studio.project.kinds import Key, Kind, Record, Word
from studio.project.problems import Problem
from studio.project.reading import read_document
from studio.project.yaml_tree import Document, Mapping, Node, node_of


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.text if isinstance(value, Word) else value


def read_alone(node: Node, kind: Kind, key: str = "value") -> tuple[Any, list[Problem]]:
    """One node read as that kind, and what is wrong with it. None when it is unset or does not fit."""
    document = Document("", "", Mapping(0, 0, [node_of(key), node]))
    values, problems = read_document(document, Record("", {key: Key(kind, "")}))
    return _plain(values.get(key)), problems
