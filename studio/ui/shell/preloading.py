"""Imports the larger panels ahead of their use, in steps that are short enough for the window to go on answering."""

import asyncio
import linecache
from importlib import import_module

# Each comes after what it imports itself, so that no step takes long.
_MODULES = (
    "studio.core.steps",
    "studio.store.opening",
    "studio.ui.client.runs",
    "studio.ui.widgets.markdown",
    "studio.ui.chat.cards",
    "studio.ui.chat.panel",
    "studio.ui.trace.panel",
    "studio.ui.debug.commands",
    "studio.ui.run_history.panel",
    "studio.ui.run_history.commands",
    "studio.ui.tests.commands",
    "studio.ui.chat.controller",
    "studio.ui.form.fields",
    "studio.ui.form.panel",
    "studio.ui.canvas.designer",
    "studio.ui.experiments.commands",
)


async def import_panels() -> None:
    for name in _MODULES:
        import_module(name)
        await yield_to_ui()


async def yield_to_ui() -> None:
    """End a step of the window's loading, and let Qt paint and answer."""
    linecache.clearcache()  # PySide reads the source of each module that is imported, which would stay there: 7 MB
    await asyncio.sleep(0.001)  # no pause at all would not let Qt paint
