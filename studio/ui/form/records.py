"""The editor of a test's lists whose items have keys of their own, such as turns, mocks and expected calls."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from studio.analysis.ide.live_values import FieldPath
from studio.project.problems import Problem
from studio.project.schema.types import Choice, Either, Entry, Kind, Name, ObjectType, record_in
from studio.ui.form.model import FormModel
from studio.ui.form.parts import discard
from studio.ui.form.picker import pick_name
from studio.ui.form.scalars import MultilineEditor, ValueEditor
from studio.ui.form.titles import title_of
from studio.ui.widgets import STRETCH, Button, Frame, column, row
from studio.util.wording import one_line

MakeFields = Callable[[FieldPath, ObjectType], ValueEditor]
_MOST_ITEMS = 50  # a longer list is for the source view


class RecordList(QWidget, ValueEditor):
    """Edits a list item by item. One that is plain text gets a text field, and any other a title that unfolds."""

    def __init__(self, form_model: FormModel, at: FieldPath, item: Kind, make_fields: MakeFields) -> None:
        super().__init__()
        record = record_in(item)
        assert record is not None
        self.form_model = form_model
        self.at = at
        self._item = item
        self._record = record
        self._make_fields = make_fields
        self._items: list[_Item] = []
        self._shape: object = None  # the file, and the kind of each item, for which `_items` were made
        self._in_source = Button("Edit it in Source", "link", on_click=self._open_source)
        self._add_links = Frame("", row(*self._make_add_links(), STRETCH))
        self._parts = column(self._add_links, row(self._in_source, STRETCH), spacing=4)
        self.setLayout(self._parts)

    def refresh(self) -> None:
        values = self.form_model.values
        written = values.written(self.at)
        count = len(values.items(self.at))
        paths: list[FieldPath] = [(*self.at, index) for index in range(min(count, _MOST_ITEMS))]
        if isinstance(written, str) and isinstance(self._item, Either):  # one text, without a list around it
            paths = [self.at]
        shape = values.path, [(path, self._is_text(path)) for path in paths]
        if shape != self._shape:
            self._shape = shape
            self._make_items(paths)
        for item in self._items:
            item.refresh()
        is_beyond_the_form = count > _MOST_ITEMS or (isinstance(written, dict) and not count)
        self._in_source.setVisible(is_beyond_the_form)
        self._add_links.setVisible(not is_beyond_the_form)

    def shows_problem(self, problem: Problem) -> bool:
        return any(item.is_open and item.editor and item.editor.shows_problem(problem) for item in self._items)

    def _is_text(self, path: FieldPath) -> bool:
        return isinstance(self._item, Either) and not isinstance(self.form_model.values.written(path), dict)

    def _make_items(self, paths: list[FieldPath]) -> None:
        for item in self._items:
            discard(item)
        self._items = []
        for index, path in enumerate(paths):
            name = f"{title_of(str(self.at[-1]))} {index + 1}"
            text = None
            if isinstance(self._item, Either) and self._is_text(path):
                text = MultilineEditor(self.form_model, path, self._item.scalar, keep_empty=True)
                text.setAccessibleName(name)
            make = partial(self._make_fields, path, self._record)
            self._items.append(_Item(self.form_model, path, name, text, make))
            self._parts.insertWidget(index, self._items[-1])

    def _make_add_links(self) -> list[Button]:
        """Make a link for each way in which an item can begin."""
        title = title_of(str(self.at[-1]))
        links = []

        def link(text: str, add: Callable[[], object]) -> None:
            links.append(Button(f"+ {text}", "link", on_click=add))
            links[-1].setAccessibleName(f"Add to {title}" if text == "Add" else f"Add {text} to {title}")

        name = self._record.keys["name"].kind if isinstance(self._item, Entry) else None
        if isinstance(name, Name):
            link("Add", lambda: pick_name(links[0], self.form_model, self.at, name, self._add))
            return links
        if isinstance(self._item, Either):
            link("Add", partial(self._add, ""))
        for key in self._record.one_of:
            kind = self._record.keys[key].kind
            link(title_of(key), partial(self._add, {key: kind.words[0] if isinstance(kind, Choice) else ""}))
        return links

    def _add(self, item: object) -> None:
        self.form_model.add(self.at, item)
        if self._items and not isinstance(self._item, Entry):
            self._items[-1].enter()

    def _open_source(self) -> None:
        values = self.form_model.values
        node = values.node(self.at)
        line = values.text.count("\n", 0, node.start) + 1 if node else 1
        self.form_model.services.navigator.open_location(values.path, line)


class _Item(QWidget):
    """One item of a `RecordList`."""

    def __init__(
        self,
        form_model: FormModel,
        at: FieldPath,
        name: str,
        text: MultilineEditor | None,
        make_fields: Callable[[], ValueEditor],
    ) -> None:
        super().__init__()
        self.editor: ValueEditor | None = text
        self.is_open = text is not None
        self._form_model = form_model
        self._at = at
        self._name = name
        self._make_fields = make_fields
        self._title = Button("", "flat", on_click=self._toggle)
        self._title.setProperty("tone", "text")
        self._title.setParent(self)
        self._title.setVisible(text is None)
        self._parts = column(margins=(10, 2, 0, 4))
        self._body = Frame("nested", self._parts)
        remove = Button(f"Remove {name}", "icon", icon="close", on_click=partial(form_model.remove, at))
        top = row(text, spacing=2) if text else row(self._title, STRETCH)
        top.addWidget(remove, alignment=Qt.AlignmentFlag.AlignTop)
        self.setLayout(column(top, self._body, spacing=4))

    def refresh(self) -> None:
        self._title.set_title(one_line(_summary(self._form_model.values.written(self._at)), 70) or self._name)
        self._title.set_icon("chevron-down" if self.is_open else "chevron-right")
        if self.is_open and self.editor is None:
            self.editor = self._make_fields()
            self._parts.addWidget(self.editor.widget)
        if self.is_open and self.editor:
            self.editor.refresh()
        self._body.setVisible(self.is_open and not self._title.isHidden())

    def enter(self) -> None:
        """Unfold the item and focus its first text field."""
        self.is_open = True
        self._form_model.changed.emit()
        if field := self.findChild(MultilineEditor):
            field.setFocus()

    def _toggle(self) -> None:
        self.is_open = not self.is_open
        self._form_model.changed.emit()


def _summary(written: object) -> str:
    """Sum an item up in a line, such as `pay · times 1`."""
    if isinstance(written, list):
        return ", ".join(map(_summary, written))
    if not isinstance(written, dict):
        return str(written or "")
    parts = (_summary(value) if key == "name" else f"{key}: {_summary(value)}" for key, value in written.items())
    return " · ".join(parts)
