"""Joins the analyst to the window: its links and actions, what is asked first, its job, and the preview."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec import convert
from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from studio.analysis.disclosure import analyst_model, disclosure
from studio.analysis.edits.changes import Change
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.protocol.messages import AskAnalyst, JobProgress
from studio.protocol.proposals import (
    Analysis,
    AnalystRequest,
    AnalyzeChat,
    AnalyzeTest,
    DescribeTeam,
    Suggestions,
    SuggestTests,
)
from studio.ui.chat.text_dialog import TextDialog
from studio.ui.chat.turn_actions import TurnAction
from studio.ui.client.jobs import Cancelled, JobFailed, WorkerJob
from studio.ui.client.preflight import Preflight
from studio.ui.client.turns import TurnState
from studio.ui.editor.tabs import EditorTabs
from studio.ui.services.actions import Action, Actions
from studio.ui.tests.details import FailureLink
from studio.ui.widgets import Label, quoted_names, show_message
from studio.util.wording import one_line

if TYPE_CHECKING:
    from studio.ui.analyst.view import AnalystView

_ANALYZE = "Analyze…"


@dataclass(frozen=True)
class AnalystServices:
    """What the analyst's commands use of the window."""

    workspace: Workspace
    actions: Actions
    editors: EditorTabs
    preflight: Preflight
    show_span: Callable[[str], object]
    open_location: Callable[[str, int], object]
    open_project: Callable[[Path], object]


@dataclass(frozen=True)
class _Proposal:
    """A change that waits for the user's approval."""

    change: Change
    accept: str
    summary: str
    cautions: list[str]


