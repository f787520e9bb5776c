"""File › Import…."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from studio.ui.services.actions import Action, Actions


def add_import_action(parent: QWidget, root: Path, actions: Actions, open_project: Callable[[Path], object]) -> None:
    """Add Import… to the File menu, above Open Project…."""

    def open_dialog() -> None:
        from studio.ui.import_.dialog import ImportDialog

        ImportDialog(parent, root, actions, open_project).open()

    actions.add(Action("file.import", "Import…", open_dialog, "File"))
    actions.menu("File").insertAction(actions.item("file.open"), actions.item("file.import"))
