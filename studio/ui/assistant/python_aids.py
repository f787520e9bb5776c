"""Completion, signatures and documentation in a Python file. The answers come later, from another process."""

import html
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, QPoint, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLabel, QWidget
from shiboken6 import isValid

from studio.analysis.workspace.workspace import Workspace
from studio.protocol.python_help import CallSignature, HelpKind, HelpReply, HelpRequest
from studio.ui.assistant.python_link import PythonLink
from studio.ui.assistant.suggestions import Suggestions
from studio.ui.editor.source import SourceEditor
from studio.ui.widgets import Frame, Label, column, plain_tooltip
from studio.ui.widgets.positions import offset_of

if TYPE_CHECKING:
    from studio.analysis.ide.completion import Completion

_PAUSE_MS = 60
_SIGNATURE_WIDTH = 520


class _Word(NamedTuple):
    """The name at the cursor, which may be empty, and the text around it."""

    path: str
    before: str
    typed: str  # up to the cursor
    rest: str  # from the cursor
    after: str

    def has_same_place(self, other: "_Word") -> bool:
        return (self.path, self.before, self.after) == (other.path, other.before, other.after)


class _Names(NamedTuple):
    """All that may stand where a word begins. They are asked for once, and narrowed here as the user types."""

    word: _Word
    names: list[str] | None  # None until the answer has come


class PythonAids(QObject):
    """Asks about the text at the cursor, and shows an answer if the cursor is still there when it comes."""

    def __init__(self, window: QWidget, workspace: Workspace, suggestions: Suggestions) -> None:
        super().__init__(window)
        self._workspace = workspace
        self._suggestions = suggestions
        self._link = PythonLink(workspace.root, self)
        self._editor: SourceEditor | None = None
        self._known: _Names | None = None
        self._on_names: Callable[[], None] | None = None  # set while the user waits for completions
        self._wants_signature = False
        self.signature = SignatureBox(window)
        self._signature_pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._signature_pause.timeout.connect(self._ask_for_signature)
        suggestions.help_wanted.connect(self._document_completion)

    async def close(self) -> None:
        self._link.close()

    def dismiss(self) -> None:
        """Hide the signature, and drop the answers that are still to come."""
        self._editor = None
        self._known = None  # another file may be edited before the user comes back
        self._on_names = None
        self._hide_signature()

    def follow_key(self, editor: SourceEditor, event: QKeyEvent) -> None:
        """Note a key that the editor is about to get."""
        self._editor = editor
        self._on_names = None
        if event.key() == Qt.Key.Key_Escape:
            self._hide_signature()
        elif self._wants_signature or event.text() in ("(", ","):
            self.show_signature(editor)

    def complete(self, editor: SourceEditor, *, explicit: bool) -> None:
        """Show the names that fit what is typed. `explicit` says that the user has asked for them."""
        self._editor = editor
        word = _word_at(editor)
        if not (explicit or _invites_completion(word)):
            self._suggestions.hide()
            return
        if self._known is None or not self._known.word.has_same_place(word):
            self._ask_for_names(word)
        assert self._known
        if self._known.names is None:
            self._suggestions.hide()
            self._on_names = lambda: self.complete(editor, explicit=explicit)
        else:
            self._offer(editor, word, self._known.names, explicit)

    def show_signature(self, editor: SourceEditor) -> None:
        self._editor = editor
        self._wants_signature = True
        self._signature_pause.start()

    def explain(self, editor: SourceEditor) -> None:
        """Show the signature and the docstring of the name at the cursor."""

        def show(reply: HelpReply) -> None:
            if self._is_still_at(editor, word):
                editor.show_tooltip(plain_tooltip(reply.documentation or "No help for this."))

        self._editor = editor
        word = _word_at(editor)
        self._ask("documentation", word.path, word.before + word.typed, word.rest + word.after, show)

    def _ask(self, kind: HelpKind, path: str, before: str, after: str, on_reply: Callable[[HelpReply], None]) -> None:
        """Ask about the position between two texts."""
        head, flows, _ = f"/{path}".partition("/Flows/")
        folder = (head + flows).strip("/") if flows else None
        self._link.ask(HelpRequest(kind, path, before + after, len(before), folder), on_reply)

    def _is_still_at(self, editor: SourceEditor, word: _Word) -> bool:
        return editor is self._editor and isValid(editor) and _word_at(editor) == word

    def _ask_for_names(self, word: _Word) -> None:
        def note(reply: HelpReply) -> None:
            if self._known is asked:
                self._known = _Names(word, reply.names)
                if self._on_names:
                    self._on_names()

        asked = self._known = _Names(word, None)
        self._ask("names", word.path, word.before, word.typed + word.rest + word.after, note)

    def _offer(self, editor: SourceEditor, word: _Word, names: list[str], explicit: bool) -> None:
        from studio.analysis.ide.completion import Completion, Completions

        self._on_names = None
        typed = word.typed.lower()
        fitting = [name for name in names if name.lower().startswith(typed)]
        fitting.sort(key=lambda name: not name.startswith(word.typed))
        if fitting and (explicit or word.typed not in fitting):
            items = tuple(Completion(name, name, "key" if name.endswith("=") else "name", "") for name in fitting)
            start = len(word.before)
            editor.setFocus()
            found = Completions(start, start + len(word.typed + word.rest), items)
            # Enter must still end the line, unless what is typed is exactly how a name begins.
            is_likely = bool(typed) and fitting[0].startswith(word.typed)
            self._suggestions.offer(editor, found, preselect=explicit or is_likely)
        else:
            self._suggestions.hide()
            if explicit:
                editor.show_tooltip(plain_tooltip("Nothing to suggest here."))

    def _document_completion(self, item: "Completion") -> None:
        def show(reply: HelpReply) -> None:
            self._suggestions.show_late_help(item.label, reply.documentation)

        if self._editor and not item.label.endswith("="):
            word = _word_at(self._editor)
            self._ask("documentation", word.path, word.before + item.label, word.after, show)

    def _ask_for_signature(self) -> None:
        editor = self._editor
        if editor is None or not self._wants_signature:
            return

        def show(reply: HelpReply) -> None:
            if not (self._wants_signature and self._is_still_at(editor, word)):
                return
            if reply.signature:
                self.signature.show_above_cursor(editor, reply.signature)
            else:
                self._hide_signature()

        word = _word_at(editor)
        self._ask("signature", word.path, word.before + word.typed, word.rest + word.after, show)

    def _hide_signature(self) -> None:
        self._wants_signature = False
        self.signature.hide()


