"""One project's window. It creates every service and panel, and hands each the few others that it uses.

The frame, the Explorer, the editor and Problems are made at once. All else is imported and made after the first
paint, in `_load`, so that the window shows quickly.

To add a panel:

1. Write a QWidget in a folder of its own, such as `ui/notes/panel.py`. Its constructor takes the services that it
   uses, never the window: `workspace` for the project, `actions` for menu items and background tasks, `navigator`
   to open a file, `runs` for chats and traces. It tells other panels of events through its signals.
   Fill it from `workspace.project` when it is made, and again on `workspace.project_changed`.
2. Add a method here that imports it, makes it, docks it and connects its signals. `_add_tasks` is a real example.

       def _add_notes(self) -> None:
           from studio.ui.notes.panel import NotesPanel

           self.notes = NotesPanel(self.workspace)
           self.docks.add_bottom("notes", "Notes", self.notes)  # also adds View › Show Notes
           self.notes.location_chosen.connect(self.navigator.open_location)

3. List that method in `_add_panels`, after the panels that it uses.

A panel that must release something appends a coroutine function to `shutdown_hooks`. One that is slow to import
also goes into `preloading.py`, and one that is slow to make goes into a `LazyPage`. Test it with the `window`
fixture of `tests/ui/conftest.py`.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QCloseEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QMenuBar, QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.ui.assistant.assistant import Assistant
from studio.ui.editor.navigator import Navigator
from studio.ui.editor.quick_fixes import QuickFixes
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.commands import RefactorCommands
from studio.ui.explorer.create import CreateDialogs
from studio.ui.explorer.panel import Explorer
from studio.ui.explorer.refactor import Refactorings
from studio.ui.problems.panel import ProblemsPanel
from studio.ui.services.actions import Actions
from studio.ui.services.docks import Docks
from studio.ui.shell.bars import StatusBar, TopBar
from studio.ui.shell.go_to import GoTo
from studio.ui.shell.menus import Menus
from studio.ui.shell.preloading import import_panels, yield_to_ui
from studio.ui.shell.session import WindowSession
from studio.ui.theme import icon
from studio.ui.widgets import Button, EmptyState, Frame, column, confirm_loss, show_message
from studio.ui.widgets.highlight import lexer_for
from studio.ui.widgets.palette import Palette

_IN_CODE = "Run your program in this folder. Each run shows in Runs below, and opens with its chat and its trace."


class MainWindow(QMainWindow):
    """Shows one project for its whole life. Opening another closes it, and `closed` names the next."""

    filled = Signal()  # emitted once, when the window becomes `ready`
    closed = Signal(object)  # a Path, or None to quit

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.shutdown_hooks: list[Callable[[], Awaitable[None]]] = []  # awaited before the window goes
        self._closing = False
        self._loading: asyncio.Task[None] | None = None
        menu_bar = QMenuBar()
        self.workspace = Workspace(root)
        self.actions: Actions = Actions(self, menu_bar)  # type: ignore[assignment]
        self._add_authoring()
        self._add_menus()
        self._add_frame(menu_bar)
        self._connect_authoring()
        self.explorer.tree.setFocus()

    @property
    def ready(self) -> bool:
        """Whether the project is read, and every panel is in place."""
        return self.actions.ready

    async def leave(self, next_root: Path | None = None) -> None:
        """Close the window, and name the project to open next. The user may cancel over unsaved or running work."""
        if self._closing:
            return
        self._closing = True
        if next_root is None:  # flows come last, since one may start or end while the first question is open
            may_leave = await self.editors.ask_to_save(self.editors.paths) and await self._may_cut_off_tools()
        else:
            may_leave = await self._may_stop_work() and await self.editors.ask_to_save(self.editors.paths)
        if not may_leave:
            self._closing = False
            return
        await self.shut_down()
        self.closed.emit(next_root)

    async def shut_down(self) -> None:
        """Store the session, run the shutdown hooks and delete the window, without asking anything."""
        await self._session.close()
        self.hide()
        for timer in self.findChildren(QTimer):
            timer.blockSignals(True)  # a repaint that is still due would open the history again
        if self._loading is not None:
            self._loading.cancel()  # or it might still add a panel whose hook is never called
        results = await asyncio.gather(*(hook() for hook in self.shutdown_hooks), return_exceptions=True)
        for result in results:
            if isinstance(result, Exception):
                sys.excepthook(type(result), result, result.__traceback__)
        self.shutdown_hooks.clear()
        await self.actions.cancel_tasks()
        self.deleteLater()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        self.actions.spawn(self.leave())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.docks.fit_bottom()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._loading is None:
            self._loading = self.actions.spawn(self._load())

    # Before the first paint

    def _add_authoring(self) -> None:
        workspace = self.workspace
        actions = self.actions
        self.command_palette = Palette(self, lambda query: self._go_to.search(query))
        self.explorer = Explorer(workspace, actions)
        go = Button("Go to Anything…", on_click=self.command_palette.begin)
        self._empty = EmptyState("Opening the project…", "", go, icon="agent")
        self.editors = EditorTabs(workspace, actions, self._empty)
        self.navigator = Navigator(workspace, actions, self.editors)
        self.fixes = QuickFixes(self, workspace, actions, self.navigator, self._fix_all)
        self.refactorings = Refactorings(self, workspace, actions, self.editors)
        self.problems = ProblemsPanel(workspace, actions, self.fixes)
        self._create = CreateDialogs(
            self, workspace, self.explorer, self.navigator, self._open_project, self._describe_team
        )
        self.docks = Docks(actions, self.explorer, self.editors)
        self._session = WindowSession(self, workspace, self.docks, self.editors, self.explorer)
        self._go_to: GoTo = GoTo(workspace, actions, self.editors, self.explorer, self.navigator, self._open_project)

    def _add_menus(self) -> None:
        """Add the first actions. A menu lists its items in the order in which they are added."""
        workspace = self.workspace
        actions = self.actions
        Menus(
            self,
            workspace=workspace,
            actions=actions,
            docks=self.docks,
            editors=self.editors,
            problems=self.problems,
            palette=self.command_palette,
            session=self._session,
            create=self._create,
            begin_search=lambda: self.search.begin(),
            open_project=self._open_project,
        )
        self.assistant = Assistant(
            self, workspace, actions, self.editors, self.navigator, self.fixes, self.problems.list
        )
        self.shutdown_hooks.append(self.assistant.python.close)
        user_focus = self.command_palette.user_focus
        RefactorCommands(
            workspace,
            actions,
            self.refactorings,
            self.explorer,
            self.editors,
            subject_at_cursor=lambda: self.assistant.subject_at_cursor(user_focus(), self.explorer.subject_at),
            user_focus=user_focus,
        )

    def _add_frame(self, menu_bar: QMenuBar) -> None:
        self.top_bar = TopBar(self.workspace.root, menu_bar, self.actions)
        self.status_bar = StatusBar(self.workspace, self.editors, self.actions)
        frame = column(self.top_bar, self.docks.widget, self.status_bar)
        frame.setStretchFactor(self.docks.widget, 1)
        central = Frame("panel")
        self.setCentralWidget(central)
        central.setLayout(frame)  # last, so that Qt restyles the panels only once
        name = self.workspace.root.name.replace("[*]", "[*][*]")  # Qt shows its mark for unsaved work at `[*]`
        self.setWindowTitle(f"{name}[*] – Subagent Studio")
        self.setWindowIcon(icon("agent", "agent"))
        self.docks.add_bottom("problems", "Problems", self.problems, self.problems.corner)
        for id in ("project.new_sub_agent", "project.validate"):
            self.top_bar.buttons.addWidget(self.actions.button(id))
        self._session.restore_frame()

    def _connect_authoring(self) -> None:
        self.explorer.location_chosen.connect(self.navigator.open_location)
        self.problems.location_chosen.connect(self.navigator.open_location)
        self.navigator.folder_wanted.connect(self._show_folder)
        self.navigator.opened.connect(self._follow_tab)
        self.editors.switched.connect(self._follow_tab)
        self.editors.split_changed.connect(self.docks.lend_side_to_split)
        self.workspace.project_changed.connect(self._follow_project)
        self.workspace.current_agent_changed.connect(self.actions.refresh)
        self.workspace.buffers_changed.connect(self._follow_buffers)
        self.workspace.failed.connect(partial(show_message, self))

    # After the first paint

    async def _load(self) -> None:
        """Read the project and add the other panels, in short steps, so that the window answers throughout."""
        await asyncio.gather(self._read_project(), import_panels())
        from studio.analysis.workspace.drafts import Drafts

        drafts = Drafts(self.workspace)
        recovered = drafts.recover()
        await self._add_panels()
        await self.runs.recovery()  # the chat is about to report the turns that a crash interrupted
        self.chat.notifications.recall()
        await yield_to_ui()
        self._session.restore_panel()  # a step of its own, since showing a panel may make it
        await yield_to_ui()
        self._session.restore_project(self.chat)
        if self.workspace.history_only:
            self.docks.show("runs")
        for path in recovered:
            self.editors.present(path)
        self.actions.spawn(drafts.keep())
        self.shutdown_hooks.append(drafts.discard)
        self.actions.ready = True
        self.actions.spawn(self._session.autosave())
        self.filled.emit()
        self.actions.refresh()
        await asyncio.to_thread(lexer_for, "python")
        await self.workspace.watch(self.isActiveWindow)

    async def _add_panels(self) -> None:
        """Add every panel that can wait for the first paint. Bottom tabs and menu items appear in this order."""
        from studio.ui.client.upgrade import upgrade_history

        await upgrade_history(self, self.workspace.root)
        steps = (
            self._add_trace,
            self._add_chat,
            self._add_history,
            self._add_tasks,
            self._add_debugger,
            self._add_tests,
            self._add_build_and_import,
            self._add_workbench,
            self._start_running,
            self._add_form,
            self._add_designer,
            self._add_team_commands,
            self._add_data_sets,
            self._add_experiments,
            self._add_causes,
            self._add_analyst,
            self._add_playground,
            self._add_search,
            self._add_help,
            self._add_commit_marks,
        )
        for step in steps:
            await yield_to_ui()
            step()

    async def _read_project(self) -> None:
        for language in ("yaml", "markdown"):  # compiled ahead, for the first tab
            await asyncio.to_thread(lexer_for, language)
        await self.workspace.start()

    # One method for each panel

    def _add_trace(self) -> None:
        from studio.ui.client.runs import Runs
        from studio.ui.trace.commands import show_span
        from studio.ui.trace.panel import TracePanel
        from studio.ui.trace.tab import TraceTab

        self.runs = Runs(self.workspace.root, self)
        self.shutdown_hooks.append(self.runs.close)
        self.trace = TracePanel(self.runs)
        self.show_span = partial(show_span, self.actions, self.docks, self.trace)
        self.trace_tab = TraceTab(self.trace, self.docks, self.editors)
        self.trace.inspector.source_wanted.connect(self.navigator.open_location)

    def _add_chat(self) -> None:
        from studio.ui.chat.controller import RunController
        from studio.ui.client.preflight import Preflight

        self._preflight = Preflight(self, self.workspace, self.runs)
        self.run_controller = RunController(
            self, self.workspace, self.actions, self.docks, self.runs, self._preflight, self.show_span
        )
        self.chat = self.run_controller.chat
        self.chat.turn_shown.connect(self.trace.show_turn)
        self.docks.set_side(self.chat)
        self.status_bar.items.addWidget(self.run_controller.model)
        self.status_bar.items.addWidget(self.run_controller.connect_offer)
        self.top_bar.buttons.addWidget(self.actions.button("run.agent", "primary"))

    def _add_history(self) -> None:
        from studio.ui.run_history.commands import HistoryCommands

        self.history = HistoryCommands(self, self.workspace, self.actions, self.docks, self.runs, self.chat, self.trace)
        self.history.span_wanted.connect(self.show_span)
        self.history.open_chat_deleted.connect(self.run_controller.leave_chat)
        self.shutdown_hooks.append(self.history.close)

    def _add_tasks(self) -> None:
        from studio.ui.tasks.panel import TasksPanel

        self.tasks = TasksPanel(self.runs, self.actions, self._preflight)
        self.docks.add_bottom("tasks", "Tasks", self.tasks)
        self.tasks.chat_wanted.connect(self.run_controller.open_chat)
        self.tasks.span_wanted.connect(self.show_span)
        self.tasks.pending_changed.connect(partial(self._show_count, "tasks", "Tasks"))

    def _add_debugger(self) -> None:
        from studio.ui.debug.commands import DebugCommands
        from studio.ui.trace.commands import add_trace_actions

        add_trace_actions(self.workspace, self.actions, self.docks, self.trace, self.trace_tab)
        self.debugging = DebugCommands(
            self,
            workspace=self.workspace,
            actions=self.actions,
            docks=self.docks,
            runs=self.runs,
            preflight=self._preflight,
            trace=self.trace,
            chat=self.chat,
            editors=self.editors,
            explorer=self.explorer,
            user_focus=self.command_palette.user_focus,
        )
        self.run_controller.continue_wanted.connect(lambda: self.debugging.pane.resume("continue"))
        self.run_controller.stop_paused_wanted.connect(self.debugging.pane.stop)

    def _add_tests(self) -> None:
        from studio.ui.tests.commands import TestCommands

        self.tests = TestCommands(
            self,
            self.workspace,
            self.actions,
            self.docks,
            self.navigator,
            self._preflight,
            self.show_span,
            latest_turn=lambda: self.chat.transcript.latest,
        )
        self.tests.badges_changed.connect(self.explorer.set_badges)
        self.run_controller.test_wanted.connect(self.tests.save_as_test)
        self.editors.switched.connect(lambda: self.tests.follow_file(self.editors.shown_path))
        self.tests.refresh()

    def _add_build_and_import(self) -> None:
        from studio.ui.build.commands import BuildCommand
        from studio.ui.import_.commands import add_import_action

        build = BuildCommand(self, self.workspace.root, self.actions, self._preflight)
        build.tests_wanted.connect(self.tests.run_all)
        add_import_action(self, self.workspace.root, self.actions, self._open_project)

    def _add_workbench(self) -> None:
        from studio.ui.tools.commands import ToolCommands

        self.tools = ToolCommands(
            self, self.workspace, self.actions, self.runs, self._preflight, self.show_span, lambda: self.chat.inputs
        )

    def _start_running(self) -> None:
        self.run_controller.start()
        self.runs.start()
        self._preflight.start_tasks_if_trusted()

    def _add_form(self) -> None:
        from studio.ui.form.model import FormServices
        from studio.ui.form.panel import Form

        self._form_services = FormServices(self.actions, self.navigator, self.fixes, self.refactorings, self.tools)
        self._form = Form(self.workspace, self._form_services)

    def _add_designer(self) -> None:
        from studio.ui.canvas.designer import Designer

        self.designer = Designer(self.workspace, self._form_services, self._form, self.editors, self.runs)
        self.designer.selected.connect(self.explorer.reveal)

    def _add_team_commands(self) -> None:
        from studio.ui.canvas.commands import TeamCommands
        from studio.ui.canvas.turn_path import TurnBanner
        from studio.ui.debug.marks import mark_canvas

        TeamCommands(
            self.designer.canvas,
            self.workspace,
            self._form_services,
            self.editors,
            self.docks,
            self.top_bar.search,
            self._create.new_sub_agent,
        )
        self.designer.add_zoom_buttons()
        mark_canvas(self.designer.canvas, self.debugging.breakpoints)
        self.turn_banner = TurnBanner(
            self.designer.canvas, self.workspace, self.actions, self.editors, self.runs, self.trace, self.show_span
        )
        self.designer.add_banner(self.turn_banner)

    def _add_playground(self) -> None:
        from studio.ui.playground.panel import Playground
        from studio.ui.playground.services import PlaygroundServices

        services = PlaygroundServices(
            self.workspace, self.actions, self.runs, self._preflight, self.navigator, self.debugging.go_on_from
        )
        self.playground = Playground(services, self.trace)

    def _add_data_sets(self) -> None:
        from studio.ui.data_sets.commands import DataSetCommands

        self.data_sets = DataSetCommands(
            self,
            self.workspace,
            self.actions,
            self.navigator,
            self.designer.data_set,
            selected_chats=self.history.selected_chat_ids,
        )
        self.shutdown_hooks.append(self.data_sets.query_worker.close)
        self.designer.form.case.run_wanted.connect(self.tests.run_file)

    def _add_experiments(self) -> None:
        from studio.ui.experiments.commands import ExperimentCommands

        self.experiments = ExperimentCommands(
            self,
            self.workspace,
            self.actions,
            self.editors,
            self._preflight,
            self.show_span,
            selected_tests=self.tests.selected_in_sight,
        )

    def _add_causes(self) -> None:
        from studio.ui.blame.banner import CauseBanner
        from studio.ui.blame.commands import CauseCommands

        self.causes = CauseCommands(
            self.workspace.root,
            self.actions,
            self.editors,
            self._preflight,
            CauseBanner(self.trace, self.trace_tab, self.navigator.open_location),
            self.navigator.open_location,
            self.tests.failure_links,
        )
        self.tests.failure_links.append(self.causes.failure_link)
        self.experiments.cell_links.append(self.causes.cell_link)

    def _add_analyst(self) -> None:
        from studio.ui.analyst.commands import AnalystCommands, AnalystServices

        services = AnalystServices(
            workspace=self.workspace,
            actions=self.actions,
            editors=self.editors,
            preflight=self._preflight,
            show_span=self.show_span,
            open_location=self.navigator.open_location,
            open_project=self._open_project,
        )
        self.analyst = AnalystCommands(self, services)
        self.run_controller.add_turn_action(self.analyst.turn_action)
        self.tests.failure_links.append(self.analyst.failure_link)

    def _add_search(self) -> None:
        from studio.ui.search.panel import SearchPanel

        self.search: SearchPanel = SearchPanel(self.workspace, self.actions, self.docks, self.editors, self.navigator)
        self.docks.add_bottom("search", "Search", self.search)
        self.assistant.references_found.connect(self.search.show_references)

    def _add_help(self) -> None:
        from studio.ui.help.commands import HelpCommands

        self.help = HelpCommands(self, self.actions, self.editors)

    def _add_commit_marks(self) -> None:
        from studio.ui.editor.commit_marks import CommitMarks

        self.actions.spawn(CommitMarks(self.workspace, self.editors).follow(self.isActiveWindow))

    # What the frame itself does

    def _open_project(self, root: Path) -> None:
        self.actions.spawn(self.leave(root))

    def _describe_team(self, dialog: QWidget, folder: Path) -> None:
        if self.ready:
            self.actions.spawn(self.analyst.describe_team(dialog, folder))
        else:
            show_message(dialog, "Describe a Team", "The open project is still being read. Try again in a moment.")

    async def _may_stop_work(self) -> bool:
        """Whether nothing is running, or the user agrees to stop it."""
        if not (self.ready and (self.runs.is_at_work() or self._running_tools())):
            return True
        text = f"Opening another project stops the turns and tasks that are running in {self.workspace.root.name}."
        return await confirm_loss(self, "Stop what is running?", text, "Stop and Open")

    async def _may_cut_off_tools(self) -> bool:
        """Whether no flow or other tool is running, or the user agrees to cut it off."""
        names = self._running_tools() if self.ready else []
        if not names:
            return True
        listed = "\n".join([*names[:10], "…"] if len(names) > 10 else names)
        text = f"Still running:\n{listed}\n\nWork that is cut off may be left half done, and is not run again."
        return await confirm_loss(self, "Cut off what is running?", text, "Close Anyway")

    def _running_tools(self) -> list[str]:
        """Name the tools that are running, and the work in other processes that may be in the middle of one."""
        names = self.runs.running_tools() + self.tools.running_tools()
        if self.tests.suite.job:
            names.append("The tests")
        if self.experiments.session.job:
            names.append("An experiment")
        return names

    def _fix_all(self, code: str) -> None:
        from studio.ui.problems.fix_all import FixAllDialog

        FixAllDialog(self, self.workspace, self.actions, self.editors, code).open()

    def _show_folder(self, path: str) -> None:
        self.docks.show("explorer")
        self.explorer.reveal(path)

    def _show_count(self, panel: str, title: str, count: int) -> None:
        self.docks.bottom.set_title(panel, f"{title} {count:,}" if count else title)

    def _follow_tab(self) -> None:
        self.docks.set_maximised(False)
        self.docks.lend_room(self.editors.current_work is not None)
        path = self.editors.shown_path
        if path:
            self.explorer.reveal(path)
        self.actions.refresh()

    def _follow_project(self) -> None:
        in_code = self.workspace.history_only
        self._empty.title.setText("These agents are defined in code" if in_code else "No file is open")
        self._empty.hint.setText(_IN_CODE if in_code else "Choose an agent in the Explorer to edit it.")
        self._show_count("problems", "Problems", len(self.workspace.problems))
        self.actions.refresh()

    def _follow_buffers(self) -> None:
        self.setWindowModified(any(buffer.dirty for buffer in self.workspace.buffers.values()))
        self.actions.refresh()
