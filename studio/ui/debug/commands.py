"""Joins the debugger to a window: its actions, and its buttons in the Trace."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec.structs import replace
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QWidget

from studio.agents import built_in_tools
from studio.analysis.workspace.workspace import Workspace
from studio.core.messages import Message
from studio.core.records import Span
from studio.core.step_path import trace_id_of
from studio.core.steps import AgentRun, ModelCall, Step, expect
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.protocol.messages import Resume
from studio.traces.debugging import Breakpoint, Edit, editable_output
from studio.ui.chat.panel import ChatPanel
from studio.ui.client.preflight import Preflight
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.debug.breakpoints import ANY_ERROR, ANY_MODEL_CALL, Breakpoints, for_step
from studio.ui.debug.marks import GutterMarks, breakable_lines
from studio.ui.debug.pause import PausePane
from studio.ui.debug.rerun import RerunDialog, can_rerun
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.panel import Explorer
from studio.ui.services.actions import Action, Actions
from studio.ui.services.docks import Docks
from studio.ui.trace.panel import TracePanel
from studio.ui.widgets import STRETCH, Button, Frame, plain_tooltip, row
from studio.util.wording import one_line


class DebugCommands(QObject):
    """Makes the breakpoints and the pause pane, and adds the debugger's actions."""

    def __init__(
        self,
        parent: QWidget,
        *,
        workspace: Workspace,
        actions: Actions,
        docks: Docks,
        runs: Runs,
        preflight: Preflight,
        trace: TracePanel,
        chat: ChatPanel,
        editors: EditorTabs,
        explorer: Explorer,
        user_focus: Callable[[], QWidget | None],
    ) -> None:
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._docks = docks
        self._runs = runs
        self._preflight = preflight
        self._trace = trace
        self._chat = chat
        self._editors = editors
        self._explorer = explorer
        self._user_focus = user_focus
        self._has_taken_room = False  # for the paused turn, so a user who restores the panel is not overruled
        self._restores_panel = False
        self._restores_chat = False  # it stood beside the Trace's tab until a pause took its room
        self.breakpoints = Breakpoints(workspace.root, self)
        self.pane = PausePane(runs)
        self._marks = GutterMarks(workspace, actions, editors, self.breakpoints)
        self._add_actions()
        self._add_pane()
        self._rerun_button = Button("Edit and rerun from here", "primary", on_click=self._as_slot(self._rerun))
        self._break_button = Button("Break here", on_click=self._as_slot(self._toggle_step))
        self._alone_button = Button("Run alone…", on_click=self._as_slot(self._run_step_alone))
        buttons = (self._rerun_button, self._break_button, self._alone_button)
        self._footer = Frame("footer", row(*buttons, STRETCH, margins=(14, 7, 8, 7), spacing=6))
        trace.details.parts.addWidget(self._footer)
        trace.details.tab_changed.connect(self._show_buttons)
        trace.table.has_breakpoint = lambda span: bool(self.breakpoints.at_step(trace.states[span.trace_id], span))
        trace.table.gutter_clicked.connect(self._as_slot(self._toggle_step))
        trace.selection_changed.connect(self._follow_selection)
        trace.menu_opening.connect(self._extend_menu)
        self._actions.refreshed.connect(self._show_buttons)
        self.breakpoints.changed.connect(self._follow_breakpoints)
        self._workspace.agents_moved.connect(lambda moves: self._actions.call(lambda: self.breakpoints.follow(moves)))
        self._workspace.flow_renamed.connect(
            lambda old, new: self._actions.call(lambda: self.breakpoints.follow_flow(old, new))
        )
        self._follow_breakpoints()

    def _as_slot(self, function: Callable[[], object]) -> Callable[[], None]:
        """Wrap a function so that it runs like an action: awaited if need be, with its errors shown."""
        return lambda: self._actions.call(function)

    def _add_actions(self) -> None:
        pane = self.pane
        points = self.breakpoints
        action = partial(Action, menu="Run")
        stepping = partial(action, group="stepping")
        breaking = partial(action, group="breakpoints")
        again = partial(action, group="again")

        def step(id: Literal["over", "into", "out"], keys: str, enabled: Callable[[], bool]) -> Action:
            run = partial(pane.resume, id)
            return stepping(f"debug.{id}", f"Step {id.title()}", run, shortcut=keys, enabled=enabled, icon=f"step-{id}")

        def switch(id: str, title: str, point: Breakpoint) -> Action:
            return breaking(id, title, partial(points.toggle, point), checked=lambda: point in points.all)

        self._actions.add(
            step("over", "F10", self._can_step),
            step("into", "F11", self._can_step),
            step("out", "Shift+F11", self._can_step),
            stepping("debug.continue_all", "Continue All", pane.resume_all, enabled=lambda: len(pane.pauses) > 1),
            breaking("debug.toggle", "Toggle Breakpoint", self._toggle_at_focus, shortcut="F9"),
            switch("debug.errors", "Break on Any Error", ANY_ERROR),
            switch("debug.play", "Play the Model", ANY_MODEL_CALL),
            breaking("debug.list", "Breakpoints…", self._show_breakpoints, shortcut="Ctrl+Shift+F9"),
            again("debug.rerun", "Edit and Rerun from Here…", self._rerun, shortcut="Ctrl+R", enabled=self._can_rerun),
            again("debug.replay", "Replay the Turn", self._replay, enabled=self._can_replay),
            again("debug.alone", self._alone_title, self._run_agent_alone, enabled=lambda: bool(self._sub_agent())),
        )

    def _add_pane(self) -> None:
        pane = self.pane
        self._continue = Button("Continue", "primary", icon="play", on_click=lambda: pane.resume("continue"))
        self._continue.setToolTip(plain_tooltip("F5"))
        self._stepping = {}
        pane.controls.addWidget(self._continue)
        for id in ("over", "into", "out"):
            action = self._actions[f"debug.{id}"]
            button = Button(action.text, "icon", icon=action.icon, on_click=action.run)
            self._stepping[id] = button
            button.setToolTip(plain_tooltip(f"{action.text} ({action.keys_text})"))
            pane.controls.addWidget(button)
        self._trace.add_column(pane)
        self._chat.changed.connect(lambda: pane.follow_chat(self._chat.transcript.chat_id))
        pane.span_wanted.connect(self._show_step)
        pane.focus_freed.connect(self._trace.setFocus)
        pane.moved.connect(self._follow_pause)
        pane.left.connect(self._arrange_details)
        pane.left.connect(self._give_room_back)
        self._docks.maximised_changed.connect(self._leave_panel_to_user)
        pane.details.toggled.connect(self._arrange_details)

    def _selected(self) -> tuple[TurnState, Span] | None:
        span = self._trace.table.current
        return (self._trace.states[span.trace_id], span) if span else None

    def _selected_step(self) -> Step:
        span = self._trace.table.current
        step = self._runs.journal.undecoded().step(span.id) if span else None
        if step:
            return step
        raise StudioError("That step's details are not in the history.")

    def _show_step(self, span_id: str) -> None:
        self._docks.show("trace")
        self._trace.show_span(span_id)

    def _follow_selection(self) -> None:
        if span := self._trace.table.current:
            self.pane.select(span.id)
        self._arrange_details()

    def _arrange_details(self) -> None:
        """Let the pane replace the inspector for the step that it shows, so that the trace can still be read."""
        pane = self.pane
        span = self._trace.table.current
        is_covered = bool(span and pane.covers(span))
        pane.details.setVisible(is_covered)
        self._trace.details.setVisible(not is_covered or pane.details.isChecked())
        self._trace.arrange()

    def _follow_breakpoints(self) -> None:
        self._runs.set_breakpoints(self.breakpoints.all)
        self._trace.table.viewport().update()
        self._actions.refresh()

    def _follow_pause(self) -> None:
        self._arrange_details()
        self._take_room()
        self._continue.setEnabled(self.pane.current is not None)
        for id, button in self._stepping.items():
            button.setEnabled(self._can_enter() if id == "into" else self._can_step())
        self._actions.refresh()

    def _take_room(self) -> None:
        """Give the Trace the room of the editor and the chat, at the first pause of the open chat's turn."""
        docks = self._docks
        state = self.pane.state
        if self._has_taken_room or state is None or state.turn.chat_id != self._chat.transcript.chat_id:
            return
        if state.turn.status != "running":  # a background task must not take the editor away in the middle of a word
            return
        self._has_taken_room = True
        if "trace" in docks.shown_elsewhere:
            self._restores_chat = docks.is_shown("side")
            docks.lend_side()
        elif not docks.maximised:
            docks.show("trace")
            docks.set_maximised(True)
            self._restores_panel = True

    def _leave_panel_to_user(self) -> None:
        self._restores_panel = False

    def _give_room_back(self) -> None:
        self._has_taken_room = False
        if self._restores_panel:
            self._docks.set_maximised(False)
        if self._restores_chat:
            self._restores_chat = False
            self._docks.show("chat")

    def _show_buttons(self) -> None:
        selected = self._selected()
        self._rerun_button.setVisible(self._can_rerun())
        self._break_button.setVisible(bool(selected and for_step(*selected)))
        self._break_button.set_title(
            "Remove breakpoint" if selected and self.breakpoints.at_step(*selected) else "Break here"
        )
        self._alone_button.setVisible(self._agent_of_step() is not None)
        has_buttons = self._can_rerun() or not self._break_button.isHidden()
        self._footer.setVisible(has_buttons and not self._trace.details.shows_playground)

    def _extend_menu(self, menu: QMenu) -> None:
        selected = self._selected()
        if selected is None:
            return
        points = self.breakpoints
        first = menu.actions()[0]
        items = [self._actions.item(id) for id in ("debug.rerun", "debug.replay") if self._actions[id].available]
        if self._agent_of_step():
            items.append(menu.addAction("Run Alone…", self._as_slot(self._run_step_alone)))
        for point in filter(None, (for_step(*selected, "before"), for_step(*selected, "after"))):
            item = menu.addAction(f"Break {point.when.title()} It", self._as_slot(partial(points.toggle, point)))
            item.setCheckable(True)
            item.setChecked(point in points.all)
            items.append(item)
        menu.insertActions(first, items)

    def _can_step(self) -> bool:
        """Whether there is a pause with a step after it. Nothing follows the end of the top run."""
        pause = self.pane.current
        span = self.pane.span
        return bool(pause and span and (span.parent_id or pause.when == "before"))

    def _can_enter(self) -> bool:
        """Whether the pause is before a run or a hand-off, which has steps inside it."""
        pause = self.pane.current
        state = self.pane.state
        span = self.pane.span
        if not (pause and state and span and pause.when == "before"):
            return False
        if span.kind == "agent":
            return True
        team = self._workspace.project.team
        agent = team.agents.get(state.agent_id_of(span) or "")
        return bool(agent and any(tool.name == span.name for tool in built_in_tools.hand_offs(agent, team)))

    def _toggle_step(self) -> None:
        selected = self._selected()
        if selected is None:
            return
        if present := self.breakpoints.at_step(*selected):
            self.breakpoints.remove(present)
        elif point := for_step(*selected):
            self.breakpoints.add([point])

    def _toggle_at_focus(self) -> None:
        """Toggle a breakpoint on the focused row of the Trace or the Explorer, or else on what the editor shows."""
        editors = self._editors
        focus = self._user_focus()
        if focus and self._trace.isAncestorOf(focus):
            self._toggle_step()
        elif focus and self._explorer.isAncestorOf(focus) and (node := self._explorer.current):
            self._toggle_at(node.path, 1 if node.agent_id else node.line)
        elif editors.current and not editors.visual:
            editor = editors.current.editor
            self._marks.toggle_line(editor, editor.textCursor().blockNumber() + 1)
        else:
            self._toggle_at(editors.shown_path, 1)

    def _toggle_at(self, path: str, line: int) -> None:
        places = breakable_lines(self._workspace.fresh(), path).get(line)
        if not places:
            raise StudioError("No breakpoint can go here. Select an agent, a tool’s flow or a step in the Trace.")
        self.breakpoints.toggle_place(places)

    def _show_breakpoints(self) -> None:
        from studio.ui.debug.breakpoints_dialog import BreakpointsDialog

        BreakpointsDialog(self._parent, self._actions, self._workspace.project.team, self.breakpoints).open()

    def _can_rerun(self) -> bool:
        selected = self._selected()
        return selected is not None and can_rerun(*selected)

    async def _rerun(self) -> None:
        step = self._selected_step()
        if await self._preflight.check():
            RerunDialog(self._parent, self._runs, step, self._open_chat).open()

    async def go_on_from(self, span_id: str, reply: Message, note: str) -> None:
        """Give a model call this reply: at its pause if it has one, or else in a rerun. Its dialog shows `note`."""
        state = self._runs.state(trace_id_of(span_id))
        step = expect(self._runs.journal.step(span_id), ModelCall)
        if span_id in state.pauses:
            edit = Edit(output=editable_output(replace(step, output=reply)))
            await self._runs.ask(Resume(span_id, "continue", edit))
        elif not can_rerun(state, step.span):
            reason = "Its agent is defined in a program." if state.in_code else "Wait until it has ended, or stop it."
            raise StudioError(f"This turn cannot be rerun. {reason}")
        elif await self._preflight.check():
            RerunDialog(self._parent, self._runs, step, self._open_chat, reply, note).open()

    def _open_chat(self, state: TurnState) -> None:
        self._docks.show("chat")
        self._chat.open_chat(state.turn.chat_id)

    def _can_replay(self) -> bool:
        state = self._trace.state
        return state is not None and state.turn.status != "running" and not state.in_code

    async def _replay(self) -> None:
        from studio.ui.debug.replay import ReplayDialog

        state = self._trace.state
        if state and await self._preflight.check():
            ReplayDialog(self._parent, self._runs, state, self._show_step).open()

    def _sub_agent(self) -> AgentDef | None:
        agent = self._workspace.current_agent
        return agent if agent and agent.parent_id else None

    def _alone_title(self) -> str:
        agent = self._sub_agent()
        name = one_line(agent.name, 24) if agent else "a Sub-Agent"
        return f"Run {name} Alone…"

    def _agent_of_step(self) -> AgentDef | None:
        """Find the sub-agent whose run is selected. A worker or spawner has none: its run carries its caller's id."""
        selected = self._selected()
        if selected is None:
            return None
        state, span = selected
        if span.kind != "agent" or not span.parent_id:
            return None
        agent = self._workspace.project.team.agents.get(state.agent_id_of(span) or "")
        return agent if agent and agent.name == span.name else None

    async def _run_agent_alone(self) -> None:
        if agent := self._sub_agent():
            await self._run_alone(agent, "", self._chat.inputs)

    async def _run_step_alone(self) -> None:
        if agent := self._agent_of_step():
            run = expect(self._selected_step(), AgentRun)
            await self._run_alone(agent, run.input, dict(run.inputs))

    async def _run_alone(self, agent: AgentDef, goal: str, inputs: dict[str, object]) -> None:
        from studio.ui.debug.run_alone import AloneDialog

        dialog = AloneDialog(self._parent, self._workspace.project.team, agent, goal, inputs)
        if await dialog.answer():
            self._docks.show("chat")
            self._chat.start(agent.id, dialog.goal, dialog.values)
