"""From a key of the table to its field: title, help, editor, where its value comes from, and its Problems."""

from collections.abc import Iterable
from functools import partial
from typing import Literal

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio.analysis.ide.live_values import FieldPath
from studio.core.usage import estimate_tokens
from studio.project.problems import Problem
from studio.project.schema.types import (
    Choice,
    Either,
    Entry,
    Flag,
    Json,
    Key,
    ListOf,
    MapOf,
    Name,
    Number,
    ObjectType,
    Text,
)
from studio.ui.form import lists
from studio.ui.form.model import FormModel
from studio.ui.form.model_view import tokens
from studio.ui.form.notes import FieldProblems
from studio.ui.form.parts import discard
from studio.ui.form.picker import ask_for_name
from studio.ui.form.scalars import ChoiceEditor, LineEditor, MultilineEditor, NameEditor, Switch, ValueEditor
from studio.ui.form.sub_agents import SubAgents
from studio.ui.form.titles import title_of
from studio.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, column, plain_tooltip, quoted_names, row

TitleStyle = Literal["full", "brief", "untitled"]  # `brief` has the help on the title's line
_SPACING = 12
_MADE_AT_ONCE = 6  # fields; the rest follow between events
_MOST_OPEN = 3  # a map with more entries shows them folded


class FormField(QWidget, ValueEditor):
    def __init__(self, sheet: FormModel, at: FieldPath, key: Key, title_style: TitleStyle) -> None:
        super().__init__()
        self.sheet, self.at, self._key = sheet, at, key
        title, help = title_of(str(at[-1])), quoted_names(key.help).replace("Set to false", "Untick")
        self.editor = _editor_for(sheet, at, key)
        self._switched = isinstance(self.editor, Switch | SwitchWithOptions)
        self._help = help[:1].lower() + help[1:].partition(". ")[0].rstrip(".") if title_style == "brief" else ""
        self.aside = ElidedLabel("", "muted")
        self.aside.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.reset = Button("Reset", "link", on_click=self._reset)
        self.reset.setAccessibleName(f"Reset {title}")
        self._place: tuple[str, int] | None = None
        self._open = Button("Open", "link", on_click=self._open_place)
        self._open.setAccessibleName(f"Open {title}")
        self.notes = FieldProblems(sheet)
        control = self.editor.switch if isinstance(self.editor, SwitchWithOptions) else self.editor.widget
        control.setAccessibleName(title)
        control.setAccessibleDescription(help)
        heading = control if self._switched else Label(title, "strong")
        top = row(heading, self.aside, self._open, self.reset, spacing=5)
        top.setStretchFactor(self.aside, 1)
        top.addStrut(self.fontMetrics().height() + 2)  # so that Reset comes and goes without moving anything
        for part in (heading, self.aside):
            part.setToolTip(plain_tooltip(f"{at[-1]}\n{help}"))
        self._top = Frame("", top)
        if title_style == "untitled":
            self._top.hide()
        parts = column(self._top, spacing=8 if isinstance(self.editor, FieldGroup) else 4)
        if title_style != "brief":
            parts.addWidget(Label(help, "small", wrap=True))
        if self.editor.widget is not heading:
            parts.addWidget(self.editor.widget)
        parts.addWidget(self.notes)
        self.setLayout(parts)

    def refresh(self, rival: str = "") -> None:
        """`rival` is a key that is set and excludes this one."""
        sheet, at = self.sheet, self.at
        self.editor.refresh()
        self.editor.widget.setEnabled(not rival)
        is_set, inherited = sheet.now.is_set(at), sheet.inherited(at)
        if rival:
            aside = f"not while {title_of(rival)} is set"
        elif inherited:
            above = inherited.name
            value = sheet.default_text(at)
            replaced = f"overrides {above}" if isinstance(sheet.default(at), bool) else f"replaces {value} of {above}"
            aside = replaced if is_set else f"inherited from {above}"
        elif at == ("system_prompt",) and is_set:
            aside = tokens(estimate_tokens(len(str(sheet.now.written(at)).encode(errors="replace"))))
        else:
            aside = self._help
        self._place = sheet.definition_of(sheet.now.written(at)) if isinstance(self.editor, NameEditor) else None
        self._open.setVisible(self._place is not None)
        self.aside.setText(aside and f"· {aside}")
        # Emptying resets text; these have no such way, or need one to go back to what they inherit.
        resettable = self._key.inherited or (self._key.default_text and isinstance(self._key.kind, ListOf))
        self.reset.setVisible(is_set and bool(resettable or isinstance(self.editor, NameEditor | ChoiceOrListEditor)))
        problems = [problem for problem in sheet.problems(at) if not self.editor.shows(problem)]
        self.notes.show_problems(problems, self.editor.validation_error)

    def _open_place(self) -> None:
        if self._place:
            self.sheet.services.navigator.open_location(*self._place)

    def _reset(self) -> None:
        self.reset.setFocus()  # a click does not, and the form would scroll to whatever follows the old focus
        self.focusNextChild()
        self.sheet.remove(self.at)


