"""Completion, help, definitions and quick fixes in the current source. The answers come from `studio.assist`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.ui.assistant.suggestions import Suggestions
from studio.ui.editor.navigator import Navigator
from studio.ui.editor.quick_fixes import QuickFixes
from studio.ui.editor.source import SourceEditor
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.outline import Subject
from studio.ui.problems.panel import ProblemList
from studio.ui.services.actions import Action, Actions
from studio.ui.widgets import plain_tooltip, popup_menu, quoted_names
from studio.ui.widgets.positions import line_and_column, qt_length
from studio.util.positions import line_starts

if TYPE_CHECKING:
    from studio.analysis.ide.text_search import Location
    from studio.project.snapshot import Project

_PAUSE_MS = 60
_MENU = (
    ("go.definition", "go.references", "edit.rename", "edit.quick_fix"),
    ("edit.undo", "edit.redo"),
    ("edit.cut", "edit.copy", "edit.paste", "edit.selectAll"),
)
_ENDS_COMPLETION = (QEvent.Type.FocusOut, QEvent.Type.MouseButtonPress, QEvent.Type.Wheel, QEvent.Type.Resize)


class Assistant(QObject):
    references_found = Signal(list)

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        editors: EditorTabs,
        navigator: Navigator,
        fixes: QuickFixes,
        problems: ProblemList,
    ) -> None:
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._editors = editors
        self._navigator = navigator
        self._fixes = fixes
        self._problems = problems
        self._trail: list[tuple[str, int, int]] = []  # where each jump began
        self.suggestions = Suggestions(parent)
        self._typed = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._typed.timeout.connect(self._complete_unasked)
        self._moved = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._moved.timeout.connect(self._show_cue)
        self._editors.switched.connect(self._attach)

        def add(id: str, title: str, run: Callable[[], object], keys: str, enabled: Callable[[], object]) -> None:
            menu = id.partition(".")[0].title()
            self._actions.add(Action(id, title, run, menu, keys, lambda: bool(enabled()), group="assist"))

        add("edit.complete", "Complete", self._complete, "Ctrl+Space", lambda: self._editor)
        add("edit.help", "Explain This", self._explain_here, "F1", lambda: self._editor)
        add("edit.quick_fix", "Quick Fix…", self._quick_fix, "Ctrl+.", lambda: self._workspace.problems)
        add("go.definition", "Go to Definition", self._go_to_definition, "F12", lambda: self._editor)
        add(
            "go.references",
            "Find References",
            self._find_references,
            "Shift+F12",
            lambda: self._actions.ready and self._editors.current,
        )
        add(
            "go.back",
            "Go Back",
            lambda: self._navigator.open_location(*self._trail.pop()),
            "Alt+Left",
            lambda: self._trail,
        )

    def subject_at_cursor(self, focus: QWidget | None, subject_at: Callable[[str], Subject | None]) -> Subject | None:
        """What is named at the cursor, if the source has the focus. `subject_at` says what a file defines."""
        from studio.analysis.ide.cursor import word_at
        from studio.analysis.ide.navigation import defined_at, used_at

        editor = self._editor
        if editor is None or editor is not focus:
            return None
        project, path, text, offset = self._place(editor.textCursor())
        word = text[slice(*word_at(text, offset))]
        defined = (key for key in defined_at(project, path, text, offset) if word in (key[2], "def", "async"))
        for key in used_at(project, path, text, offset) or defined:
            if key[0] == "product":
                return Subject("product", key[2], key[2])
            if (kind := key[0]) == "flow" or kind == "model" or kind == "mcp":
                return Subject(kind, project.symbols[key].path, key[2])
            return subject_at(project.symbols[key].path)
        return None

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind in _ENDS_COMPLETION:
            self._typed.stop()
            self.suggestions.hide()
        if kind == QEvent.Type.KeyPress and isinstance(event, QKeyEvent):
            return self._follow_key(event)
        if kind == QEvent.Type.KeyRelease and (editor := self._editor):
            editor.show_link(None)
        if kind in (QEvent.Type.MouseMove, QEvent.Type.MouseButtonRelease) and isinstance(event, QMouseEvent):
            self._follow_mouse(event)
        return False

    @property
    def _editor(self) -> SourceEditor | None:
        editors = self._editors
        return editors.current.editor if self._actions.ready and editors.current and not editors.visual else None

    def _attach(self) -> None:
        page = self._editors.current
        self.suggestions.hide()
        self._moved.start()
        if page is None or page.editor.explain is not None:
            return
        editor = page.editor
        editor.explain = self._help_at
        editor.installEventFilter(self)
        editor.viewport().installEventFilter(self)
        editor.viewport().setMouseTracking(True)
        editor.cursorPositionChanged.connect(self._forget_cue)
        editor.problems_changed.connect(self._moved.start)
        editor.menu_requested.connect(self._show_menu)
        editor.gutter.bulb_clicked.connect(self._quick_fix)

    def _place(self, cursor: QTextCursor, *, fresh: bool = True) -> tuple["Project", str, str, int]:
        assert self._editor is not None
        workspace, buffer = self._workspace, self._editor.buffer
        line, column = line_and_column(cursor)
        offset = line_starts(buffer.text)[line - 1] + column - 1
        return workspace.fresh() if fresh else workspace.project, buffer.path, buffer.text, offset

    def _follow_key(self, event: QKeyEvent) -> bool:
        if self._typed.isActive() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab):
            self._complete_unasked(only_if_shown=True)
        self._typed.stop()
        if self.suggestions.takes(event):
            return True
        erases = event.key() == Qt.Key.Key_Backspace and self.suggestions.isVisible()
        if erases or event.text().isalnum() or event.text() in ("_", "-", ".", "/"):
            self._typed.start()
        elif event.key() != Qt.Key.Key_Shift:
            self.suggestions.hide()
        return False

    def _complete_unasked(self, only_if_shown: bool = False) -> None:
        if self.suggestions.isVisible() or not only_if_shown:
            self._complete(asked=False)

    def _complete(self, asked: bool = True) -> None:
        """Unasked, it keeps out of the way: Enter takes only what begins with the letters typed."""
        from studio.analysis.ide.completion import complete

        if (editor := self._editor) is None:
            return
        project, path, text, offset = self._place(editor.textCursor(), fresh=False)
        found = complete(project, path, text, offset)
        typed = text[found.start : offset]
        done = not typed.strip("-") or offset < found.end or any(item.label == typed for item in found.items)
        if found.items and (asked or not done):
            editor.setFocus()
            self.suggestions.offer(editor, found, asked or found.items[0].label.lower().startswith(typed.lower()))
        else:
            self.suggestions.hide()
            if asked:
                editor.say(plain_tooltip("Nothing to suggest here."))

    def _help_at(self, cursor: QTextCursor) -> str:
        from studio.analysis.ide.navigation import hover

        found = self._editor and hover(*self._place(cursor))
        return f"<b>{plain_tooltip(found.title)}</b>{plain_tooltip(quoted_names(found.text))}" if found else ""

    def _explain_here(self) -> None:
        if editor := self._editor:
            editor.say(editor.help_at(editor.textCursor()) or plain_tooltip("No help for this."))

    def _definition(self, cursor: QTextCursor) -> "Location | None":
        from studio.analysis.ide.navigation import definition

        return definition(*self._place(cursor))

    def _follow_mouse(self, event: QMouseEvent) -> None:
        from studio.analysis.ide.cursor import word_at

        if (editor := self._editor) is None:
            return
        cursor = editor.cursor_under(event.position().toPoint())
        if not (event.modifiers() == Qt.KeyboardModifier.ControlModifier and cursor and self._definition(cursor)):
            editor.show_link(None)
        elif event.type() == QEvent.Type.MouseMove:
            _, _, text, offset = self._place(cursor)
            editor.show_link(editor.extent(*(qt_length(text[:end]) for end in word_at(text, offset))))
        elif event.button() == Qt.MouseButton.LeftButton and not editor.textCursor().hasSelection():
            editor.show_link(None)
            self._actions.trigger("go.definition")

    def _go_to_definition(self) -> None:
        if (editor := self._editor) is None:
            return
        if found := self._definition(editor.textCursor()):
            self._trail.append((editor.buffer.path, *line_and_column(editor.textCursor())))
            self._navigator.open_location(found.path, found.line, found.column)
        else:
            editor.say(plain_tooltip("Nothing here has a definition in the project."))

    def _find_references(self) -> None:
        from studio.analysis.ide.navigation import references

        if editor := self._editor:
            found = references(*self._place(editor.textCursor()))
        else:
            path = self._editors.shown_path
            found = references(self._workspace.fresh(), path, self._workspace.text(path), 0)
        self.references_found.emit(list(found))

    def _forget_cue(self) -> None:
        if editor := self._editor:
            editor.show_cue("")
        self._moved.start()

    def _show_cue(self) -> None:
        if editor := self._editor:
            problems = editor.problems_on(editor.textCursor().blockNumber() + 1)
            titles = [offer.title for problem in problems for offer in self._fixes.for_problem(problem)]
            keys = self._actions["edit.quick_fix"].keys_text
            editor.show_cue(f"{keys}   {'  ·  '.join(titles[:3])}" if titles else "")

    def _quick_fix(self) -> None:
        self._workspace.fresh()
        if self._problems.hasFocus() or self._editors.current is None:
            self._problems.show_fix_menu()
        elif editor := self._editor:
            problems = editor.problems_on(editor.textCursor().blockNumber() + 1)
            self._fixes.show_fix_menu(problems, editor.viewport().mapToGlobal(editor.cursorRect().bottomLeft()))
        else:
            point = self._editors.mapToGlobal(self._editors.rect().center())
            self._fixes.show_fix_menu(self._workspace.problems_in(self._editors.shown_path), point)

    def _show_menu(self, point: QPoint) -> None:
        menu, actions = popup_menu(self._parent), self._actions
        actions.refresh()
        for group in _MENU:
            menu.addSeparator()
            menu.addActions([actions.item(id) for id in group])
        menu.popup(point)