class AnalystCommands:
    """Runs one job at a time. A new one takes the place of the one at work, and closing the tab cancels it."""

    def __init__(self, parent: QWidget, services: AnalystServices) -> None:
        self.job: WorkerJob | None = None
        self.turn_action = TurnAction(
            "chat.analyze", _ANALYZE, self._analyze_turn, lambda state: state.can_be_a_test, places=("answer", "note")
        )
        self.failure_link = FailureLink(_ANALYZE, self._analyze_test)
        self._parent = parent
        self._services = services
        self._proposal: _Proposal | None = None
        self._one_at_a_time = asyncio.Lock()
        suggest = Action(
            "tests.suggest",
            "Suggest Tests…",
            self._suggest_tests,
            "Project",
            enabled=lambda: services.workspace.current_agent is not None,
            group="tests",
        )
        services.actions.add(suggest)

    @cached_property
    def view(self) -> "AnalystView":
        from studio.ui.analyst.view import AnalystLinks, AnalystView

        services = self._services
        review = lambda: services.actions.spawn(self._review())  # noqa: E731
        view = AnalystView(AnalystLinks(self.cancel, review, services.show_span, services.open_location))
        view.closed.connect(self.cancel)
        return view

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.view.show_stage("Cancelling")

    async def describe_team(self, parent: QWidget, folder: Path) -> None:
        """Draft a team for a new project in the folder. If the user creates it, close `parent` and open the project."""
        from studio.ui.analyst.team_dialog import TeamDialog

        services = self._services
        workspace = services.workspace
        told = await self._disclosure(parent, "Describe a Team", DescribeTeam(""))
        if told and await services.preflight.check():
            model = analyst_model(workspace.fresh())
            dialog = TeamDialog(
                parent, services.actions, root=workspace.root, folder=folder, model=model, disclosure=told
            )
            if await dialog.answer() and dialog.created:
                parent.close()
                services.open_project(dialog.created)

    async def _analyze_turn(self, state: TurnState) -> None:
        request = AnalyzeChat(state.id, state.turn.rating_note)
        await self._ask_first("Analyze", "What went wrong?", request, f"“{one_line(state.turn.message, 80)}”")

    def _analyze_test(self, path: str, row_id: str | None) -> None:
        name = PurePosixPath(path).stem
        subject = f"Row {row_id} of {name}" if row_id else f"The test {name}"
        self._services.actions.spawn(self._ask_first("Analyze", "What went wrong?", AnalyzeTest(path, row_id), subject))

    async def _suggest_tests(self) -> None:
        if agent := self._services.workspace.current_agent:
            subject = f"New tests for {agent.name}"
            await self._ask_first("Suggest Tests", "What should they cover?", SuggestTests(agent.id), subject)

    async def _disclosure(self, parent: QWidget, title: str, request: AnalystRequest) -> str | None:
        """Give what the user must be told first. Without a real model, say so and give None."""
        try:
            return quoted_names(await asyncio.to_thread(disclosure, self._services.workspace.fresh(), request))
        except StudioError as error:
            show_message(parent, title, str(error))
            return None

    async def _ask_first(
        self, title: str, question: str, request: AnalyzeChat | AnalyzeTest | SuggestTests, subject: str
    ) -> None:
        """Say what will be sent, and take the user's note. Nothing is sent unless they go on."""
        told = await self._disclosure(self._parent, title, request)
        if told is None:
            return

        async def start(note: str) -> None:
            if not await self._services.preflight.check():
                raise StudioError("Nothing was sent. The project must be trusted, and its files saved.")
            self._services.actions.spawn(self._work(replace(request, note=note), title, subject, told))

        dialog = TextDialog(self._parent, title, title, "Note", request.note, start)
        dialog.body.insertWidget(0, Label(f"{question} You can leave this empty.", wrap=True))
        dialog.body.addWidget(Label(told, "muted", wrap=True))
        dialog.open()

    async def _work(self, request: AnalystRequest, title: str, subject: str, told: str) -> None:
        self.cancel()
        async with self._one_at_a_time:
            view = self.view
            self._proposal = None
            view.begin(subject, told)
            self._services.editors.open_work(view, title)
            view.setFocus()
            self.job = WorkerJob(self._services.workspace.root, AskAnalyst(request), self._advance)
            try:
                value = await self.job.value()
            except Cancelled:
                view.show_ending("Cancelled. No file has changed.", "muted")
                return
            except JobFailed as failure:
                view.show_ending(quoted_names(str(failure)), "error")
                return
            finally:
                self.job = None
            if isinstance(request, SuggestTests):
                self._show_suggestions(convert(value, Suggestions))
            else:
                await self._show_analysis(convert(value, Analysis))

    async def _show_analysis(self, analysis: Analysis) -> None:
        from studio.analysis.edits.proposals import difference_of, fix_of

        change = await asyncio.to_thread(fix_of, analysis)
        summary = " ".join([f"Result: {analysis.outcome}.", *analysis.proof_lines()[:3]])
        self._proposal = _Proposal(change, "Apply", summary, analysis.cautions)
        self.view.show_analysis(analysis, await asyncio.to_thread(difference_of, analysis.edits))

    def _show_suggestions(self, suggestions: Suggestions) -> None:
        from studio.analysis.edits.proposals import change_from

        change = change_from("Save the suggested tests", [file for test in suggestions.tests for file in test.files])
        self._proposal = _Proposal(change, "Save", "A recording also holds the agents' prompts and replies.", [])
        self.view.show_suggestions(suggestions)

    async def _review(self) -> None:
        from studio.analysis.edits.proposals import still_current
        from studio.ui.explorer.preview import PreviewDialog

        proposal = self._proposal
        if proposal is None:
            return
        services = self._services
        dialog = PreviewDialog(
            self._parent,
            services.workspace,
            services.actions,
            services.editors,
            proposal.change.title,
            proposal.accept,
            proposal.summary,
        )
        for caution in proposal.cautions:
            dialog.body.addWidget(Label(quoted_names(f"Caution: {caution}"), tone="warning", wrap=True))
        dialog.propose(partial(still_current, proposal.change))
        if await dialog.answer():
            self._proposal = None
            self.view.show_applied("Done. One Undo takes it all back.")

    def _advance(self, progress: JobProgress) -> None:
        if self.job and not self.job.cancelled:
            self.view.show_stage(progress.name, progress.done, progress.total)