class FieldGroup(QWidget, ValueEditor):
    """Keys of one record. A field is made when it is first shown."""

    def __init__(
        self,
        sheet: FormModel,
        at: FieldPath,
        record: ObjectType,
        names: Iterable[str] = (),
        title_style: TitleStyle = "full",
    ) -> None:
        """Without `names`, all keys are there, and those that are neither common nor set fold away."""
        super().__init__()
        self.sheet, self.at, self._record, self._title_style = sheet, at, record, title_style
        self._names = list(names) or sorted(record.keys, key=lambda name: not record.keys[name].common)
        common = {name for name, key in record.keys.items() if key.common}
        self._folded = set(self._names) - common if common and not names else set()
        self.fields: dict[str, FormField] = {}
        self._path, self._kept = "", set[str]()
        self._more = Button("Show more", "link", on_click=sheet.changed.emit)
        self._more.setCheckable(True)
        self._parts = column(spacing=_SPACING)
        self._parts.addWidget(self._more, alignment=Qt.AlignmentFlag.AlignLeft)
        self.setLayout(self._parts)

    def refresh(self) -> None:
        sheet = self.sheet
        given = {name for name in self._record.keys if sheet.now.is_set((*self.at, name))}
        if self._path != sheet.path:
            self._path, self._kept = sheet.path, set()
        self._kept |= given | {name for name in self._folded if sheet.inherited((*self.at, name))}
        pairs = [pair for one, other in self._record.exclusive for pair in ((one, other), (other, one))]
        rivals = {name: rival for name, rival in pairs if rival in given and name not in given}
        barred = {name for name in rivals if not self._record.keys[name].common}
        if not self.at and sheet.agent and sheet.agent.parent_id:
            barred |= {"planning"} - self._kept  # only a top-level agent can plan
        folded = self._folded - self._kept - barred
        hidden = barred if self._more.isChecked() else barred | folded
        self._more.set_title("Show fewer" if self._more.isChecked() else f"Show {len(folded)} more")
        self._more.setVisible(bool(folded))
        self._parts.setEnabled(False)  # or the whole form is laid out again for each field that appears
        waiting = [name for name in self._names if name not in hidden and name not in self.fields][_MADE_AT_ONCE:]
        if waiting:
            QTimer.singleShot(1, self, self.sheet.changed.emit)
        for name in self._names:
            if name not in hidden and name not in waiting:
                self._field(name).refresh(rivals.get(name, ""))
            if name in self.fields:
                self.fields[name].setVisible(name not in hidden)
        self._parts.setEnabled(True)

    def make_all(self) -> None:
        """Ahead of the first file, which is enough work for one frame without this."""
        for name in self._names:
            if name not in self.fields:
                self._field(name).hide()

    def shows(self, problem: Problem) -> bool:
        return any(problem in self.sheet.problems(field.at) for field in self.fields.values() if not field.isHidden())

    def _field(self, name: str) -> FormField:
        if name not in self.fields:
            field = self.fields[name] = FormField(
                self.sheet, (*self.at, name), self._record.keys[name], self._title_style
            )
            self._parts.insertWidget(sorted(self.fields, key=self._names.index).index(name), field)
        return self.fields[name]


