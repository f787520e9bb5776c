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
    field: QWidget, sheet: FormModel, at: FieldPath, kind: Name, take: Callable[[str], object], typed: str = ""
) -> None:
    """Offers the names that would resolve there, and to make a flow or skill of a new name."""
    agent = sheet.agent
    in_list = isinstance(sheet.now.kind(at), ListOf)
    taken = sheet.now.names(at) if in_list else []
    style = _ICONS.get(kind.refers, ("model", "model"))
    rows = [
        Row(partial(take, option.name), option.name, *style, detail=_gist(option.help), tip=quoted_names(option.help))
        for option in sheet.options(kind)
        if option.name not in taken
    ]

    def for_typed(name: str) -> list[Row]:
        if name in taken:
            return []
        use = Row(partial(take, name), f"Use “{name}”", "check")
        if agent is None or kind.refers not in _CREATABLE:
            return [use]
        noun, check = _CREATABLE[kind.refers]
        if check(sheet.workspace.project, agent.product, name):
            return [use]

        def create_it() -> None:
            take(name)
            _create_missing(sheet, (*at, name) if in_list else at, name)

        return [
            Row(partial(sheet.services.actions.call, create_it), f"Create the {noun} “{name}”", "plus", "accent"),
            use,
        ]

    hint = "Search, or type a new name" if kind.refers in _CREATABLE else "Search, or type a name"
    pick(field, hint, rows, for_typed, typed)


def _create_missing(sheet: FormModel, at: FieldPath, name: str) -> None:
    """By the name's quick fix, which knows the parameters that each hook takes."""
    project = sheet.workspace.fresh()
    sheet.read()
    fixes = (fix for problem in sheet.problems(at) for fix in fixes_for(project, problem))
    creation = next((fix for fix in fixes if fix.title.startswith("Create")), None)
    if creation is None:
        raise StudioError(f"{name} is listed, but could not be created. Mend the errors in Problems first.")
    sheet.workspace.apply(creation.change)


def ask_for_name(field: QWidget, taken: Sequence[str], take: Callable[[str], object]) -> None:
    def offer(query: str) -> list[Row]:
        name = query.strip()
        if not name or name in taken:
            return [Row(lambda: None, f"“{name}” is there already" if name else "Type its name", tone="muted")]
        return [Row(partial(take, name), f"Add “{name}”", "plus", "accent")]

    Picker(field, "Name", offer).begin()


def pick(
    field: QWidget,
    title: str,
    rows: Sequence[Row],
    for_typed: Callable[[str], list[Row]] = lambda text: [],
    begun: str = "",
) -> None:
    """Each row's key is the function that choosing it calls. `for_typed` gives rows for a name that is not listed."""

    def search(query: str) -> list[Row]:
        typed = query.strip()
        is_new = typed and all(row.title != typed for row in rows)
        return [*best_matches(query, rows), *(for_typed(typed) if is_new else ())]

    Picker(field, title, search).begin(begun)


def _gist(help: str) -> str:
    """A flow's help starts with its signature."""
    lines = help.splitlines()[:2]
    return one_line((lines[-1] if help.startswith("`") else lines[0]).replace("`", ""), 36) if lines else ""


class Picker(Palette):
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
