"""What can be done on the canvas: its actions, its context menu, and the answers to its gestures."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QPoint
from PySide6.QtWidgets import QWidget

from studio.analysis.edits import structure
from studio.analysis.edits.changes import Change
from studio.analysis.workspace.workspace import Workspace
from studio.project.definitions import Invoke, SubAgentDef
from studio.ui.canvas.cards import Card
from studio.ui.canvas.painting import card_area
from studio.ui.canvas.surface import ZOOM_STEP
from studio.ui.canvas.view import Canvas
from studio.ui.editor.tabs import EditorTabs
from studio.ui.form.model import FormServices
from studio.ui.form.sub_agents import AS_TOOL, ROUTES, ask_for_link, restructure
from studio.ui.services.actions import Action
from studio.ui.services.docks import Docks
from studio.ui.widgets import plain_title, popup_menu, quoted_names
from studio.util.wording import one_line

_ROUTE_MENU = "Project/Route"
_MOST_PROBLEMS = 3


class TeamCommands(QObject):
    def __init__(
        self,
        canvas: Canvas,
        workspace: Workspace,
        services: FormServices,
        editors: EditorTabs,
        docks: Docks,
        picker_anchor: QWidget,
    ) -> None:
        """The list of agents to link opens under `picker_anchor`."""
        super().__init__(canvas)
        self._canvas = canvas
        self._workspace = workspace
        self._editors = editors
        self._picker_anchor = picker_anchor
        self._docks = docks
        self._actions = services.actions
        self._fixes = services.fixes
        self._refactorings = services.refactorings
        self._add_view_actions()
        self._add_team_actions()
        canvas.add_wanted.connect(partial(self._trigger, "project.new_sub_agent"))
        canvas.opened.connect(self._open_source)
        canvas.fix_wanted.connect(self._create)
        canvas.delete_wanted.connect(self._delete)
        canvas.dropped.connect(self._move)
        canvas.menu_wanted.connect(self._show_menu)

    @property
    def _card(self) -> Card | None:
        return self._canvas.selected if self._canvas.isVisible() else None

    @property
    def _entry(self) -> SubAgentDef | None:
        return self._card.entry if self._card else None

    def _add_view_actions(self) -> None:
        canvas, action = self._canvas, partial(Action, menu="View/Tree", enabled=self._canvas.isVisible, group="tree")
        editors = self._editors

        def zoom(factor: float) -> None:
            canvas.zoom_to(canvas.zoom * factor)

        def fit() -> None:
            canvas.moved_by_user = True
            canvas.fit()

        self._actions.add(
            Action(
                "view.switch",
                lambda: f"Show as {editors.visual_title if editors.visual_title and not editors.visual else 'Source'}",
                lambda: editors.choose_view(visual=not editors.visual),
                "View",
                "Ctrl+E",
                lambda: bool(editors.visual_title),
                group="tree",
            ),
            action("canvas.zoom_in", "Zoom In", partial(zoom, ZOOM_STEP), shortcut="Ctrl+= | Ctrl++", icon="plus"),
            action("canvas.zoom_out", "Zoom Out", partial(zoom, 1 / ZOOM_STEP), shortcut="Ctrl+-", icon="minus"),
            action(
                "canvas.room",
                "Hide or Show the Panels",
                self._docks.toggle_side_and_bottom,
                shortcut="Ctrl+Shift+J",
                icon="panels",
            ),
            action("canvas.fit", "Fit the Tree", fit, shortcut="Ctrl+0", icon="fit"),
            action(
                "canvas.fold",
                lambda: "Unfold the Branch" if self._card and self._card.folded else "Fold the Branch",
                canvas.toggle_fold,
                enabled=lambda: bool(self._card and self._card.branches),
            ),
        )

    def _add_team_actions(self) -> None:
        action = partial(Action, menu="Project", group="team", enabled=lambda: self._entry is not None)

        def route(invoke: Invoke) -> Action:
            run = partial(self._adjust, structure.set_route, invoke)
            chosen = self._holds(lambda entry: entry.invoke == invoke)
            return action(f"team.route_{invoke}", ROUTES[invoke], run, menu=_ROUTE_MENU, checked=chosen)

        muted, as_tool = self._holds(lambda entry: not entry.enabled), self._holds(lambda entry: entry.as_tool)
        self._actions.add(
            action("team.link", "Link an Agent…", self._link, enabled=lambda: bool(self._workspace.current_agent)),
            action("team.unlink", "Unlink", self._unlink, enabled=lambda: bool(self._card and self._card.linked)),
            action(
                "team.mute",
                "Mute",
                lambda: self._adjust(structure.set_muted, not muted()),
                shortcut="Ctrl+M",
                checked=muted,
            ),
            *map(route, ROUTES),
            action(
                "team.as_tool",
                AS_TOOL,
                lambda: self._adjust(structure.set_route, None, not as_tool()),
                menu=_ROUTE_MENU,
                checked=as_tool,
            ),
        )

    def _holds(self, test: Callable[[SubAgentDef], bool]) -> Callable[[], bool]:
        return lambda: self._entry is not None and test(self._entry)

    def _trigger(self, id: str) -> None:
        """For the actions on the current agent, which the Explorer may have changed."""
        if self._card:
            self._workspace.select_agent(self._card.agent_id)
            self._actions.trigger(id)

    def _adjust(self, make: Callable[..., Change], *arguments: object) -> None:
        if (card := self._card) and card.parent:
            restructure(self._workspace, self._actions, make, card.parent.agent_id, card.agent_id, *arguments)

    def _link(self) -> None:
        if agent := self._workspace.current_agent:
            ask_for_link(self._workspace, self._actions, agent.id, self._picker_anchor)

    def _unlink(self) -> None:
        if (card := self._card) and card.parent:
            restructure(
                self._workspace, self._actions, structure.remove_entry, card.parent.agent_id, card.title, card.lu
            )

    def _delete(self) -> None:
        if (card := self._card) and (card.linked or card.kind == "missing"):
            self._unlink()
        elif card and card.kind == "agent":
            self._trigger("agent.delete")

    def _move(self, agent_id: str, parent_id: str) -> None:
        self._actions.call(lambda: self._refactorings.move_agent(agent_id, parent_id))

    def _open_source(self) -> None:
        self._editors.source().setFocus()

    def _create(self) -> None:
        if not (card := self._card):
            return
        offers = (offer for problem in card.problems for offer in self._fixes.for_problem(problem))
        if creation := next((offer for offer in offers if offer.title.startswith("Create")), None):
            creation.take()
        else:
            corner = self._canvas.on_screen(card_area(card)).bottomLeft().toPoint()
            self._fixes.show_fix_menu(card.problems, self._canvas.mapToGlobal(corner))

    def _show_menu(self, point: QPoint, on_card: bool) -> None:
        actions, menu, card = self._actions, popup_menu(self._canvas), self._card if on_card else None

        def group(*ids: str) -> None:
            menu.addSeparator()
            menu.addActions([actions.item(id) for id in ids if actions[id].available])

        if card:
            self._workspace.select_agent(card.agent_id)
            for problem in card.problems[:_MOST_PROBLEMS]:
                if offers := self._fixes.for_problem(problem):
                    menu.addSeparator()
                    menu.addAction(plain_title(one_line(quoted_names(problem.message), 48))).setEnabled(False)
                for offer in offers:
                    menu.addAction(plain_title(offer.title), offer.take)
        actions.refresh()
        if card and card.kind == "agent":
            group("project.new_sub_agent", "team.link")
            group("team.mute")
            if card.entry:
                menu.addMenu("Route").addActions([actions.item(it.id) for it in actions if it.menu == _ROUTE_MENU])
            group(
                *(["team.unlink"] if card.linked else ["agent.rename", "agent.move", "agent.duplicate", "agent.delete"])
            )
            group(*self._canvas.menu_actions)
        group(*(["canvas.fold"] if card else ["canvas.zoom_in", "canvas.zoom_out"]), "canvas.fit")
        if card:
            menu.addAction("Open the Source", self._open_source)
        menu.popup(point)
