"""Quick fixes as the window offers them: in Problems, in the editor and on the canvas."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QPoint

from studio.errors import StudioError
from studio.project.problems import Problem
from studio.ui.widgets import plain_title, popup_menu, quoted_names

if TYPE_CHECKING:
    from studio.ui.window import MainWindow


class Offer(NamedTuple):
    title: str
    take: Callable[[], None]


def offers_for(window: "MainWindow", problem: Problem) -> list[Offer]:
    from studio.checks import fixes_for

    project = window.workspace.project
    titles = project.kept((offers_for, problem), lambda: [fix.title for fix in fixes_for(project, problem)])
    offers = [
        Offer(quoted_names(title), partial(window.actions.call, partial(_fix, window, problem, title)))
        for title in titles
    ]
    if problem.code == "missing-import":
        offers.append(Offer("Make .venv…", partial(window.actions.trigger, "project.environment")))
    return offers


def show_offers(window: "MainWindow", problems: Iterable[Problem], point: QPoint) -> None:
    menu = popup_menu(window)
    for problem in problems:
        menu.addSeparator()
        for offer in offers_for(window, problem):
            menu.addAction(plain_title(offer.title), offer.take)
    if first := next((item for item in menu.actions() if not item.isSeparator()), None):
        menu.popup(point)
        menu.setActiveAction(first)
    else:
        menu.addAction("No quick fix here").setEnabled(False)
        menu.popup(point)


def _fix(window: "MainWindow", shown: Problem, title: str) -> None:
    """The user may have typed since the offer was made, so the Problem is looked for again."""
    from studio.checks import fixes_for

    project = window.workspace.fresh()
    alike = [it for it in window.workspace.problems_in(shown.path) if it.message == shown.message]
    problem = min(alike, key=lambda it: (abs(it.line - shown.line), abs(it.column - shown.column)), default=None)
    fix = next((fix for fix in (fixes_for(project, problem) if problem else ()) if fix.title == title), None)
    if fix is None:
        raise StudioError("The file has changed, and that fix no longer applies.")
    window.apply(fix.change)
