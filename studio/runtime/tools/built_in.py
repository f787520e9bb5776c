"""The small built-in tools."""

from datetime import datetime

from studio.agents.built_in_tools import MAX_ROWS
from studio.core.events import Widget, WidgetShown
from studio.core.failures import Failure
from studio.runtime.steps.signals import StepFailed, invalid_arguments
from studio.runtime.tools.tool import Call
from studio.util.wording import counted, one_line


async def query(call: Call) -> str:
    """Run a SELECT on the run's database, and give its rows as CSV."""
    run = call.run
    if run.database is None:
        raise StepFailed("failed", Failure("query_failed", "This run has no database."))
    call.refuse_masks()
    parameters = call.arguments.get("params", ())
    result = await run.database.query(call.arguments["sql"], parameters, run.agent.settings.tool_timeout)
    call.step.span.summary = counted(result.row_count, "row")
    return run.context.services.secrets.mask(result.text)


async def current_datetime(_: Call) -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


async def show_widget(call: Call) -> str:
    """Show the user a table or a chart."""
    widget = Widget(**call.arguments)
    if error := _widget_error(widget):
        raise invalid_arguments(f"Nothing was shown, because {error}.")
    call.step.span.summary = one_line(f"{widget.kind}: {widget.title}")
    call.run.context.emit(WidgetShown(call.id, widget))
    return "The user sees it now."


def _widget_error(widget: Widget) -> str | None:
    """Say why the widget cannot be drawn. None if it can."""
    if not widget.columns or any(len(row) != len(widget.columns) for row in widget.rows):
        return "every row needs one value for each column"
    if len(widget.rows) > MAX_ROWS:
        return f"a widget takes at most {MAX_ROWS:,} rows"
    if widget.kind == "table":
        return None
    values = []
    for row in widget.rows:
        values += [value for value in row[1:] if value is not None]
    if not values or any(isinstance(value, str) for value in values):
        return "a chart needs labels in its first column and numbers, not text, in the others"
    if widget.kind == "pie" and (len(widget.columns) != 2 or any(float(value) < 0 for value in values)):
        return "a pie chart takes one column of numbers, none of them negative"
    return None
