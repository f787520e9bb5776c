"""The actions and buttons that run tests, and Save as Test."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.protocol.messages import RunTests
from studio.ui.client.preflight import Preflight
from studio.ui.client.turns import TurnState
from studio.ui.editor.navigator import Navigator
from studio.ui.services.actions import Action, Actions
from studio.ui.services.docks import Docks
from studio.ui.tests.details import TestLinks, badge, span_of
from studio.ui.tests.panel import TestsPanel
from studio.ui.tests.suite import BAD, Suite, TestStatus, first_bad
from studio.ui.widgets import Button, plain_tooltip, popup_menu, row
from studio.ui.widgets.lazy_page import LazyPage


class _Mode(NamedTuple):
    menu_title: str
    run_title: str  # of an action that runs tests, with {} for which ones
    tooltip: str


_MODES = {
    "Replay": _Mode("Replay: Use the Recordings", "Run {}", "Answer from the recordings, with no key and at no cost"),
    "Live": _Mode("Live: Call Real Models", "Run {} Live", "Call real models and run hooks"),
    "Record": _Mode("Record: Call Real Models and Record", "Record {}", "Run live, and record each test that passes"),
}
_REPEATS = (1, 3, 5, 10, 20, 100)
_REDRAW_MS = 40
_DRAWING_SHARE = 0.05


class TestCommands(QObject):
    """Adds the Tests panel, and the actions and buttons that run tests."""

    badges_changed = Signal(object)  # for the Explorer: a text and a tone, by the key of an agent's Tests row

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        docks: Docks,
        navigator: Navigator,
        preflight: Preflight,
        show_span: Callable[[str], object],
        latest_turn: Callable[[], TurnState | None],
    ) -> None:
        super().__init__(parent)
        self.mode = "Replay"
        self.repeat = 1
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._docks = docks
        self._navigator = navigator
        self._preflight = preflight
        self._show_span = show_span
        self._latest_turn = latest_turn
        self._was_busy = (False, False)
        self.suite = Suite(self, workspace, preflight.check)
        self._links_to = TestLinks(navigator.open_location, show_span, self._record)
        self.failure_links = self._links_to.on_failure
        self._followed = ""  # the test whose file was last shown, until the panel is made
        self._first_selected = ""  # the test that the panel will select when it is made
        self._page = LazyPage(self._make_panel)
        self._add_actions()
        docks.add_bottom("tests", "Tests", self._page, LazyPage(self._make_bar))
        self._redraw = QTimer(self, interval=_REDRAW_MS, singleShot=True)
        self._redraw.timeout.connect(self.refresh)
        self.suite.changed.connect(self._redraw_soon)
        self.suite.changed.connect(self._follow_busy)
        actions.spawn(self.suite.watch())

    @property
    def panel(self) -> TestsPanel:
        return self._page.content

    def selected_in_sight(self) -> list[str]:
        """List the paths of the selected tests, or none while the panel is hidden."""
        return self.panel.chosen if self._page.isVisible() else []

    def refresh(self) -> None:
        """Bring the panel, the badges and the actions up to date with the suite."""
        began = time.thread_time()
        if panel := self._page.made:
            panel.refresh()
        else:
            statuses = self.suite.statuses()
            if self._followed not in statuses:
                self._followed = ""
            self._first_selected = self._followed or first_bad(statuses) or next(iter(statuses), "")
        self._show_counts()
        # A long list is drawn less often, or a run's drawing would grow with the square of its tests.
        drawing_ms = (time.thread_time() - began) * 1000
        self._redraw.setInterval(max(_REDRAW_MS, round(drawing_ms / _DRAWING_SHARE)))

    def run_all(self) -> None:
        """Replay every test, whatever mode is chosen."""
        self._start(RunTests([]))

    def follow_file(self, path: str) -> None:
        """Select the test in the file that the editor has switched to, if it is one."""
        if path not in self.suite.cases:
            return
        if panel := self._page.made:
            panel.select(path)
        else:
            self._followed = path
            self.refresh()

    def run_file(self, path: str) -> None:
        """Run one test in the mode that is chosen, and show it."""
        self.follow_file(path)
        self._run([path])

    def save_as_test(self, state: TurnState) -> None:
        async def save() -> None:
            from studio.ui.tests.save_dialog import SaveDialog

            if await self._preflight.check():
                dialog = SaveDialog(self._parent, self._workspace.root, self._navigator)
                dialog.saved.connect(self._show_saved)
                await dialog.begin(state.id)

        self._actions.spawn(save())

    def _make_panel(self, page: QWidget) -> TestsPanel:
        panel = TestsPanel(page, self._workspace, self._actions, self.suite, self._links_to, self._go_to_chat)
        if self._followed:
            panel.select(self._followed)
        else:
            panel.refresh()
        panel.run_wanted.connect(self._run_some)
        panel.list.selectionModel().currentChanged.connect(self._actions.refresh)
        return panel

    def _redraw_soon(self) -> None:
        if not self._redraw.isActive():
            self._redraw.start()

    def _chosen(self) -> list[str]:
        if panel := self._page.made:
            return panel.chosen
        return [self._first_selected] if self._first_selected in self.suite.cases else []

    def _add_actions(self) -> None:
        suite = self.suite
        actions = self._actions
        test = partial(Action, menu="Project/Tests", group="tests")

        def running(id: str, what: str, paths: Callable[[], list[str]], run: Callable[[], None], keys: str) -> Action:
            return test(
                f"tests.{id}",
                lambda: _MODES[self.mode].run_title.format(what),
                run,
                shortcut=keys,
                enabled=lambda: not suite.busy and bool(paths()),
            )

        actions.add(
            running("all", "All Tests", lambda: list(suite.cases), lambda: self._run([]), "Ctrl+T"),
            running("chosen", "the Selected Test", self._chosen, self._run_chosen, "Ctrl+Shift+T"),
            running("failed", "Failed Tests", lambda: suite.failed, lambda: self._run_some(suite.failed), ""),
            test("tests.stale", "Record What Is Stale", self._record_stale, enabled=self._can_record_stale),
            test("tests.cancel", "Cancel the Tests", suite.cancel, enabled=lambda: suite.job is not None),
        )
        actions.menu("Project/Tests").addSeparator()
        for name, mode in _MODES.items():
            is_chosen = partial(lambda name: self.mode == name, name)
            choose = partial(self._set_mode, name)
            actions.add(test(f"tests.{name.lower()}", mode.menu_title, choose, checked=is_chosen))
        actions.menu("Project/Tests").addSeparator()
        for times in _REPEATS:
            title = f"Run Each Test {times} Times" if times > 1 else "Run Each Test Once"
            is_chosen = partial(lambda times: self.repeat == times, times)
            actions.add(test(f"tests.repeat_{times}", title, partial(self._set_repeat, times), checked=is_chosen))
        actions.menu("Project/Tests").addSeparator()
        actions.add(
            test("tests.trace", "Show the Test in Trace", self._show_trace, enabled=lambda: bool(self._span())),
            test("tests.gaps", "Show What Is Not Covered", self._show_gaps, enabled=self._has_coverage),
            Action("tests.save", "Save as Test…", self._save_latest, "Project", enabled=self._can_save, group="tests"),
        )

    def _make_bar(self, page: QWidget) -> QWidget:
        trigger = self._actions.trigger
        self._mode_buttons = {mode: Button(mode, "flat", on_click=partial(self._set_mode, mode)) for mode in _MODES}
        self._repeat_button = Button("", "flat", on_click=self._offer_repeats)
        self._run_buttons = {
            "tests.all": Button("Run All", "flat", icon="play", on_click=lambda: trigger("tests.all")),
            "tests.failed": Button("Run Failed", "flat", icon="refresh", on_click=lambda: trigger("tests.failed")),
        }
        for mode, button in self._mode_buttons.items():
            button.setCheckable(True)
            button.setToolTip(plain_tooltip(_MODES[mode].tooltip))
        modes = row(*self._mode_buttons.values(), self._repeat_button, spacing=1)
        bar = QWidget(page)
        bar.setLayout(row(modes, row(*self._run_buttons.values(), spacing=3), spacing=16))
        self._follow_actions()
        self._actions.refreshed.connect(self._follow_actions)
        return bar

    def _set_mode(self, mode: str) -> None:
        self.mode = mode
        self._show_settings()

    def _set_repeat(self, times: int) -> None:
        self.repeat = times
        self._show_settings()

    def _show_settings(self) -> None:
        self._docks.show("tests")
        self._actions.refresh()

    def _offer_repeats(self) -> None:
        menu = popup_menu(self._repeat_button)
        menu.addActions([self._actions.item(f"tests.repeat_{times}") for times in _REPEATS])
        menu.popup(self._repeat_button.mapToGlobal(self._repeat_button.rect().bottomLeft()))

    def _follow_actions(self) -> None:
        for mode, button in self._mode_buttons.items():
            button.setChecked(mode == self.mode)
        self._repeat_button.set_title(f"Repeat ×{self.repeat}")
        for id, button in self._run_buttons.items():
            button.setEnabled(self._actions[id].available)
            button.setToolTip(plain_tooltip(f"{self._actions[id].text} {self._actions[id].keys_text}"))

    def _follow_busy(self) -> None:
        busy = (self.suite.busy, self.suite.job is not None)
        if busy != self._was_busy:
            self._was_busy = busy
            self._actions.refresh()

    def _run_chosen(self) -> None:
        self._run_some(self._chosen())

    def _run_some(self, paths: list[str]) -> None:
        if paths:
            self._run(paths)

    def _run(self, paths: list[str]) -> None:
        self._start(RunTests(paths, live=self.mode == "Live", record=self.mode == "Record", repeat=self.repeat))

    def _record(self, path: str) -> None:
        self._start(RunTests([path], record=True, only_stale=True))

    def _stale_paths(self) -> list[str]:
        stored = self.suite.results.by_path
        return [path for path in self.suite.cases if path in stored and stored[path].result.needs_recording]

    def _can_record_stale(self) -> bool:
        return not self.suite.busy and bool(self._stale_paths())

    def _record_stale(self) -> None:
        self._start(RunTests(self._stale_paths(), record=True, only_stale=True))

    def _start(self, request: RunTests) -> None:
        self._docks.show("tests")
        self._actions.spawn(self.suite.run(request))

    def _span(self) -> str | None:
        """Find the step to show in the Trace for the selected test."""
        panel = self._page.made
        stored = self.suite.results.by_path.get(panel.selected_key if panel else self._first_selected)
        if stored is None:
            return None
        first_finding = next(iter(stored.result.findings), None)
        return span_of(stored.result, first_finding)

    def _show_trace(self) -> None:
        if span_id := self._span():
            self._show_span(span_id)

    def _has_coverage(self) -> bool:
        return self.suite.results.coverage is not None

    def _show_gaps(self) -> None:
        self._docks.show("tests")
        self.panel.show_gaps()

    def _show_counts(self) -> None:
        owners: dict[str, Counter[TestStatus]] = {}
        for path, case in self.suite.cases.items():
            owners.setdefault(case.owner_id, Counter())[self.suite.status(path)] += 1
        badges = {f"{owner} Tests": badge(counts) for owner, counts in owners.items()}
        self.badges_changed.emit(badges)
        whole = sum(owners.values(), Counter[TestStatus]())
        text, _ = badge(whole)
        self._docks.bottom.set_title("tests", f"Tests · {text}" if whole.keys() & BAD else "Tests")
        self._actions.refresh()

    def _go_to_chat(self) -> None:
        self._docks.show("chat")
        self._docks.side.setFocus()

    def _can_save(self) -> bool:
        state = self._latest_turn()
        return state is not None and state.can_be_a_test

    def _save_latest(self) -> None:
        if state := self._latest_turn():
            self.save_as_test(state)

    def _show_saved(self, path: str) -> None:
        self._docks.show("tests")
        self.panel.select(path)
        self._start(RunTests([path]))