class SwitchWithOptions(Frame, ValueEditor):
    """`true`, or options. The switch stands in its field's title."""

    def __init__(self, sheet: FormModel, at: FieldPath, kind: ObjectType | MapOf) -> None:
        super().__init__("nested")
        self.sheet, self.at, self._kind = sheet, at, kind
        self.switch = Switch(sheet, at, title_of(str(at[-1])))
        self._options: ValueEditor | None = None
        self._parts = column(margins=(10, 4, 0, 0))
        self.setLayout(self._parts)

    def refresh(self) -> None:
        kind = self._kind
        keeps_options = isinstance(kind, ObjectType) and "enabled" in kind.keys
        has_options = isinstance(self.sheet.now.written(self.at), dict)
        self.switch.at = (*self.at, "enabled") if keeps_options and has_options else self.at
        self.switch.refresh()
        if self.switch.isChecked():
            if self._options is None:
                self._options = _nested(self.sheet, self.at, kind, "enabled")
                self._parts.addWidget(self._options.widget)
            self._options.refresh()
        self.setVisible(self.switch.isChecked())

    def shows(self, problem: Problem) -> bool:
        return self.switch.isChecked() and self._options is not None and self._options.shows(problem)


class ChoiceOrListEditor(QWidget, ValueEditor):
    """One of a few words, or a list."""

    def __init__(self, sheet: FormModel, at: FieldPath, words: Choice, listed: ListOf) -> None:
        super().__init__()
        self._editors = ChoiceEditor(sheet, at, words), lists.TextList(sheet, at, listed.item)
        self._editors[0].setAccessibleName(title_of(str(at[-1])))
        self.setLayout(column(*self._editors, spacing=4))

    def refresh(self) -> None:
        for editor in self._editors:
            editor.refresh()


class MapEditor(QWidget, ValueEditor):
    """Names of the author's choice, each with a value or with keys of its own."""

    def __init__(self, sheet: FormModel, at: FieldPath, kind: MapOf) -> None:
        super().__init__()
        self.sheet, self.at, self._kind = sheet, at, kind
        self._entries: dict[str, _MapEntry] = {}
        self._add = Button("+ Add", "link", on_click=self._ask)
        self._add.setAccessibleName(f"Add to {title_of(str(at[-1]))}")
        self._inherited = Label("", "muted", wrap=True)
        self._parts = column(self._inherited, row(self._add, STRETCH), spacing=8)
        self.setLayout(self._parts)

    def refresh(self) -> None:
        names = self.sheet.now.keys_in(self.at)
        inherited = self._inherited_entries()
        self._inherited.setText("\n".join(f"{name}: {value}" for name, value in inherited.items()))
        self._inherited.setVisible(bool(inherited))
        for name in self._entries.keys() - set(names):
            discard(self._entries.pop(name))
        for index, name in enumerate(names):
            if name not in self._entries:
                self._entries[name] = _MapEntry(self.sheet, (*self.at, name), self._kind, len(names) <= _MOST_OPEN)
                self._parts.insertWidget(index, self._entries[name])
            self._entries[name].refresh()

    def shows(self, problem: Problem) -> bool:
        return any(problem in self.sheet.problems((*self.at, name)) for name in self._entries)

    def _ask(self) -> None:
        ask_for_name(self._add, self.sheet.now.keys_in(self.at), self._create)

    def _inherited_entries(self) -> dict[str, object]:
        """The entries that hold from above, while this file sets none."""
        if self.sheet.inherited(self.at) and not self.sheet.now.is_set(self.at):
            return dict(self.sheet.default(self.at))
        return {}

    def _create(self, name: str) -> None:
        blank: object = "" if isinstance(self._kind.value, Text) else {}
        if inherited := self._inherited_entries():  # the file's own map replaces them, so it starts as their copy
            done = self.sheet.set(self.at, {**inherited, name: inherited.get(name, blank)})
        else:
            done = self.sheet.set((*self.at, name), blank)
        if done:
            self._entries[name].enter()


