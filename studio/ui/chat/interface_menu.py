"""The status bar's menu, which puts the chat's agent on another of the project's models."""

from functools import partial

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenu, QWidget

from studio.analysis.edits.changes import Change
from studio.analysis.edits.values import set_value
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.ui.services.actions import Actions
from studio.ui.widgets.controls import plain_title, popup_menu
from studio.util.wording import one_line


def interface_menu(parent: QWidget, workspace: Workspace, actions: Actions, agent: AgentDef) -> QMenu:
    """Make a menu of the project's LLM interfaces, with the agent's own checked."""
    menu = popup_menu(parent)
    menu.addAction(plain_title(f"Set llm_interface of {one_line(agent.name, 32)} to")).setEnabled(False)
    group = QActionGroup(menu)
    for name, interface in workspace.project.team.chat_interfaces.items():
        item = menu.addAction(plain_title(f"{one_line(name, 32)} ({one_line(interface.model or 'scripted', 48)})"))
        item.setCheckable(True)
        item.setActionGroup(group)
        if name == agent.settings.llm_interface:
            item.setChecked(True)
        else:
            item.triggered.connect(partial(_choose, workspace, actions, agent.id, name))
    return menu


def _choose(workspace: Workspace, actions: Actions, agent_id: str, name: str) -> None:
    def switch() -> None:
        node = workspace.fresh().nodes.get(agent_id)
        if node is None:
            raise StudioError("The agent is no longer in the project.")
        edits = set_value(node.source.text, ["settings", "llm_interface"], name, node.source.path)
        workspace.apply(Change(f"Switch to {name}", tuple(edits)))

    actions.call(switch)
