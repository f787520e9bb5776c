"""Upgrading a history of an earlier format before the window reads it."""

import asyncio
import logging
from contextlib import closing
from pathlib import Path

from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.protocol.messages import JobProgress, UpgradeHistory
from studio.store.opening import journal_of
from studio.ui.client.jobs import Cancelled, JobFailed, Progress, WorkerJob
from studio.ui.widgets import Dialog, Label

log = logging.getLogger(__name__)

_EXPLANATION = "Its chats were stored by an earlier version. They can be opened again when this is done."


class UpgradeDialog(Dialog):
    """Shows how far the upgrade has come, or why it failed."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Upgrading the project's history", accept="Try Again", reject="Don't Wait")
        self.message = Label(_EXPLANATION, wrap=True)
        self.progress = Progress("Progress")
        self.body.addWidget(self.message)
        self.body.addWidget(self.progress)
        self.accept_button.hide()
        self.progress.count()

    def advance(self, progress: JobProgress) -> None:
        self.progress.count(progress.done, progress.total)

    def show_failure(self, reason: str) -> None:
        self.message.setText(reason)
        self.progress.hide()
        self.accept_button.show()


async def upgrade_history(parent: QWidget, root: Path) -> None:
    """Upgrade the history in a worker if it needs that, until it succeeds or the user will not wait.

    The window's own worker then goes on with it when it first opens the history.
    """
    while _needs_upgrade(root) and await _try_once(parent, root):
        pass


def _needs_upgrade(root: Path) -> bool:
    try:
        with closing(journal_of(root, read_only=True)) as journal:
            return journal.needs_upgrade()
    except StudioError as error:  # the panels that read it say what is wrong
        log.debug("The history's format cannot be read: %s", error)
        return False


async def _try_once(parent: QWidget, root: Path) -> bool:
    """Run the upgrade under a dialog. Returns whether it failed and the user wants to try again."""
    dialog = UpgradeDialog(parent)
    job = WorkerJob(root, UpgradeHistory(), dialog.advance)
    dialog.rejected.connect(job.cancel)
    answer = asyncio.ensure_future(dialog.answer())
    try:
        await job.value()
    except JobFailed as failure:
        if not answer.done():
            dialog.show_failure(str(failure))
        return bool(await answer)
    except Cancelled:
        log.debug("The user does not wait for the upgrade of the history.")
    finally:
        if not answer.done():
            dialog.accept()
    return False
