"""Editors of one value. What is typed goes into the file at once, valid or not, so nothing is ever only in a field."""

import json
from functools import partial

from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QTextCursor, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPlainTextEdit, QSizePolicy, QWidget

from studio.analysis.edits.form_edits import parse_form_text
from studio.analysis.ide.live_values import FieldPath
from studio.errors import StudioError
from studio.project.problems import Problem
from studio.project.schema.types import Choice, Json, Kind, Name, Number, Text
from studio.ui.form.model import FormModel
from studio.ui.form.picker import pick_name
from studio.ui.theme import theme
from studio.ui.widgets import ENTER, Button, plain_title, restyle
from studio.ui.widgets.highlight import Highlighter
from studio.ui.widgets.positions import document_text

_NOTHING = object()


class ValueEditor:
    """Shows the value at one key path. It outlives the choice of file: `refresh` reads whichever is shown."""

    sheet: FormModel
    at: FieldPath
    validation_error = ""  # what only the editor can tell about its text

    def refresh(self) -> None:
        raise NotImplementedError

    def shows(self, problem: Problem) -> bool:
        """Whether a field inside this editor tells of it."""
        return False

    @property
    def widget(self) -> QWidget:
        assert isinstance(self, QWidget)
        return self


class TextValueEditor(ValueEditor):
    """The text is replaced only when the file's value is no longer the one that this field last saw or wrote."""

    kind: Kind
    hint = ""  # shown while it is empty, instead of the default
    stays: bool  # emptying it leaves its entry, so that the field does not vanish under the cursor
    _known: object = _NOTHING

    def typed_text(self) -> str:
        raise NotImplementedError

    def show_text(self, text: str, hint: str, *, same_file: bool) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        now = self.sheet.path, self.sheet.now.written(self.at)
        same_file = isinstance(self._known, tuple) and self._known[0] == now[0]
        text = self.typed_text() if now == self._known else _as_text(now[1], self.kind)
        self._known = now
        self.show_text(text, self.hint or self.sheet.default_text(self.at), same_file=same_file)
        self.validation_error = _read_json(text)[1] if isinstance(self.kind, Json) and isinstance(now[1], str) else ""

    def commit(self) -> None:
        before = self.sheet.before_typing(self.at)
        value = _as_value(self.typed_text(), self.kind, before)
        if value is None and self.stays and before is not None:
            value = ""
        if self.sheet.set(self.at, value, announce=False):
            self._known = self.sheet.path, self.sheet.now.written(self.at)
        else:
            self._known = _NOTHING
        self.sheet.changed.emit()


class LineEditor(QLineEdit, TextValueEditor):
    def __init__(self, sheet: FormModel, at: FieldPath, kind: Kind, *, stays: bool = False) -> None:
        super().__init__()
        self.sheet, self.at, self.kind, self.stays = sheet, at, kind, stays
        self.setMaxLength(2**31 - 1)
        self.textEdited.connect(self._edited)

    def typed_text(self) -> str:
        return self.text()

    def show_text(self, text: str, hint: str, *, same_file: bool) -> None:
        self.setPlaceholderText(hint)
        if text != self.text():
            position = self.cursorPosition() if same_file else 0
            self.setText(text)
            self.setCursorPosition(position)

    def _edited(self) -> None:
        self.commit()