class _MapEntry(QWidget):
    def __init__(self, sheet: FormModel, at: FieldPath, kind: MapOf, is_open: bool) -> None:
        super().__init__()
        self._sheet, self._at, self._kind = sheet, at, kind
        self._editor: ValueEditor | None = None
        self._title = Button(str(at[-1])[:60], "flat", on_click=self._toggle)
        self._title.setProperty("tone", "text")
        self._is_open = is_open or isinstance(kind.value, Text)
        rename = Button("Rename…", "link", on_click=lambda: sheet.services.refactorings.rename_entry(sheet.path, at))
        rename.setAccessibleName(f"Rename {at[-1]}")
        remove = Button(f"Remove {at[-1]}", "icon", icon="close", on_click=partial(sheet.remove, at))
        self._notes = FieldProblems(sheet)
        self._parts = column(margins=(10, 2, 0, 4))
        self._body = Frame("nested", self._parts)
        self.setLayout(column(row(self._title, STRETCH, rename, remove), self._notes, self._body, spacing=4))

    def refresh(self) -> None:
        sheet, at, kind = self._sheet, self._at, self._kind.value
        self._title.set_icon("chevron-down" if self._is_open else "chevron-right")
        problems = sheet.problems(at)
        if self._is_open:
            if self._editor is None:
                self._editor = (
                    FieldGroup(sheet, at, kind)
                    if isinstance(kind, ObjectType)
                    else LineEditor(sheet, at, kind, stays=True)
                )
                self._editor.widget.setAccessibleName(str(at[-1]))
                self._parts.addWidget(self._editor.widget)
            self._editor.refresh()
            problems = [problem for problem in problems if not self._editor.shows(problem)]
        self._notes.show_problems(problems)
        self._body.setVisible(self._is_open)

    def enter(self) -> None:
        self._is_open = True
        self._sheet.changed.emit()
        if typed := [
            part for part in self._body.findChildren(QWidget) if isinstance(part, LineEditor | MultilineEditor)
        ]:
            typed[0].setFocus()

    def _toggle(self) -> None:
        self._is_open = not self._is_open
        self._sheet.changed.emit()


def _nested(sheet: FormModel, at: FieldPath, kind: ObjectType | MapOf, without: str) -> ValueEditor:
    if isinstance(kind, MapOf):
        return MapEditor(sheet, at, kind)
    return FieldGroup(sheet, at, kind, [name for name in kind.keys if name != without] if without else ())


def _editor_for(sheet: FormModel, at: FieldPath, key: Key) -> ValueEditor:
    match kind := key.kind:
        case ListOf() if at == ("sub_agents",):
            return SubAgents(sheet)
        case Text(long=True):
            return MultilineEditor(sheet, at, kind, "markdown", (4, 12) if key.common else (2, 10))
        case Text() if at == ("description",):
            return MultilineEditor(sheet, at, kind)
        case Text() | Number():
            return LineEditor(sheet, at, kind)
        case Name():
            return NameEditor(sheet, at, kind)
        case Json():
            return MultilineEditor(sheet, at, kind, "json", (2, 14))
        case Flag():
            return Switch(sheet, at, title_of(str(at[-1])))
        case Choice():
            return ChoiceEditor(sheet, at, kind)
        case ListOf(item=Name() as name):
            return lists.ChipList(sheet, at, name)
        case ListOf(item=Entry(record=ObjectType(keys={"name": Key(kind=Name() as name)}) as record)):
            return lists.ChipList(sheet, at, name, lambda entry: _nested(sheet, entry, record, "name"))
        case Either(scalar=Choice() as words, other=ListOf() as listed):
            return ChoiceOrListEditor(sheet, at, words, listed)
        case ListOf(item=item) | Either(other=ListOf(item=item)):
            return lists.TextList(sheet, at, item)
        case Either(other=ObjectType() | MapOf() as options):
            return SwitchWithOptions(sheet, at, options)
        case ObjectType() | MapOf():
            return _nested(sheet, at, kind, "")
    raise TypeError(f"The form has no editor for {kind}")
