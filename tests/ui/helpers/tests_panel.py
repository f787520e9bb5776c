"""A small project with tests, and ways to read the Tests panel."""

from tests.support.processes import FREEZE_STUDIO, KILL_STUDIO
from tests.support.provider import call
from tests.support.ui import click, wait_until

LEAD = "AI/Agents/lead/agent.yaml"
EVALS = "AI/Agents/lead/Evals"
TEAM = f'''
=== {LEAD}
description: Leads
system_prompt: You are lead.
tools: [weigh, die, block]
=== Flows/scales.py
import os, pathlib, re

def weigh() -> int:
    """Weigh it."""
    return 5

def die() -> None:
    """Die."""
    {KILL_STUDIO}

def block() -> None:
    """Keep the runtime from answering."""
    {FREEZE_STUDIO}
    pathlib.Path("began").touch()
'''


def respond(request):
    return call(request.last) if request.last in request.tools else "Hello"


def panel_of(window):
    return window.tests.panel


def statuses(window):
    return {row.title: row.detail.partition(" · ")[0] for row in panel_of(window).list.rows if row.depth}


def wait_for_statuses(window, **wanted):
    """Wait until no run is under way and the tests have these statuses."""
    suite = window.tests.suite
    wanted = {name.replace("_", "-"): status for name, status in wanted.items()}
    wait_until(lambda: not suite.busy and not window.tests._redraw.isActive() and statuses(window) == wanted)


def show_tests(window):
    window.actions.trigger("view.tests")
    return panel_of(window)


def click_link(area, link):
    wait_until(area.widget().isVisible)
    click(area.widget(), link)


def badge(window):
    return next(row.badge[0] for row in window.explorer.tree.rows if row.title == "Tests")
