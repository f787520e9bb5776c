"""What the workbench's dialogs use."""

import asyncio
from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from studio.analysis.edits.changes import Change
from studio.analysis.edits.create import hide_from_git
from studio.analysis.workspace.workspace import Workspace
from studio.secrets.key_places import KeyPlace, store_for_flows
from studio.secrets.keys import KEYS_FILE, store_key
from studio.ui.client.preflight import Preflight
from studio.ui.client.runs import Runs
from studio.ui.services.actions import Actions


@dataclass(frozen=True)
class ToolServices:
    window: QWidget  # only as the parent of dialogs
    workspace: Workspace
    actions: Actions
    runs: Runs
    preflight: Preflight

    async def store_key(self, name: str, value: str, *, for_flows: bool = False) -> KeyPlace:
        """Store a key, after making sure that git ignores `.env`. Tells where it went."""
        root = self.workspace.root
        self.workspace.apply(Change(f"Hide {KEYS_FILE} from git", tuple(hide_from_git(root, (KEYS_FILE,)))))
        place = await asyncio.to_thread(store_for_flows if for_flows else store_key, root, name, value)
        await self.workspace.rescan()  # a Problem may have said that it is not set
        return place
