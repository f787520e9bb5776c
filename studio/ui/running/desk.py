"""Joins Chat, Trace, Tasks and the worker to one window."""

from collections.abc import Awaitable, Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from studio.checks import blocking
from studio.journal.records import OPEN, Task
from studio.journal.summaries import one_line
from studio.project import home
from studio.project.definitions import AgentDef, LlmInterface
from studio.ui.actions import Action
from studio.ui.chat.panel import ChatPanel
from studio.ui.chat.turn_view import Links
from studio.ui.debug.commands import Debugging
from studio.ui.run_history.commands import RunHistory
from studio.ui.running.banner import Banner
from studio.ui.running.connect import ConnectDialog
from studio.ui.running.runs import Runs
from studio.ui.running.tasks import TasksPanel
from studio.ui.running.turns import TurnState
from studio.ui.shipping.controls import Shipping
from studio.ui.trace.commands import add_trace_actions
from studio.ui.trace.panel import TracePanel
from studio.ui.widgets import Button, choose
from studio.ui.window import MainWindow

CONNECT = "Connect a model…"


class Desk(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._chosen = self._chosen_agent()
        self.runs = Runs(self._workspace.root, self)
        window.is_at_work = self.runs.is_at_work
        window.shutdown_hooks.append(self._close)

    async def fill(self, breathe: Callable[[], Awaitable[None]]) -> None:
        """A panel at a time, so that the window answers throughout."""
        for part in (self._add_trace, self._add_chat, self._add_history, self._add_tasks, self._add_debugger):
            part()
            await breathe()
        window = self._window
        self.shipping = Shipping(window, self._prepare, self.show_span, lambda: self.chat.transcript.latest)
        await breathe()
        self._workspace.project_changed.connect(self._follow_project)
        self._workspace.current_agent_changed.connect(self._follow_project)
        self._workspace.agents_moved.connect(self.chat.follow_moves)
        self.chat.changed.connect(self._follow_chat)
        self.runs.history_replaced.connect(self._leave_stored_chat)
        self.chat.setEnabled(True)
        self._follow_project()
        await breathe()
        self.runs.start()
        self.chat.elsewhere.recall()
        if home.is_trusted(self._workspace.root):
            self._allow_tasks()

    def _add_trace(self) -> None:
        self.trace = TracePanel(self.runs)
        self._window.add_bottom_panel("trace", "Trace", self.trace, self.trace.bar)
        self.trace.inspector.source_wanted.connect(self._window.open_location)
        self.runs.turn_started.connect(self._show_first_trace)

    def _add_chat(self) -> None:
        window, links = self._window, Links(self.show_span, self._fixes, self._save_test)
        self.chat = ChatPanel(self.runs, window.actions, links, self._prepare)
        self.chat.setEnabled(False)  # until all that it leads to is there
        self.chat.turn_shown.connect(self.trace.show_turn)
        self.banner = Banner(self.runs, partial(self._fixes, None))
        self.banner.raised.connect(lambda: window.show_panel("chat"))
        self.chat.banner.addWidget(self.banner)
        self.chat.set_team(self._workspace.project.team, history_only=self._workspace.history_only)
        self.chat.new_chat(self._chosen.id if self._chosen else None)
        window.set_side_panel(self.chat)
        self.chat.show()
        window.side.setMinimumWidth(self.chat.minimumWidth())
        self.model = Button("", "link", on_click=self._show_model)
        self.model.setProperty("tone", "muted")
        self._offer = Button(CONNECT, "link", on_click=self._connect_model)
        window.add_status_widget(self.model)
        window.add_status_widget(self._offer)
        self._add_actions()
        window.add_toolbar_action("run.agent", primary=True)

    def _add_history(self) -> None:
        self.history = RunHistory(self._window, self)

    def _add_tasks(self) -> None:
        self.tasks = TasksPanel(self.runs)
        self._window.add_bottom_panel("tasks", "Tasks", self.tasks)
        self.tasks.chat_wanted.connect(self._open_chat)
        self.tasks.span_wanted.connect(self.show_span)
        self.tasks.cancel_wanted.connect(self._cancel)
        self.tasks.trust_button.clicked.connect(lambda: self._window.actions.call(self._trust))
        self.tasks.pending_changed.connect(self._count_tasks)

    def _add_debugger(self) -> None:
        add_trace_actions(self._window, self.trace)
        self.debugging = Debugging(self._window, self.runs, self.trace, self.chat, self._prepare)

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
            action("run.history", "Chat History…", self._in_chat(chat.show_history), group="chat"),
            action("run.inputs", "Inputs…", chat.edit_inputs, enabled=lambda: not chat.chip.isHidden(), group="chat"),
            action("run.connect", CONNECT, self._connect_model, icon="model", group="runtime"),
            action("run.restart", "Restart Runtime", self.banner.restart, icon="refresh", group="runtime"),
        )

    def _in_chat(self, then: Callable[[], object]) -> Callable[[], None]:
        def run() -> None:
            self._window.show_panel("chat")
            self.chat.setFocus()
            then()

        return run

    def _chosen_agent(self) -> AgentDef | None:
        return self._top_of(self._workspace.current_agent)

    def _top_of(self, agent: AgentDef | None) -> AgentDef | None:
        agents = self._workspace.project.team.agents
        while agent and agent.parent_id:
            agent = agents.get(agent.parent_id)
        return agent

    def _run_title(self) -> str:
        if self.runs.pauses():
            return "Continue"
        return f"Run {one_line(self._chosen.name, 24)}" if self._chosen else "Run"

    def _can_run(self) -> bool:
        return self.chat.isEnabled() and (self._chosen is not None or bool(self.runs.pauses()))

    def _can_stop(self) -> bool:
        return self.chat.status in OPEN or bool(self.runs.pauses())

    def _stop(self) -> None:
        """Like F5, it is first for what is paused, which may be a task or another chat's turn."""
        if self.runs.pauses():
            self.debugging.pane.stop()
        else:
            self.chat.stop()

    def _run(self) -> None:
        """At a pause, go on. Else send the draft to the current agent, or, with none, go to the message box."""
        if self.runs.pauses():
            self.debugging.pane.resume("continue")
            return
        assert self._chosen
        chat = self.chat
        self._window.show_panel("chat")
        chat.setFocus()
        # F5 is also Continue, so one press too many must leave the chat, also that of a sub-agent run alone.
        agent = chat.agent if chat.composer.text else self._top_of(chat.agent)
        if agent is None or agent.id != self._chosen.id:
            chat.new_chat(self._chosen.id)
        chat.composer.submit()

    def leave_chat(self) -> None:
        """For a new one with the same agent or, if the project lacks it, with the one that Run starts."""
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
        self._offer.setVisible(not (in_code or broken or (interface and interface.model)))
        self._window.actions.refresh()

    def _broken_config(self) -> str | None:
        """The file of interfaces whose error keeps the chat's agent from running."""
        project, agent = self._workspace.project, self.chat.agent
        files = project.layout.config_files
        if agent is None or not any(one.path in files for one in self._workspace.problems):
            return None
        return next((one.path for one in blocking(project, agent.id) if one.path in files), None)

    def _show_model(self) -> None:
        if self._broken_config():
            self._window.actions.trigger("view.problems")
        else:
            self._connect_model()

    def _interface_name(self) -> str:
        return agent.settings.llm_interface if (agent := self.chat.agent) else "default"

    def _interface(self) -> LlmInterface | None:
        return self._workspace.project.team.config.interface(self._interface_name())

    async def _prepare(self) -> bool:
        """The worker reads the files, so they are saved first."""
        if not (await self._trust() and self._workspace.save_all()):
            return False
        self.runs.follow_history_file()
        self.banner.clear()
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
        if not self.chat.in_code and (any(span.kind == "model" for span in failed) or self._interface() is None):
            fixes.append(Button(CONNECT, on_click=self._connect_model))
        if failed and steps:
            cause = max((span for span in failed if span.kind != "agent"), key=lambda s: s.started, default=failed[0])
            fixes.append(Button("Show in Trace", "link", on_click=lambda: self.show_span(cause.id)))
        return fixes

    def _connect_model(self) -> None:
        name = self._interface_name()
        ConnectDialog(self._window, self.runs, name, self._interface()).open()

    async def _close(self) -> None:
        self.runs.close()
