"""The Run menu, and the chat that it acts on."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QPoint, Signal
from PySide6.QtWidgets import QApplication, QWidget

from studio.analysis.diagnostics import blocking
from studio.analysis.workspace.workspace import Workspace
from studio.core.records import OPEN
from studio.project.definitions import AgentDef, LlmInterface
from studio.ui.chat.banner import Banner
from studio.ui.chat.interface_menu import interface_menu
from studio.ui.chat.panel import ChatPanel
from studio.ui.chat.ratings import Ratings
from studio.ui.chat.resending import Resending
from studio.ui.chat.turn_actions import TurnAction
from studio.ui.chat.turn_view import Links
from studio.ui.client.preflight import Preflight
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.services.actions import Action, Actions
from studio.ui.services.docks import Docks
from studio.ui.widgets import Button
from studio.util.wording import one_line

CONNECT = "Connect a model…"


class RunController(QObject):
    """Makes the Chat panel, keeps it on the agent that the user works on, and adds the Run menu's actions."""

    test_wanted = Signal(object)  # a `TurnState` to save as a test
    continue_wanted = Signal()  # Run was pressed at a pause
    stop_paused_wanted = Signal()

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        docks: Docks,
        runs: Runs,
        preflight: Preflight,
        show_span: Callable[[str], object],
    ) -> None:
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._docks = docks
        self._runs = runs
        self._show_span = show_span
        self._chosen = self._chosen_agent()
        self._turn_actions: list[TurnAction] = []
        links = Links(show_span, self._fix_buttons, self.test_wanted.emit, self._turn_actions, self._run_turn_action)
        self.chat = ChatPanel(runs, actions, links, preflight.check)
        self.chat.setEnabled(False)  # until `start`
        self.banner = Banner(runs, partial(self._fix_buttons, None))
        self.banner.raised.connect(lambda: docks.show("chat"))
        preflight.passed.connect(self.banner.clear)
        self.chat.banner.addWidget(self.banner)
        self.chat.set_team(workspace.project.team, history_only=workspace.history_only)
        self.chat.new_chat(self._chosen.id if self._chosen else None)
        self.model = Button("", "link", on_click=self._show_model)
        self.model.setProperty("tone", "muted")
        self.connect_offer = Button(CONNECT, "link", on_click=self._connect_model)
        self._add_actions()
        resending = Resending(parent, runs, preflight.check, self.open_chat)
        copy = TurnAction("chat.copy", "Copy Answer", _copy_answer, lambda state: bool(state.turn.answer), "copy")
        for action in (copy, *resending.actions(), *Ratings(parent, runs).actions()):
            self.add_turn_action(action)

    def start(self) -> None:
        """Enable the chat. Call it once all the panels that the chat leads to are there."""
        self._workspace.project_changed.connect(self._follow_project)
        self._workspace.current_agent_changed.connect(self._follow_project)
        self._workspace.agents_moved.connect(self.chat.follow_moves)
        self.chat.changed.connect(self._follow_chat)
        self._runs.history_replaced.connect(self._leave_stored_chat)
        self._runs.turn_started.connect(self._show_first_trace)
        self.chat.setEnabled(True)
        self._follow_project()

    def _show_first_trace(self) -> None:
        """Let an empty Problems list give way to the Trace. A panel that the user closed or reads stays as it is."""
        if self._docks.bottom.current == "problems" and not self._has_errors():
            self._docks.bottom.select("trace")

    def _add_actions(self) -> None:
        chat = self.chat
        action = partial(Action, menu="Run")
        self._actions.add(
            action("run.agent", self._run_title, self._run, shortcut="F5", enabled=self._can_run, icon="play"),
            action("run.stop", "Stop", self._stop, shortcut="Shift+F5", enabled=self._can_stop, icon="stop"),
            action(
                "run.question",
                "Go to the Question or Approval",
                self._in_chat(chat.transcript.go_to_question),
                shortcut="Alt+A",
                enabled=lambda: chat.transcript.next_question is not None,
                group="chat",
            ),
            action("run.new_chat", "New Chat", self._in_chat(chat.new_chat), shortcut="Ctrl+L", group="chat"),
            action(
                "run.attach",
                "Attach Files…",
                self._in_chat(chat.composer.waiting.choose),
                enabled=chat.composer.isEnabled,
                group="chat",
            ),
            action("run.history", "Chat History…", self._in_chat(chat.show_history), group="chat"),
            action("run.inputs", "Inputs…", chat.edit_inputs, enabled=lambda: not chat.chip.isHidden(), group="chat"),
            action("run.connect", CONNECT, self._connect_model, icon="model", group="runtime"),
            action("run.restart", "Restart Runtime", self.banner.restart, icon="refresh", group="runtime"),
        )

    def add_turn_action(self, action: TurnAction) -> None:
        """Offer an action under each turn that it suits, and in the menu for the latest turn."""

        def holds(test: Callable[[TurnState], bool]) -> bool:
            latest = self.chat.transcript.latest
            return latest is not None and test(latest)

        def run() -> object:
            latest = self.chat.transcript.latest
            return latest and action.run(latest)

        self._turn_actions.append(action)
        enabled = partial(holds, action.offered)
        checked = partial(holds, action.checked) if action.checked else None
        self._actions.add(
            Action(
                action.id, action.title, run, "Run/Latest Answer", action.shortcut, enabled, checked, group="runtime"
            )
        )

    def _run_turn_action(self, action: TurnAction, state: TurnState) -> None:
        self._actions.call(lambda: action.run(state))

    def _in_chat(self, then: Callable[[], object]) -> Callable[[], None]:
        """Wrap an action so that it first shows the chat and gives it the focus."""

        def run() -> None:
            self._docks.show("chat")
            self.chat.setFocus()
            then()

        return run

    def _chosen_agent(self) -> AgentDef | None:
        return self._top_level_agent(self._workspace.current_agent)

    def _top_level_agent(self, agent: AgentDef | None) -> AgentDef | None:
        agents = self._workspace.project.team.agents
        while agent and agent.parent_id:
            agent = agents.get(agent.parent_id)
        return agent

    def _run_title(self) -> str:
        if self._runs.pauses():
            return "Continue"
        return f"Run {one_line(self._chosen.name, 24)}" if self._chosen else "Run"

    def _can_run(self) -> bool:
        return self.chat.isEnabled() and (self._chosen is not None or bool(self._runs.pauses()))

    def _can_stop(self) -> bool:
        return self.chat.status in OPEN or bool(self._runs.pauses())

    def _stop(self) -> None:
        """Stop what is paused, which may be a task or another chat's turn, or else the open chat's turn."""
        if self._runs.pauses():
            self.stop_paused_wanted.emit()
        else:
            self.chat.stop()

    def _run(self) -> None:
        """Continue from a pause, or else send the draft to the current agent. With no draft, focus the message box."""
        if self._runs.pauses():
            self.continue_wanted.emit()
            return
        assert self._chosen
        chat = self.chat
        self._docks.show("chat")
        chat.setFocus()
        # F5 is also Continue, so one press too many must leave the chat, also that of a sub-agent run alone.
        agent = chat.agent if chat.composer.text else self._top_level_agent(chat.agent)
        if agent is None or agent.id != self._chosen.id:
            chat.new_chat(self._chosen.id)
        chat.composer.submit()

    def leave_chat(self) -> None:
        """Start a new chat with the same agent or, if the project lacks it, with the one that Run starts."""
        agent = self.chat.agent or self._chosen
        self.chat.new_chat(agent.id if agent else None)

    def _leave_stored_chat(self) -> None:
        if self.chat.transcript.chat_id:
            self.leave_chat()

    def _follow_project(self) -> None:
        self._chosen = self._chosen_agent()
        self.chat.set_team(self._workspace.project.team, history_only=self._workspace.history_only)
        if self._chosen and self.chat.untouched and self.chat.agent_id != self._chosen.id:
            self.chat.new_chat(self._chosen.id)
        self._follow_chat()

    def _follow_chat(self) -> None:
        if self._chosen and self.chat.agent_id is None:  # a chat with an agent in code was left
            self.chat.new_chat(self._chosen.id)
        interface = self._interface()
        title = "none" if interface is None else interface.model or "scripted demo"
        if broken := self._broken_config():
            title = f"none until {broken} is mended"
        self.model.set_title(f"Model: {one_line(title, 48)}")
        in_code = self.chat.in_code or self._workspace.history_only  # the program chooses the model
        self.model.setVisible(not in_code)
        self.connect_offer.setVisible(not (in_code or broken or (interface and interface.model)))
        self._actions.refresh()

    def _broken_config(self) -> str | None:
        """Find the configuration file whose error keeps the chat's agent from running."""
        project = self._workspace.project
        agent = self.chat.agent
        files = project.layout.config_files
        if agent is None or not any(problem.path in files for problem in self._workspace.problems):
            return None
        return next((problem.path for problem in blocking(project, agent.id) if problem.path in files), None)

    def _show_model(self) -> None:
        if self._broken_config():
            self._actions.trigger("view.problems")
        elif self.chat.agent and self._workspace.project.team.config.llm_interfaces.keys() - {self._interface_name()}:
            menu = interface_menu(self._parent, self._workspace, self._actions, self.chat.agent)
            menu.addSeparator()
            menu.addAction(CONNECT, self._connect_model)
            menu.popup(self.model.mapToGlobal(QPoint(0, -menu.sizeHint().height())))
        else:
            self._connect_model()

    def _interface_name(self) -> str:
        agent = self.chat.agent
        return agent.settings.llm_interface if agent else "default"

    def _interface(self) -> LlmInterface | None:
        return self._workspace.project.team.config.interface(self._interface_name())

    def open_chat(self, chat_id: str) -> None:
        self._actions.call(self._in_chat(lambda: self.chat.open_chat(chat_id)))

    def _has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self._workspace.problems)

    def _fix_buttons(self, state: TurnState | None) -> list[QWidget]:
        """Make the buttons for a turn that failed or, without one, for a message or answer that was refused."""
        fixes: list[QWidget] = []
        steps = state.tree.children(state.root) if state and state.root else []
        if self._has_errors() and not steps:
            fixes.append(Button("Show Problems", on_click=lambda: self._actions.trigger("view.problems")))
        failed = [span for span in state.tree.spans.values() if span.status == "failed"] if state else []
        if not self.chat.in_code and (any(span.kind == "model" for span in failed) or self._interface() is None):
            fixes.append(Button(CONNECT, on_click=self._connect_model))
        if failed and steps:
            failed_steps = (span for span in failed if span.kind != "agent")
            cause = max(failed_steps, key=lambda span: span.started, default=failed[0])
            fixes.append(Button("Show in Trace", "link", on_click=lambda: self._show_span(cause.id)))
        return fixes

    def _connect_model(self) -> None:
        from studio.ui.chat.connect import ConnectDialog

        name = self._interface_name()
        settings = self.chat.agent.settings if self.chat.agent else None
        ConnectDialog(self._parent, self._workspace, self._runs, name, self._interface(), settings).open()


def _copy_answer(state: TurnState) -> None:
    QApplication.clipboard().setText(state.turn.answer)
