"""Drive the authoring half of the window as a user does."""

from PySide6.QtWidgets import QLabel

from tests.support.ui import dialog, press, shown_dialog, type_text, wait_until


def open_source(window, path, after=""):
    """Show the file as text, with the cursor just past the first `after`."""
    page = window.editors.source(path)
    page.setFocus()
    if after:
        before = page.buffer.text[: page.buffer.text.index(after) + len(after)].split("\n")
        page.editor.go_to(len(before), len(before[-1]) + 1)
    return page


def files_of(root):
    """Each path in the project, outside `.studio`, with its bytes. A folder has False."""
    found = (file for file in root.rglob("*") if ".studio" not in file.parts)
    return {file.relative_to(root).as_posix(): file.is_file() and file.read_bytes() for file in found}


def run_command(window, title):
    """Run an action from the command palette."""
    press(window, "Ctrl+Shift+P")
    type_text(window, f"{title}\n")


def wait_for_preview():
    form = dialog()
    wait_until(lambda: form.changes.rows and form._task.done())
    return form


def confirm(form):
    press(form, "Return")
    wait_until(lambda: not shown_dialog())


def label_texts(form):
    return "\n".join(label.text() for label in form.findChildren(QLabel))
