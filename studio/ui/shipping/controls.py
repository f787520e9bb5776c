"""Joins the Tests panel, Save as test, Build… and Import… to one window."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from studio.journal.messages import Build, RunTests
from studio.ui.actions import Action
from studio.ui.running.turns import TurnState
from studio.ui.shipping.details import Ways, badge, span_of
from studio.ui.shipping.panel import TestsPanel
from studio.ui.shipping.suite import BAD, Standing, Suite
from studio.ui.widgets import Button, plain_tooltip, popup_menu, row

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

# Each mode's menu item, its verb, and what it does.
_MODES = {
    "Replay": ("Replay: Use the Recordings", "Run {}", "Answer from the recordings, with no key and at no cost"),
    "Live": ("Live: Call Real Models", "Run {} Live", "Call real models and run hooks"),
    "Record": ("Record: Call Real Models and Record", "Record {}", "Run live, and record each test that passes"),
}
_REPEATS = (1, 3, 5, 10, 20, 100)


class Shipping(QObject):
    def __init__(
        self,
        window: "MainWindow",
        prepare: Callable[[], Awaitable[bool]],
        show_span: Callable[[str], object],
        latest_turn: Callable[[], TurnState | None],
    ) -> None:
        """`prepare` asks for trust and saves the files, and may call the work off."""
        super().__init__(window)
        self.mode, self.repeat = "Replay", 1
        self._window, self._prepare, self._show_span, self._latest_turn = window, prepare, show_span, latest_turn
        self._last_build: Build | None = None
        self._was_busy = (False, False)
        self.suite = Suite(window.workspace, prepare)
        ways = Ways(window.open_location, show_span, lambda path: self._start(RunTests([path], record=True)))
        self.panel = TestsPanel(window.workspace, self.suite, ways, self._go_to_chat)
        self._mode_buttons = {mode: Button(mode, "flat", on_click=partial(self._choose, mode, None)) for mode in _MODES}
        self._repeat_button = Button("", "flat", on_click=self._offer_repeats)
        self._add_actions()
        window.add_bottom_panel("tests", "Tests", self.panel, self._bar())
        self.panel.run_wanted.connect(self._run_some)
        self.panel.redrawn.connect(self._show_counts)
        self.panel.list.selectionModel().currentChanged.connect(window.actions.refresh)
        self.suite.changed.connect(self._follow_busy)
        window.editors.switched.connect(self._follow_tab)
        window.actions.refreshed.connect(self._follow_actions)
        window.actions.spawn(self.suite.watch())
        self.panel.refresh()

    def save_as_test(self, state: TurnState) -> None:
        async def save() -> None:
            from studio.ui.shipping.saving import SaveDialog

            if await self._prepare():
                dialog = SaveDialog(self._window)
                dialog.saved.connect(self._show_saved)
                await dialog.begin(state.id)

        self._window.actions.spawn(save())

    def _add_actions(self) -> None:
        suite, panel, actions = self.suite, self.panel, self._window.actions
        test = partial(Action, menu="Project/Tests", group="tests")

        def running(id: str, what: str, paths: Callable[[], list[str]], run: Callable[[], None], keys: str) -> Action:
            return test(
                f"tests.{id}",
                lambda: _MODES[self.mode][1].format(what),
                run,
                shortcut=keys,
                enabled=lambda: not suite.busy and bool(paths()),
            )

        actions.add(
            running("all", "All Tests", lambda: list(suite.cases), lambda: self._run([]), "Ctrl+T"),
            running("chosen", "the Selected Test", lambda: panel.chosen, self._run_chosen, "Ctrl+Shift+T"),
            running("failed", "Failed Tests", lambda: suite.failed, lambda: self._run_some(suite.failed), ""),
            test("tests.cancel", "Cancel the Tests", suite.cancel, enabled=lambda: suite.job is not None),
        )
        actions.menu("Project/Tests").addSeparator()
        for mode, (title, _, _) in _MODES.items():
            is_chosen = partial(lambda mode: self.mode == mode, mode)
            actions.add(test(f"tests.{mode.lower()}", title, partial(self._choose, mode, None), checked=is_chosen))
        actions.menu("Project/Tests").addSeparator()
        for times in _REPEATS:
            title = f"Run Each Test {times} Times" if times > 1 else "Run Each Test Once"
            is_chosen = partial(lambda times: self.repeat == times, times)
            actions.add(test(f"tests.repeat_{times}", title, partial(self._choose, None, times), checked=is_chosen))
        actions.menu("Project/Tests").addSeparator()
        actions.add(
            test("tests.trace", "Show the Test in Trace", self._show_trace, enabled=lambda: bool(self._span())),
            test("tests.gaps", "Show What Is Not Covered", self._show_gaps, enabled=self._has_coverage),
            Action("tests.save", "Save as Test…", self._save_latest, "Project", enabled=self._can_save, group="tests"),
            Action("project.build", "Build…", self._build, "Project", "Ctrl+Shift+B", group="build"),
            Action("file.import", "Import…", self._import, "File"),
        )
        actions.menu("File").insertAction(actions.item("file.open"), actions.item("file.import"))

    def _bar(self) -> QWidget:
        trigger = self._window.actions.trigger
        self._run_buttons = {
            "tests.all": Button("Run All", "flat", icon="play", on_click=lambda: trigger("tests.all")),
            "tests.failed": Button("Run Failed", "flat", icon="refresh", on_click=lambda: trigger("tests.failed")),
        }
        for mode, button in self._mode_buttons.items():
            button.setCheckable(True)
            button.setToolTip(plain_tooltip(_MODES[mode][2]))
        modes = row(*self._mode_buttons.values(), self._repeat_button, spacing=1)
        bar = QWidget()
        bar.setLayout(row(modes, row(*self._run_buttons.values(), spacing=3), spacing=16))
        return bar

    def _choose(self, mode: str | None, repeat: int | None) -> None:
        self.mode, self.repeat = mode or self.mode, repeat or self.repeat
        self._window.show_panel("tests")
        self._window.actions.refresh()

    def _offer_repeats(self) -> None:
        menu = popup_menu(self._repeat_button)
        menu.addActions([self._window.actions.item(f"tests.repeat_{times}") for times in _REPEATS])
        menu.popup(self._repeat_button.mapToGlobal(self._repeat_button.rect().bottomLeft()))

    def _follow_actions(self) -> None:
        for mode, button in self._mode_buttons.items():
            button.setChecked(mode == self.mode)
        self._repeat_button.set_title(f"Repeat ×{self.repeat}")
        for id, button in self._run_buttons.items():
            button.setEnabled(self._window.actions[id].available)
            button.setToolTip(plain_tooltip(f"{self._window.actions[id].text} {self._window.actions[id].keys_text}"))

    def _follow_busy(self) -> None:
        if (now := (self.suite.busy, self.suite.job is not None)) != self._was_busy:
            self._was_busy = now
            self._window.actions.refresh()

    def _follow_tab(self) -> None:
        if (page := self._window.editors.current) and page.buffer.path in self.suite.cases:
            self.panel.select(page.buffer.path)

    def _run_chosen(self) -> None:
        self._run_some(self.panel.chosen)

    def _run_some(self, paths: list[str]) -> None:
        if paths:
            self._run(paths)

    def _run(self, paths: list[str]) -> None:
        self._start(RunTests(paths, self.mode == "Live", self.mode == "Record", self.repeat))

    def _start(self, order: RunTests) -> None:
        self._window.show_panel("tests")
        self._window.actions.spawn(self.suite.run(order))

    def _span(self) -> str | None:
        current = self.panel.list.current
        kept = self.suite.results.kept.get(current.key) if current else None
        return span_of(kept.result, next(iter(kept.result.findings), None)) if kept else None

    def _show_trace(self) -> None:
        if span_id := self._span():
            self._show_span(span_id)

    def _has_coverage(self) -> bool:
        return self.suite.results.coverage is not None

    def _show_gaps(self) -> None:
        self._window.show_panel("tests")
        self.panel.show_gaps()

    def _show_counts(self) -> None:
        owners: dict[str, Counter[Standing]] = {}
        for path, case in self.suite.cases.items():
            owners.setdefault(case.owner_id, Counter())[self.suite.standing(path)] += 1
        badges = {f"{owner} Tests": badge(counts) for owner, counts in owners.items()}
        if badges != (explorer := self._window.explorer).badges:
            explorer.badges = badges
            explorer.show_rows()
        whole = sum(owners.values(), Counter[Standing]())
        self._window.bottom.set_title("tests", f"Tests · {badge(whole)[0]}" if whole.keys() & BAD else "Tests")
        self._window.actions.refresh()

    def _go_to_chat(self) -> None:
        self._window.show_panel("chat")
        self._window.side.setFocus()

    def _can_save(self) -> bool:
        return (state := self._latest_turn()) is not None and state.can_be_a_test

    def _save_latest(self) -> None:
        if state := self._latest_turn():
            self.save_as_test(state)

    def _show_saved(self, path: str) -> None:
        self._window.show_panel("tests")
        self.panel.select(path)
        self._start(RunTests([path]))

    def _build(self) -> None:
        from studio.ui.shipping.building import BuildDialog

        dialog = BuildDialog(self._window, self._prepare, self._last_build)
        dialog.ordered.connect(self._note_build)
        dialog.tests_wanted.connect(lambda: self._start(RunTests([])))
        dialog.open()

    def _note_build(self, order: Build) -> None:
        self._last_build = order

    def _import(self) -> None:
        from studio.ui.shipping.importing import ImportDialog

        ImportDialog(self._window).open()