class MultilineEditor(QPlainTextEdit, TextValueEditor):
    """Grows with its text, between two numbers of lines."""

    def __init__(
        self,
        sheet: FormModel,
        at: FieldPath,
        kind: Kind,
        language: str = "",
        lines: tuple[int, int] = (1, 8),
        *,
        stays: bool = False,
    ) -> None:
        super().__init__(tabChangesFocus=True, undoRedoEnabled=False)
        self.sheet, self.at, self.kind, self.stays, self._lines = sheet, at, kind, stays, lines
        self._text = ""
        self.document().setDocumentMargin(1)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(60)
        if language:
            self.setFont(theme.code_font(small=True))
            Highlighter(self.document(), language).first_visible_block = self.firstVisibleBlock
        self.textChanged.connect(self._edited)

    def typed_text(self) -> str:
        return self._text

    def show_text(self, text: str, hint: str, *, same_file: bool) -> None:
        if hint != self.placeholderText():
            self.setPlaceholderText(hint)
        if text != self._text:
            old, position, scroll = self._text, self.textCursor().position(), self.verticalScrollBar().value()
            self.blockSignals(True)
            self.setPlainText(text)
            self.blockSignals(False)
            self._text = document_text(self.document())
            if same_file:
                if old[:position] != text[:position]:  # the change lies before the cursor
                    position += len(text) - len(old)
                cursor = QTextCursor(self.document())
                cursor.setPosition(min(max(position, 0), self.document().characterCount() - 1))
                self.setTextCursor(cursor)
                self.verticalScrollBar().setValue(scroll)
            self._fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in ENTER:
            super().keyPressEvent(event)
        elif isinstance(self.kind, Text) and not self.kind.long:
            self.focusNextChild()
        else:
            self.insertPlainText("\n")  # Qt's Shift+Enter would put in a line separator
            self.ensureCursorVisible()

    def insertFromMimeData(self, source: QMimeData) -> None:
        self.insertPlainText(source.text())
        self.ensureCursorVisible()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _edited(self) -> None:
        if (text := document_text(self.document())) != self._text:  # not for new colours
            self._text = text
            self._fit()
            self.commit()

    def _fit(self) -> None:
        (least, most), block, lines = self._lines, self.document().firstBlock(), 0
        line = float(self.fontMetrics().lineSpacing())
        while block.isValid() and lines <= most:
            self.blockBoundingRect(block)  # lays it out
            lines += max(block.layout().lineCount(), 1)
            line, block = (
                max(line, block.layout().lineAt(0).height() if block.layout().lineCount() else 0),
                block.next(),
            )
        bars = Qt.ScrollBarPolicy
        self.setVerticalScrollBarPolicy(bars.ScrollBarAsNeeded if lines > most else bars.ScrollBarAlwaysOff)
        self.setFixedHeight(round(min(max(lines, least), most) * line) + 16)


class Switch(QCheckBox, ValueEditor):
    def __init__(self, sheet: FormModel, at: FieldPath, title: str) -> None:
        super().__init__(plain_title(title))
        self.sheet, self.at = sheet, at
        self.clicked.connect(self._toggled)

    def refresh(self) -> None:
        value = self.sheet.now.value(self.at)
        self.setChecked(self.sheet.default(self.at) is True if value is None else value is not False)

    def _toggled(self, on: bool) -> None:
        self.sheet.choose(self.at, on)


class ChoiceEditor(QComboBox, ValueEditor):
    def __init__(self, sheet: FormModel, at: FieldPath, kind: Choice) -> None:
        super().__init__(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.sheet, self.at = sheet, at
        self.addItems(kind.words)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.textActivated.connect(self._chosen)

    def refresh(self) -> None:
        value, written = self.sheet.now.value(self.at), self.sheet.now.written(self.at)
        self.setPlaceholderText(
            "those listed" if isinstance(value, list) else str(written or self.sheet.default_text(self.at))
        )
        word = self.sheet.default(self.at) if written is None else value
        self.setCurrentIndex(self.findText(word) if isinstance(word, str) else -1)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the form must not change a value

    def _chosen(self, word: str) -> None:
        self.sheet.choose(self.at, word)


class NameEditor(Button, ValueEditor):
    """A name that is picked from those that would resolve."""

    def __init__(self, sheet: FormModel, at: FieldPath, kind: Name) -> None:
        super().__init__("", "choice", on_click=self._pick)
        self.sheet, self.at, self._kind = sheet, at, kind
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def refresh(self) -> None:
        name = self.sheet.now.written(self.at)
        self.setText(plain_title(str(name or self.sheet.default_text(self.at) or "None")[:200]))
        restyle(self, tone="" if name else "muted")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Down:
            self._pick()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.sheet.set(self.at, None)
        else:
            super().keyPressEvent(event)

    def _pick(self) -> None:
        pick_name(self, self.sheet, self.at, self._kind, partial(self.sheet.set, self.at))


def _as_text(value: object, kind: Kind) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value.removesuffix("\n")
    return json.dumps(value, indent=2 if isinstance(kind, Json) else None, ensure_ascii=False)


def _as_value(text: str, kind: Kind, before: object) -> object:
    """None unsets the key. Text that is no number or no JSON is written as it is, and becomes a Problem."""
    if isinstance(kind, Number | Json) and not text.strip():
        return None
    if isinstance(kind, Json):
        return _read_json(text)[0]
    if isinstance(kind, Number):
        try:
            return parse_form_text(kind, "number", text)
        except StudioError:
            return text
    # The line end that closes a block is not shown, and is kept.
    was_block = isinstance(before, str) and "\n" in before
    closed = str(before).endswith("\n") if was_block else "\n" in text
    return (f"{text}\n" if closed and not text.endswith("\n") else text) if text else None


def _read_json(text: str) -> tuple[object, str]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        return text, f"This is not JSON yet. Line {error.lineno}, column {error.colno}: {error.msg}."
    except (RecursionError, ValueError):
        return text, "This JSON is too deep, or one of its numbers too long."
    return (value, "") if isinstance(value, dict) else (text, 'Write a JSON object, such as {"name": 1}.')
