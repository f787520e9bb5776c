"""A form for a tool's arguments, made from its JSON Schema."""

from collections.abc import Mapping
from typing import Any

from msgspec import DecodeError, json
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QBoxLayout, QComboBox, QLineEdit, QWidget

from studio.core.json_values import JsonObject, as_text
from studio.errors import StudioError
from studio.ui.debug.step_editor import TextField
from studio.ui.widgets import ElidedLabel, Label, column, picker, row
from studio.util.wording import one_line

_LEFT_OUT = object()
_NOT_SET = "Not set"
_MOST_FIELDS = 60  # a tool with more parameters is edited as JSON


def add_titled(layout: QBoxLayout, title: str, hint: str, field: QWidget, about: str = "") -> None:
    """Append a field, under its title and a hint."""
    label = Label(title, "strong")
    label.setBuddy(field)
    field.setAccessibleName(title)
    aside = ElidedLabel(hint, "muted")
    heading = row(label, aside, margins=(0, 6, 0, 0))
    heading.setStretchFactor(aside, 1)
    layout.addLayout(heading)
    if about:
        layout.addWidget(Label(one_line(about, 240), "small", wrap=True))
    layout.addWidget(field)


def has_fields(schema: Mapping[str, Any]) -> bool:
    """Whether a form with one field for each parameter suits the schema."""
    properties = schema.get("properties") or {}
    takes_anything = not properties and schema.get("additionalProperties") not in (None, False)
    return len(properties) <= _MOST_FIELDS and not takes_anything


class ArgumentForm(QWidget):
    """One field for each parameter. An empty field leaves its argument out."""

    changed = Signal()
    submitted = Signal()

    def __init__(self, schema: Mapping[str, Any], given: JsonObject) -> None:
        super().__init__()
        layout = column(spacing=4)
        self.setLayout(layout)
        required = schema.get("required") or ()
        self._parameters: list[_Parameter] = []
        for name, described in (schema.get("properties") or {}).items():
            parameter = _Parameter(name, described, name in required, given.get(name, _LEFT_OUT))
            self._parameters.append(parameter)
            editor = parameter.editor
            add_titled(layout, name, parameter.hint, editor, parameter.about)
            if isinstance(editor, QComboBox):
                editor.currentIndexChanged.connect(self.changed)
            else:
                editor.textChanged.connect(self.changed)
            if isinstance(editor, TextField):
                editor.submitted.connect(self.submitted)
        if not self._parameters:
            layout.addWidget(Label("It takes no arguments.", "muted"))

    def arguments(self) -> JsonObject:
        """Read the fields. Raises StudioError for one that cannot be read."""
        values = {parameter.name: parameter.value() for parameter in self._parameters}
        return {name: value for name, value in values.items() if value is not _LEFT_OUT}


class JsonArguments(TextField):
    """All arguments as one JSON object."""

    def __init__(self, given: JsonObject) -> None:
        super().__init__("Arguments", json.format(json.encode(given)).decode(), code=True, min_lines=6)

    def arguments(self) -> JsonObject:
        """Read the text. Raises StudioError unless it is a JSON object."""
        try:
            return json.decode(self.text.strip() or "{}", type=JsonObject)
        except DecodeError as error:
            raise StudioError(f"The arguments must be a JSON object. {error}") from None


class _Parameter:
    """One parameter, with the editor that suits its type."""

    def __init__(self, name: str, described: object, required: bool, given: object) -> None:
        schema = _without_null(described) if isinstance(described, dict) else {}  # a schema may also be `true`
        self.name = name
        self._required = required
        self._type = schema.get("type") if isinstance(schema.get("type"), str) else None
        self._choices = [True, False] if self._type == "boolean" else list(schema.get("enum") or ())
        kind = self._type or ("choice" if self._choices else "text or JSON")
        self.hint = ", ".join([kind, "required" if required else "optional"])
        self.about = str(schema.get("description") or "")
        default = as_text(schema["default"]) if "default" in schema else ""
        self.editor = self._make_editor("" if given is _LEFT_OUT else as_text(given), default)

    def value(self) -> Any:
        editor = self.editor
        if isinstance(editor, QComboBox):
            return [_LEFT_OUT, *self._choices][editor.currentIndex()]
        text = editor.text if isinstance(editor, TextField) else editor.text()
        if self._type == "string":
            return text if text or self._required else _LEFT_OUT
        if not text.strip():
            return _LEFT_OUT
        try:
            return json.decode(text)
        except DecodeError as error:
            if self._type in ("array", "object"):
                raise StudioError(f"`{self.name}` must be JSON. {error}") from None
            return text  # the tool's own check says what is wrong with it, as it would to a model

    def _make_editor(self, text: str, default: str) -> QComboBox | QLineEdit | TextField:
        if self._choices:
            return picker([_NOT_SET, *map(as_text, self._choices)], text or _NOT_SET)
        if self._type in ("integer", "number"):
            return QLineEdit(text, placeholderText=default)
        if self._type in ("array", "object"):
            return TextField(self.name, text, default or ("[…]" if self._type == "array" else "{…}"), code=True)
        return TextField(self.name, text, default, min_lines=1)


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Give the schema of `X` for that of `X | None`."""
    kinds = schema.get("type")
    if isinstance(kinds, list):
        others = [kind for kind in kinds if kind != "null"]
        return schema | {"type": others[0] if len(others) == 1 else None}
    branches = [branch for branch in schema.get("anyOf") or () if branch != {"type": "null"}]
    if len(branches) == 1 and isinstance(branches[0], dict):
        return branches[0] | schema
    return schema
