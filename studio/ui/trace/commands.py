"""The actions that find things in the Trace."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from studio.analysis.workspace.workspace import Workspace
from studio.ui.services.actions import Action, Actions
from studio.ui.services.docks import Docks
from studio.ui.trace.inspector import copy_as_json
from studio.ui.trace.panel import TracePanel
from studio.ui.trace.tab import TraceTab
from studio.ui.widgets import Button, show_message

_MENU = "View/Trace"


def show_span(actions: Actions, docks: Docks, trace: TracePanel, span_id: str) -> None:
    """Bring the Trace into sight, with that step selected."""
    docks.show("trace")
    actions.call(lambda: trace.show_span(span_id))
    trace.setFocus()


def add_trace_actions(workspace: Workspace, actions: Actions, docks: Docks, trace: TracePanel, tab: TraceTab) -> None:
    """Add the View > Trace menu, which the Trace's options button also opens."""
    table = trace.table
    bar = trace.bar

    def add(
        id: str, title: str, run: Callable[[], object], keys: str = "", checked: Callable[[], bool] | None = None
    ) -> None:
        def in_trace() -> None:
            docks.show("trace")
            run()

        def enabled() -> bool:
            return table.current is not None if id in ("copy", "zoom_to") else trace.state is not None

        actions.add(Action(f"trace.{id}", title, in_trace, _MENU, keys, enabled, checked, group="panels"))

    def find() -> None:
        bar.field.setFocus()
        bar.field.selectAll()

    def to_error(backwards: bool) -> None:
        if trace.step_to_error(backwards=backwards):
            trace.setFocus()
        else:
            show_message(
                trace.window(),
                "No errors",
                "No step of this trace failed, timed out, reached a limit or was interrupted.",
            )

    def copy() -> None:
        if span := table.current:
            copy_as_json(trace.states[span.trace_id], span)
            trace.inspector.copied.emit()

    def offer(menu: QMenu) -> None:
        actions.refresh()
        menu.addSeparator()
        menu.addActions([actions.item(f"trace.{id}") for id in ("copy", "zoom_to", "expand", "collapse")])

    def prompt_of(agent_id: str | None) -> str:
        agent = workspace.project.team.agents.get(agent_id or "")
        return agent.system_prompt if agent else ""

    menu = actions.menu(_MENU)
    actions.add(
        Action(
            "trace.tab",
            lambda: "Move the Trace Back to the Panel" if tab.is_current else "Open the Trace as a Tab",
            tab.toggle,
            _MENU,
            "Ctrl+Shift+O",
            icon="fit",
            group="panels",
        )
    )
    menu.addSeparator()
    add("filter", "Filter Steps", find, "Alt+T")
    add("errors", "Errors Only", bar.toggle_errors, checked=lambda: bar.errors_only)
    add("next_error", "Next Error in the Trace", partial(to_error, False), "F4")
    add("previous_error", "Previous Error in the Trace", partial(to_error, True), "Shift+F4")
    menu.addSeparator()
    add("agents", "Agents Only", trace.toggle_agents_only, checked=lambda: table.rows.agents_only)
    add("turns", "All Turns of the Chat", trace.toggle_all_turns, checked=lambda: trace.all_turns)
    add("critical", "Mark the Critical Path", trace.toggle_critical_path, checked=lambda: table.critical is not None)
    add("summary", "Summary by Agent and Tool", trace.toggle_summary, checked=lambda: trace.summarising)
    menu.addSeparator()
    add("zoom_in", "Zoom the Timeline In", partial(table.magnify, 2), "Alt+=")
    add("zoom_out", "Zoom the Timeline Out", partial(table.magnify, 0.5), "Alt+-")
    add("zoom_to", "Zoom to the Step", lambda: table.zoom_to(table.current))
    add("zoom_reset", "Show the Whole Timeline", partial(table.zoom_to, None), "Alt+0")
    menu.addSeparator()
    add("expand", "Expand All Steps", partial(table.fold_all, False))
    add("collapse", "Collapse All Steps", partial(table.fold_all, True))
    add("copy", "Copy the Step as JSON", copy)
    options = Button("Trace Options", "icon", icon="options")
    options.setMenu(menu)
    bar.add_button(options)
    bar.add_button(actions.button("trace.tab", "icon"))
    menu.aboutToShow.connect(actions.refresh)
    trace.menu_opening.connect(offer)
    trace.selection_changed.connect(actions.refresh)
    trace.inspector.copy_wanted.connect(lambda: actions.trigger("trace.copy"))
    trace.inspector.prompt_of = prompt_of
