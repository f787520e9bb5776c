"""Edit › Undo and Redo. In the editor's area they reach the project's one history, whatever has the focus."""

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QLineEdit, QPlainTextEdit, QTextEdit, QWidget

from studio.analysis.workspace.history import UndoStep, drop_step
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.ui.editor.tabs import EditorTabs
from studio.ui.services.actions import Action, Actions
from studio.ui.widgets import choose, quoted_names
from studio.util.positions import line_and_column
from studio.util.text_files import common_ends

_KEYS = {"undo": QKeySequence.StandardKey.Undo, "redo": QKeySequence.StandardKey.Redo}


class UndoCommands(QObject):
    """Adds Undo and Redo.

    A text field outside the editor's area, or with the property `own_undo`, keeps Qt's history of its own.
    """

    def __init__(self, parent: QWidget, workspace: Workspace, actions: Actions, editors: EditorTabs) -> None:
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._editors = editors
        self._add("undo", "Ctrl+Z")
        self._add("redo", "Ctrl+Shift+Z | Ctrl+Y")
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._follow_focus)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress and isinstance(event, QKeyEvent):
            for verb, keys in _KEYS.items():
                if event.matches(keys):
                    self._actions.trigger(f"edit.{verb}")
                    return True
        return False

    def _add(self, verb: str, keys: str) -> None:
        def title() -> str:
            steps = [] if self._own_field() else self._steps(verb)
            return f"{verb.title()} {quoted_names(steps[-1].title)}" if steps else verb.title()

        self._actions.add(Action(f"edit.{verb}", title, lambda: self._run(verb), "Edit", keys, group="history"))

    def _steps(self, verb: str) -> list[UndoStep]:
        history = self._workspace.history
        return history.undos if verb == "undo" else history.redos

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if old is not None:
            old.removeEventFilter(self)
        if new is not None and self._shares(new):
            new.installEventFilter(self)

    def _shares(self, widget: QWidget) -> bool:
        return self._editors.isAncestorOf(widget) and not widget.property("own_undo")

    def _own_field(self) -> QWidget | None:
        field = self._parent.focusWidget()
        return field if isinstance(field, QLineEdit | QPlainTextEdit | QTextEdit) and not self._shares(field) else None

    def _run(self, verb: str) -> None:
        if field := self._own_field():
            getattr(field, verb)()
        elif steps := self._steps(verb):
            from studio.analysis.edits.affected_chats import waiting_warning

            step = steps[-1]
            if step.lost and (warning := waiting_warning(self._workspace.root, step.lost)):
                self._actions.spawn(self._confirm(verb, step, warning))
            else:
                self._take(verb, step)

    async def _confirm(self, verb: str, step: UndoStep, warning: str) -> None:
        """Going back again would not bring back a call that has failed meanwhile."""
        title, text = f"{verb.title()} {quoted_names(step.title)}?", f"This takes away an agent or a tool. {warning}"
        if await choose(self._parent, title, text, f"{verb.title()} Anyway") and self._steps(verb)[-1:] == [step]:
            self._take(verb, step)

    def _take(self, verb: str, step: UndoStep) -> None:
        try:
            if verb == "undo":
                self._workspace.undo()
            else:
                self._workspace.redo()
        except StudioError as error:
            self._actions.spawn(self._refuse(verb, step, str(error)))
        else:
            self._show(step)

    async def _refuse(self, verb: str, step: UndoStep, reason: str) -> None:
        text = f"{quoted_names(reason)}\n\nAll files are as they were. Skip this step to reach the ones beyond it."
        title = f"Cannot {verb} {quoted_names(step.title)}"
        if await choose(self._parent, title, text, "Skip This Step"):
            drop_step(self._steps(verb), step, {path: it.text for path, it in self._workspace.buffers.items()})

    def _show(self, step: UndoStep) -> None:
        """Bring what changed into sight, so that no undo goes unseen."""
        editors = self._editors
        for path in step.reopen:
            if path in self._workspace.buffers:
                editors.add(path)
        if step.files is not None or len(step.texts) != 1:
            return
        ((path, (old, new)),) = step.texts.items()
        if editors.visual and editors.designer and editors.designer.draws(path):
            return
        place = line_and_column(new, len(new) - common_ends(old, new)[1])
        if path in editors.pages and not editors.pages[path].visual:
            self._go_to(path, place)
        else:  # rereading a large project and opening a tab or a Tree are too long for one frame
            QTimer.singleShot(1, self._parent, lambda: self._actions.call(lambda: self._go_to(path, place)))

    def _go_to(self, path: str, place: tuple[int, int]) -> None:
        editors = self._editors
        page = editors.open(path)
        page.editor.go_to(*place)
        if not editors.visual:
            page.setFocus()
