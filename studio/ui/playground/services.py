"""The services that the playground takes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from studio.analysis.workspace.workspace import Workspace
from studio.core.messages import Message
from studio.ui.client.preflight import Preflight
from studio.ui.client.runs import Runs
from studio.ui.editor.navigator import Navigator
from studio.ui.services.actions import Actions


@dataclass(frozen=True)
class PlaygroundServices:
    """What a playground uses of the window."""

    workspace: Workspace
    actions: Actions
    runs: Runs
    preflight: Preflight
    navigator: Navigator
    go_on: Callable[[str, Message, str], Awaitable[None]]  # a model call's id, its new reply, and a note for the user
