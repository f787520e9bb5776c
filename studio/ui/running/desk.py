"""Joins Chat, Trace, Tasks and the worker to one window."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from studio.journal.records import OPEN, Task
from studio.journal.summaries import one_line
from studio.project import home
from studio.project.definitions import AgentDef, LlmInterface
from studio.ui.actions import Action
from studio.ui.chat.cards import Notice, Stack
from studio.ui.chat.panel import ChatPanel
from studio.ui.chat.turn_view import Links
from studio.ui.debug.commands import Debugging
from studio.ui.run_history.commands import RunHistory
from studio.ui.running.connect import ConnectDialog
from studio.ui.running.runs import Runs
from studio.ui.running.tasks import TasksPanel
from studio.ui.running.turns import TurnState
from studio.ui.shipping.controls import Shipping
from studio.ui.trace.commands import add_trace_actions
from studio.ui.trace.panel import TracePanel
from studio.ui.trace.values import WholeText
from studio.ui.widgets import Button, choose
from studio.ui.window import MainWindow

STUCK = "The runtime does not respond. A flow may be blocking it. Restarting ends the turn and keeps your files."
CONNECT = "Connect a model…"


class Desk(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace, actions = window, window.workspace, window.actions
        self._chosen = self._chosen_agent()
        self.runs = Runs(self._workspace.root, self)
        self.trace = TracePanel(self.runs)
        self.tasks = TasksPanel(self.runs)
        self.chat = ChatPanel(self.runs, actions, Links(self.show_span, self._fixes, self._save_test), self._prepare)
        self.banner: Stack[Notice] = Stack()
        self.banner.setContentsMargins(14, 10, 14, 0)
        self.chat.banner.addWidget(self.banner)
        self.model = Button("", "link", on_click=self._connect_model)
        self.model.setProperty("tone", "muted")
        self._offer = Button(CONNECT, "link", on_click=self._connect_model)
        self._add_actions()
        window.set_side_panel(self.chat)
        self.chat.show()
        window.side.setMinimumWidth(self.chat.minimumWidth())
        window.add_bottom_panel("trace", "Trace", self.trace, self.trace.bar)
        self.history = RunHistory(window, self)
        window.add_bottom_panel("tasks", "Tasks", self.tasks)
        add_trace_actions(window, self.trace)
        self.debugging = Debugging(window, self.runs, self.trace, self.chat, self._prepare)
        self.shipping = Shipping(window, self._prepare, self.show_span, lambda: self.chat.transcript.latest)
        window.add_status_widget(self.model)
        window.add_status_widget(self._offer)
        window.add_toolbar_action("run.agent", primary=True)
        window.shutdown_hooks.append(self._close)

        self.chat.turn_shown.connect(self.trace.show_turn)
        self.chat.changed.connect(self._follow_chat)
        self.trace.inspector.source_wanted.connect(window.open_location)
        self.tasks.chat_wanted.connect(self._open_chat)
        self.tasks.span_wanted.connect(self.show_span)
        self.tasks.cancel_wanted.connect(self._cancel)
        self.tasks.trust_button.clicked.connect(lambda: actions.call(self._trust))
        self.tasks.pending_changed.connect(self._count_tasks)
        self.runs.turn_started.connect(self._show_first_trace)
        self.runs.trouble.connect(self._show_trouble)
        self.runs.link.stuck_changed.connect(self._show_stuck)
        self._workspace.project_changed.connect(self._follow_project)
        self._workspace.current_agent_changed.connect(self._follow_project)
        self._follow_project()
        self.runs.start()
        if home.is_trusted(self._workspace.root):
            self._allow_tasks()

    def show_span(self, span_id: str) -> None:
        self._window.show_panel("trace")
        self._window.actions.call(lambda: self.trace.show_span(span_id))
        self.trace.setFocus()

    def _save_test(self, state: TurnState) -> None:
        self.shipping.save_as_test(state)

    def _add_actions(self) -> None:
        chat, action = self.chat, partial(Action, menu="Run")
        self._window.actions.add(
            action("run.agent", self._run_title, self._run, shortcut="F5", enabled=self._can_run, icon="play"),
            action(
                "run.stop", "Stop", chat.stop, shortcut="Shift+F5", enabled=lambda: chat.status in OPEN, icon="stop"
            ),
            action("run.new_chat", "New Chat", self._in_chat(chat.new_chat), shortcut="Ctrl+L", group="chat"),
            action("run.history", "Chat History…", self._in_chat(chat.show_history), group="chat"),
            action("run.inputs", "Inputs…", chat.edit_inputs, enabled=lambda: not chat.chip.isHidden(), group="chat"),
            action("run.connect", CONNECT, self._connect_model, icon="model", group="runtime"),
            action("run.restart", "Restart Runtime", self._restart, icon="refresh", group="runtime"),
        )

    def _in_chat(self, then: Callable[[], object]) -> Callable[[], None]:
        def run() -> None:
            self._window.show_panel("chat")
            self.chat.setFocus()
            then()

        return run

    def _chosen_agent(self) -> AgentDef | None:
        """The top-level agent at or above the current one."""
        agents = self._workspace.project.team.agents
        agent = self._workspace.current_agent
        while agent and agent.parent_id:
            agent = agents.get(agent.parent_id)
        return agent

    def _run_title(self) -> str:
        if self.runs.pauses():
            return "Continue"
        return f"Run {one_line(self._chosen.name, 24)}" if self._chosen else "Run"

    def _can_run(self) -> bool:
        return self._chosen is not None or bool(self.runs.pauses())

    def _run(self) -> None:
        """At a pause, go on. Else send the draft to the current agent, or, with none, get a fresh chat ready."""
        if self.runs.pauses():
            self.debugging.pane.resume("continue")
            return
        assert self._chosen
        chat = self.chat
        self._window.show_panel("chat")
        chat.setFocus()
        if chat.agent_id != self._chosen.id or not (chat.composer.text or chat.status in OPEN):
            chat.new_chat(self._chosen.id)
        chat.composer.submit()

    def _follow_project(self) -> None:
        team = self._workspace.project.team
        self._chosen = self._chosen_agent()
        self.chat.set_team(team)
        if self._chosen and self.chat.untouched and self.chat.agent_id != self._chosen.id:
            self.chat.new_chat(self._chosen.id)
        self._follow_chat()

    def _follow_chat(self) -> None:
        interface = self._interface()
        title = "none" if interface is None else interface.model or "scripted demo"
        self.model.set_title(f"Model: {one_line(title, 48)}")
        self._offer.setVisible(not (interface and interface.model))
        self._window.actions.refresh()

    def _interface_name(self) -> str:
        return agent.settings.llm_interface if (agent := self.chat.agent) else "default"

    def _interface(self) -> LlmInterface | None:
        return self._workspace.project.team.config.interface(self._interface_name())

    async def _prepare(self) -> bool:
        """The worker reads the files, so they are saved first."""
        if not (await self._trust() and self._workspace.save_all()):
            return False
        self.banner.keep([], Notice)
        return True

    async def _trust(self) -> bool:
        root = self._workspace.root
        if not home.is_trusted(root):
            text = (
                f"Running {root.name} runs its Python flows and starts its MCP servers on this computer, with your"
                f" rights and your keys. Trust it only if you know where it came from.\n\n{root}"
            )
            if not await choose(self._window, "Trust this project?", text, "Trust and Run"):
                return False
            home.trust_project(root)
        self._allow_tasks()
        return True

    def _allow_tasks(self) -> None:
        self.tasks.trust_button.hide()
        self.runs.allow_tasks()

    def _cancel(self, task: Task) -> None:
        async def cancel() -> None:
            if not task.awaited or await self._prepare():  # the turn that waited for it goes on
                self.runs.cancel_task(task.id)

        self._window.actions.spawn(cancel())

    def _open_chat(self, chat_id: str) -> None:
        self._window.actions.call(self._in_chat(lambda: self.chat.open_chat(chat_id)))

    def _count_tasks(self, count: int) -> None:
        self._window.bottom.set_title("tasks", f"Tasks {count:,}" if count else "Tasks")

    def _show_first_trace(self, state: TurnState) -> None:
        """An empty Problems list gives way. A panel that the user has closed or is reading stays as it is."""
        if self._window.bottom.current == "problems" and not self._has_errors():
            self._window.bottom.select("trace")

    def _has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self._workspace.problems)

    def _fixes(self, state: TurnState | None) -> list[QWidget]:
        """For a turn that failed, or, without one, for a message or answer that was refused."""
        fixes: list[QWidget] = []
        steps = state.tree.children(state.root) if state and state.root else []
        if self._has_errors() and not steps:
            fixes.append(Button("Show Problems", on_click=lambda: self._window.actions.trigger("view.problems")))
        failed = [span for span in state.tree.spans.values() if span.status == "failed"] if state else []
        if any(span.kind == "model" for span in failed) or self._interface() is None:
            fixes.append(Button(CONNECT, on_click=self._connect_model))
        if failed and steps:
            cause = max((span for span in failed if span.kind != "agent"), key=lambda s: s.started, default=failed[0])
            fixes.append(Button("Show in Trace", "link", on_click=lambda: self.show_span(cause.id)))
        return fixes

    def _connect_model(self) -> None:
        name = self._interface_name()
        ConnectDialog(self._window, self.runs, name, self._interface()).open()

    def _restart(self) -> None:
        self.banner.keep([], Notice)
        self.runs.restart()

    def _show_stuck(self) -> None:
        if self.runs.link.stuck:
            restart = Button("Restart Runtime", "primary", on_click=self._restart)
            self.banner.keep([STUCK], lambda text: Notice(text, restart, tone="warning"))
            self._window.show_panel("chat")
        elif STUCK in self.banner.items:
            self.banner.keep([], Notice)

    def _show_trouble(self, text: str, details: str) -> None:
        def notice(text: str) -> Notice:
            buttons = self._fixes(None)
            if details:
                buttons.append(Button("Details", on_click=lambda: WholeText(self._window, "Details", details).open()))
            if not self.runs.link.running:
                buttons.append(Button("Restart Runtime", on_click=self._restart))
            return Notice(text, *buttons, Button("Dismiss", "link", on_click=lambda: self.banner.keep([], Notice)))

        self.banner.keep([text], notice)
        self._window.show_panel("chat")

    async def _close(self) -> None:
        self.runs.close()