class SignatureBox(Frame):
    """The signature of the call at the cursor, with the parameter that is being given in bold."""

    def __init__(self, window: QWidget) -> None:
        super().__init__("popup")
        self.setParent(window)
        self.call = QLabel(wordWrap=True)  # it holds markup, so all that comes from the file is escaped
        self.call.setAccessibleName("Signature")
        self.call.setTextFormat(Qt.TextFormat.RichText)
        self.summary = Label("", "small", wrap=True)
        self.setLayout(column(self.call, self.summary, margins=(9, 5, 9, 6), spacing=3))
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_above_cursor(self, editor: SourceEditor, signature: CallSignature) -> None:
        parameters = [html.escape(parameter) for parameter in signature.parameters]
        if signature.current is not None:
            parameters[signature.current] = f"<b><u>{parameters[signature.current]}</u></b>"
        self.call.setText(f"{html.escape(signature.name)}({', '.join(parameters)})")
        self.summary.setText(signature.summary)
        self.summary.setVisible(bool(signature.summary))
        self.show()  # the style sheet gives it its border and fonts only now
        self.setFixedSize(_SIGNATURE_WIDTH, self.heightForWidth(_SIGNATURE_WIDTH))
        window = self.window()
        line = editor.cursorRect()
        corner = editor.viewport().mapTo(window, line.topLeft() - QPoint(40, 2))
        above = corner.y() - self.height()
        left = max(min(corner.x(), window.width() - _SIGNATURE_WIDTH - 8), 0)
        self.move(left, above if above >= 0 else corner.y() + line.height() + 4)
        self.raise_()


def _word_at(editor: SourceEditor) -> _Word:
    text = editor.buffer.text
    offset = offset_of(editor.textCursor(), text)
    start = end = offset
    while start and _is_name_character(text[start - 1]):
        start -= 1
    while end < len(text) and _is_name_character(text[end]):
        end += 1
    return _Word(editor.buffer.path, text[:start], text[start:offset], text[offset:end], text[end:])


def _is_name_character(character: str) -> bool:
    return character.isalnum() or character == "_"


def _invites_completion(word: _Word) -> bool:
    """Whether the user is at the end of a name or just after a dot, and so may want names without asking."""
    if word.rest:
        return False
    return word.typed.isidentifier() or (not word.typed and word.before.endswith("."))
