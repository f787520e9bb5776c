"""A list of choices that opens under a field and narrows as the user types."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from studio.analysis.diagnostics import fixes_for
from studio.analysis.edits import create
from studio.analysis.ide.live_values import FieldPath
from studio.errors import StudioError
from studio.project.schema.types import ListOf, Name
from studio.ui.form.model import FormModel
from studio.ui.widgets import quoted_names
from studio.ui.widgets.palette import Palette, best_matches
from studio.ui.widgets.rows import Row
from studio.util.wording import one_line

_WIDTH = 480
_ICONS = {"tool": ("tool", "tool"), "hook": ("hook", "hook"), "skill": ("skill", "warning"), "mcp": ("tool", "tool")}
_FLOW = "flow", create.flow_name_error
_CREATABLE = {"tool": _FLOW, "hook": _FLOW, "skill": ("skill", create.skill_name_error)}


def pick_name(
    field: QWidget, form_model: FormModel, at: FieldPath, kind: Name, on_pick: Callable[[str], object], typed: str = ""
) -> None:
    """Offer the names that would resolve at a field, and to create a flow or skill for a new name."""
    agent = form_model.agent
    in_list = isinstance(form_model.values.kind(at), ListOf)
    existing = form_model.values.names(at) if in_list else []
    style = _ICONS.get(kind.refers, ("model", "model"))
    rows = [
        Row(
            partial(on_pick, option.name),
            option.name,
            *style,
            detail=_help_summary(option.help),
            tip=quoted_names(option.help),
        )
        for option in form_model.options(kind)
        if option.name not in existing
    ]

    def rows_for_typed(name: str) -> list[Row]:
        if name in existing:
            return []
        use = Row(partial(on_pick, name), f"Use “{name}”", "check")
        if agent is None or kind.refers not in _CREATABLE:
            return [use]
        noun, check = _CREATABLE[kind.refers]
        if check(form_model.workspace.project, agent.product, name):
            return [use]

        def create_and_pick() -> None:
            on_pick(name)
            _create_missing(form_model, (*at, name) if in_list else at, name)

        return [
            Row(
                partial(form_model.services.actions.call, create_and_pick),
                f"Create the {noun} “{name}”",
                "plus",
                "accent",
            ),
            use,
        ]

    hint = "Search, or type a new name" if kind.refers in _CREATABLE else "Search, or type a name"
    pick(field, hint, rows, rows_for_typed, typed)


def _create_missing(form_model: FormModel, at: FieldPath, name: str) -> None:
    """Create what a name refers to through its quick fix, which knows the parameters that each hook takes."""
    project = form_model.workspace.fresh()
    form_model.read()
    for problem in form_model.problems(at):
        for fix in fixes_for(project, problem):
            if fix.creates:
                form_model.workspace.apply(fix.change)
                return
    raise StudioError(f"{name} is listed, but could not be created. Mend the errors in Problems first.")


def ask_for_name(field: QWidget, existing: Sequence[str], on_pick: Callable[[str], object]) -> None:
    """Ask for a new name that is not among the existing ones."""

    def offer(query: str) -> list[Row]:
        name = query.strip()
        if not name:
            return [Row(lambda: None, "Type its name", tone="muted")]
        if name in existing:
            return [Row(lambda: None, f"“{name}” is there already", tone="muted")]
        return [Row(partial(on_pick, name), f"Add “{name}”", "plus", "accent")]

    Picker(field, "Name", offer).begin()


def pick(
    field: QWidget,
    title: str,
    rows: Sequence[Row],
    rows_for_typed: Callable[[str], list[Row]] = lambda text: [],
    initial_text: str = "",
) -> None:
    """Open a searchable list under a field.

    Each row's key is the function that choosing it calls. `rows_for_typed` gives rows for a name that is not listed.
    """

    def search(query: str) -> list[Row]:
        typed = query.strip()
        matches = best_matches(query, rows)
        if typed and all(row.title != typed for row in rows):
            matches += rows_for_typed(typed)
        return matches

    Picker(field, title, search).begin(initial_text)


def _help_summary(help: str) -> str:
    """One short line of a name's help. A flow's help starts with its signature, which is skipped."""
    lines = help.splitlines()[:2]
    if not lines:
        return ""
    line = lines[-1] if help.startswith("`") else lines[0]
    return one_line(line.replace("`", ""), 36)


class Picker(Palette):
    """A palette that opens under a field, and deletes itself when it closes."""

    def __init__(self, field: QWidget, title: str, search: Callable[[str], list[Row]]) -> None:
        super().__init__(field.window(), search)
        self._above = field.mapTo(field.window(), QPoint(0, -3))
        self._below = self._above + QPoint(0, field.height() + 6)
        self.query.setPlaceholderText(title)
        self.query.setAccessibleName(title)
        # The focus returns to the field, unless that is the top bar's search box, which only gives the place.
        if field.focusPolicy() != Qt.FocusPolicy.NoFocus and field.property("variant") != "search":
            field.setFocus()

    def place(self) -> None:
        window = self.window()
        self.setFixedWidth(_WIDTH)
        self.adjustSize()
        fits = self._below.y() + self.height() <= window.height()
        top = self._below.y() if fits else max(self._above.y() - self.height(), 0)
        self.move(max(min(self._below.x(), window.width() - _WIDTH - 8), 0), top)

    def hideEvent(self, event: QHideEvent) -> None:
        self.deleteLater()
