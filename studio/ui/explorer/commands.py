"""The menu items that rename, move, duplicate and delete, and what each of them acts on."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.outline import VERBS, Subject
from studio.ui.explorer.panel import Explorer
from studio.ui.explorer.refactor import Refactorings
from studio.ui.services.actions import Action, Actions


class RefactorCommands:
    """Adds the actions that start a refactoring, and works out what each one acts on."""

    def __init__(
        self,
        workspace: Workspace,
        actions: Actions,
        refactorings: Refactorings,
        explorer: Explorer,
        editors: EditorTabs,
        subject_at_cursor: Callable[[], Subject | None],
        user_focus: Callable[[], QWidget | None],
    ) -> None:
        self._workspace = workspace
        self._actions = actions
        self._refactorings = refactorings
        self._explorer = explorer
        self._editors = editors
        self._subject_at_cursor = subject_at_cursor
        self._user_focus = user_focus
        actions.add(
            Action(
                "edit.rename", "Rename…", self._rename, "Edit", "F2", enabled=lambda: actions.ready, group="refactor"
            )
        )
        for verb in ("move", "delete"):
            self._add("edit", verb, f"{verb.title()}…", "Edit", self._selected)
        for verb in VERBS["agent"]:
            self._add("agent", verb, f"{verb.title()} Agent…", "Project", self._current_agent)
        for verb in VERBS["product"]:
            self._add("product", verb, f"{verb.title()} Data Product…", "Project", self._current_product)
        explorer.verb_chosen.connect(lambda verb, subject: actions.call(lambda: refactorings.begin(verb, subject)))

    def _add(self, prefix: str, verb: str, title: str, menu: str, find: Callable[[], Subject | None]) -> None:
        """Add an action that applies a verb to the subject that `find` returns."""

        def run() -> None:
            subject = find()
            if subject:
                self._refactorings.begin(verb, subject)

        def enabled() -> bool:
            subject = find() if self._actions.ready else None
            return subject is not None and verb in VERBS[subject.kind]

        self._actions.add(Action(f"{prefix}.{verb}", title, run, menu, enabled=enabled, group="refactor"))

    def _current_agent(self) -> Subject | None:
        agent = self._workspace.current_agent
        return Subject("agent", agent.id, agent.name) if agent else None

    def _current_product(self) -> Subject | None:
        agent = self._workspace.current_agent
        name = self._explorer.product or (agent and agent.product)
        return Subject("product", name, name) if name else None

    def _selected(self) -> Subject | None:
        """What the editor shows while it has the focus, and otherwise what is selected in the Explorer."""
        focus = self._user_focus()
        if focus and self._editors.current and self._editors.isAncestorOf(focus):
            return self._explorer.subject_at(self._editors.shown_path)
        return self._explorer.current.subject if self._explorer.current else None

    def _rename(self) -> None:
        subject = self._subject_at_cursor() or self._selected()
        if subject is None:
            raise StudioError("Nothing here can be renamed. Select a row in the Explorer, or put the cursor on a name.")
        self._refactorings.begin("rename", subject)
