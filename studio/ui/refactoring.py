"""Rename, move, duplicate and delete. What each one changes is worked out in `studio.edits`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLineEdit

from studio.errors import StudioError
from studio.ui.actions import Action
from studio.ui.creating import picker
from studio.ui.outline import Subject
from studio.ui.widgets import restyle

if TYPE_CHECKING:
    from studio.edits.refactoring import Refactoring
    from studio.project.snapshot import Project
    from studio.ui.previewing import Plan, PreviewDialog
    from studio.ui.window import MainWindow

# What can be done to each kind of thing.
VERBS = {
    "agent": ("rename", "move", "duplicate", "delete"),
    "skill": ("rename", "move", "delete"),
    "product": ("rename", "move"),
    "file": ("rename", "delete"),
    "flow": ("rename",),
    "model": ("rename",),
    "mcp": ("rename",),
}
_UNDOABLE = "Undo takes all of it back."


def register(window: "MainWindow") -> None:
    workspace = window.workspace

    def agent() -> Subject | None:
        return Subject("agent", it.id, it.name) if (it := workspace.current_agent) else None

    def product() -> Subject | None:
        name = window.explorer.product or (workspace.current_agent and workspace.current_agent.product)
        return Subject("product", name, name) if name else None

    def add(id: str, title: str, menu: str, subject: Callable[[], Subject | None], keys: str = "") -> None:
        def run() -> None:
            if found := subject():
                begin(window, id.partition(".")[2], found)

        def enabled() -> bool:
            return window.ready and (found := subject()) is not None and id.partition(".")[2] in VERBS[found.kind]

        window.actions.add(Action(id, title, run, menu, keys, enabled, group="refactor"))

    window.actions.add(
        Action(
            "edit.rename",
            "Rename…",
            partial(_rename_here, window),
            "Edit",
            "F2",
            lambda: window.ready,
            group="refactor",
        )
    )
    for verb in ("move", "delete"):
        add(f"edit.{verb}", f"{verb.title()}…", "Edit", partial(_in_hand, window))
    for verb in VERBS["agent"]:
        add(f"agent.{verb}", f"{verb.title()} Agent…", "Project", agent)
    for verb in VERBS["product"]:
        add(f"product.{verb}", f"{verb.title()} Data Product…", "Project", product)


def begin(window: "MainWindow", verb: str, subject: Subject) -> None:
    {"rename": _rename, "move": _move, "duplicate": _duplicate, "delete": _delete}[verb](window, subject)


def move_agent(window: "MainWindow", agent_id: str, new_parent_id: str) -> None:
    """Shows the move for the user to confirm, or why it cannot be made."""
    _move(window, Subject("agent", agent_id, window.workspace.project.find_agent(agent_id).name), new_parent_id)


def rename_entry(window: "MainWindow", path: str, key_path: tuple[str | int, ...]) -> None:
    """Of an interface, a spawner, a variable or a header."""
    from studio.edits import entries

    _ask_new_name(window, str(key_path[-1]), lambda project, name: entries.rename_entry(project, path, key_path, name))


def _in_hand(window: "MainWindow") -> Subject | None:
    """What the editor shows while it has the focus, and otherwise what is selected in the Explorer."""
    editors, focus = window.editors, window.finder.came_from or window.focusWidget()
    if focus and editors.current and editors.isAncestorOf(focus):
        return window.explorer.subject_at(window.shown_path)
    return window.explorer.current.subject if window.explorer.current else None


def _rename_here(window: "MainWindow") -> None:
    subject = window.assistant.subject_at_cursor() or _in_hand(window)
    if subject is None:
        raise StudioError("Nothing here can be renamed. Select a row in the Explorer, or put the cursor on a name.")
    _rename(window, subject)


def _dialog(window: "MainWindow", verb: str, name: str, hint: str) -> "PreviewDialog":
    from studio.ui.previewing import PreviewDialog

    return PreviewDialog(window, f"{verb} “{name}”", verb, f"{hint} {_UNDOABLE}".strip())


def _ask_name(dialog: "PreviewDialog", text: str, plan_for: Callable[[str], "Plan | None"]) -> None:
    name = QLineEdit(text)
    name.textChanged.connect(lambda text: dialog.propose(plan_for(text.strip()) if text.strip() else None))
    dialog.add_field("Name", name)
    dialog.propose(plan_for(text))
    name.setSelection(0, len(text.rpartition(".")[0] or text))  # a file's ending stays
    name.setFocus()
    dialog.open()


def _rename(window: "MainWindow", subject: Subject) -> None:
    from studio.edits.create import refuse
    from studio.edits.renaming_files import fixed_name_error
    from studio.edits.subjects import rename_subject

    kind, key, old = subject
    refuse(fixed_name_error(window.workspace.project, key) if kind == "file" else None)
    _ask_new_name(window, old, lambda project, name: rename_subject(project, kind, key, old, name))


def _ask_new_name(window: "MainWindow", old: str, rename: Callable[["Project", str], "Refactoring"]) -> None:
    dialog = _dialog(window, "Rename", old, "Every reference follows.")
    _ask_name(dialog, old, lambda name: None if name == old else lambda project: rename(project, name))


def _duplicate(window: "MainWindow", subject: Subject) -> None:
    from studio.edits.structure import copy_name, duplicate_agent

    _ask_name(
        _dialog(window, "Duplicate", subject.name, "The copy gets its own sub-agents."),
        copy_name(window.workspace.fresh(), subject.key),
        lambda name: partial(duplicate_agent, agent_id=subject.key, name=name),
    )


def _move(window: "MainWindow", subject: Subject, parent_id: str = "") -> None:
    dialog = _dialog(window, "Move", subject.name, "Every reference follows.")
    if subject.kind == "product":
        from studio.edits.renaming import move_product

        folder = QLineEdit(placeholderText="teams/retail")
        folder.textChanged.connect(
            lambda text: dialog.propose(partial(move_product, product=subject.key, folder=text.strip()))
        )
        dialog.add_field("Into the folder", folder, "inside the project; a dot is the project’s own")
        folder.setFocus()
    else:
        places = _places(window, subject, parent_id)
        place = picker(places, "")
        place.setPlaceholderText("Choose a place")
        place.setCurrentIndex(-1)
        place.currentTextChanged.connect(lambda text: dialog.propose(places[text]))
        place.setCurrentText(parent_id)
        dialog.add_field(
            "To", place, "a parent, or a Data Product" if subject.kind == "agent" else "whose skill it becomes"
        )
        (dialog.accept_button if parent_id else place).setFocus()
    dialog.open()


def _places(window: "MainWindow", subject: Subject, wanted: str) -> dict[str, "Plan"]:
    from studio.edits import moving
    from studio.edits.changes import is_under

    project, key = window.workspace.fresh(), subject.key
    places: dict[str, Plan] = {}
    for product in project.products:
        if subject.kind == "skill":
            places[product.name] = partial(moving.move_skill, path=key, product=product.name)
            places.update(
                (id, partial(moving.move_skill, path=key, product=product.name, agent_id=id)) for id in product.agents
            )
        elif not product.shared and key not in product.agents:
            places[f"{product.name}, as a top-level agent"] = partial(
                moving.move_to_product, agent_id=key, product=product.name
            )
    if subject.kind == "agent":
        now = project.find_agent(key).parent_id
        for id in project.team.agents:
            if id == wanted or (now and id != now and not is_under(id, key)):
                places[id] = partial(moving.move_agent, agent_id=key, parent_id=id)
    return dict(sorted(places.items()))


def _delete(window: "MainWindow", subject: Subject) -> None:
    from studio.edits.deleting import delete_file
    from studio.edits.structure import delete_agent

    delete = delete_agent if subject.kind == "agent" else delete_file
    dialog = _dialog(window, "Delete", subject.name, "")
    restyle(dialog.accept_button, variant="", tone="error")
    dialog.propose(lambda project: delete(project, subject.key))
    dialog.accept_button.setFocus()
    dialog.open()
