"""The playground of one model call."""

import asyncio

from msgspec import convert
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut, QShowEvent
from PySide6.QtWidgets import QScrollArea, QWidget

from studio.analysis.edits.passage_edits import change_for, line_of
from studio.analysis.edits.passages import Origin, Origins
from studio.core.messages import Message
from studio.core.records import Span
from studio.core.steps import ModelCall, expect
from studio.core.usage import NO_USAGE, format_cost, format_tokens
from studio.errors import StudioError
from studio.protocol.messages import TakeSample
from studio.traces.requests import Conversation, speakers_of
from studio.traces.samples import RequestEdits, Sample
from studio.ui.client.turns import TurnState
from studio.ui.playground.choices import Choices
from studio.ui.playground.fields import file_title
from studio.ui.playground.replies import Replies
from studio.ui.playground.request_editor import RequestEditor
from studio.ui.playground.services import PlaygroundServices
from studio.ui.trace.reading import RequestReader
from studio.ui.widgets import (
    Button,
    EmptyState,
    Frame,
    Label,
    column,
    plain_tooltip,
    quoted_names,
    restyle,
    row,
    scrolling,
)
from studio.ui.widgets.styles import joined
from studio.util.wording import counted

_MESSAGES_AT_ONCE = 3
_SAMPLES_AT_ONCE = 4  # for each model
_REPLIES_SHARE = 0.42  # of the height, at most
_LAYOUT_MS = 20  # by then a field that has just appeared has its place
_UNAPPLIED = "Your edits of the request are not in the files, so later model calls will not have them."


class CallPlayground(QWidget):
    """Edits a request, takes samples of it, and applies the edits to the files."""

    changed = Signal()  # what can be done has changed

    def __init__(self, services: PlaygroundServices, state: TurnState, span: Span) -> None:
        """Raises StudioError if the call cannot be read."""
        step = expect(state.journal.named_step(span.id), ModelCall)
        self._speakers = speakers_of(state.journal, step)
        super().__init__()
        self.editor: RequestEditor | None = None  # from when the request has been read
        self.is_used = False  # it holds something of the user's
        self._services = services
        self._workspace = services.workspace
        self._state = state
        self._span = span
        self._sampling: asyncio.Task[None] | None = None
        self._messages_shown = _MESSAGES_AT_ONCE
        self._seen_project = self._workspace.project
        self._seen_status = span.status
        self.choices = Choices(self._first_model(step), lambda: self._workspace.project.team.config.llm_interfaces)
        self.replies = Replies()
        self.note = Label("", wrap=True)
        self.cost = Label("", "small", wrap=True)
        self.try_button = Button("Try", "primary", icon="play", on_click=self.try_or_cancel)
        self._apply = Button("Apply to the file", "link", on_click=self.apply)
        self._fields = QScrollArea()
        scrolling(self._fields, EmptyState("Reading the request…"))
        controls = row(self.choices, self.try_button, spacing=6)
        controls.setStretchFactor(self.choices, 1)
        middle = column(self.note, controls, self.cost, margins=(14, 8, 14, 8), spacing=5)
        self._heading = row(margins=(14, 10, 14, 7))  # it stays in sight while the fields scroll
        self._heading.addStretch(1)
        self._heading.addWidget(self._apply)
        parts = column(self._heading, self._fields, Frame("footer", middle), self.replies)
        parts.setStretchFactor(self._fields, 1)
        self.setLayout(parts)
        for part in (self._apply, self.note, self.cost):
            part.hide()
        self.replies.begin(self._recorded(), [])
        try_keys = QShortcut(self)
        try_keys.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        try_keys.setKeys([QKeySequence("Ctrl+Return"), QKeySequence("Ctrl+Enter")])
        try_keys.activated.connect(self._submit)
        self.replies.go_on_wanted.connect(self._go_on)
        self._workspace.project_changed.connect(self._follow_project)
        self._reader = RequestReader(self, services.runs.root, state, span)
        self._reader.read(self._messages_shown, self._show_request, self._show_unreadable)
        self._refresh()

    @property
    def is_sampling(self) -> bool:
        return self._sampling is not None

    @property
    def can_apply(self) -> bool:
        return self.editor is not None and any(field.is_unapplied for field in self.editor.sourced_fields)

    def follow_call(self) -> None:
        """Show the recorded reply of a call that has ended since the page was made."""
        if self._span.status != self._seen_status and not self.replies.columns:
            self._seen_status = self._span.status
            self.replies.begin(self._recorded(), [])

    def try_or_cancel(self) -> None:
        if self._sampling:
            self._sampling.cancel()
        elif self.editor:
            self.is_used = True
            self.note.hide()
            self._sampling = self._services.actions.spawn(self._sample(self.editor))
            self._sampling.add_done_callback(self._sampled)
            self._refresh()

    def apply(self) -> None:
        """Write the edits into the files that the texts came from, as one step, and say which could not go there."""
        if self.editor is None:
            return
        project = self._workspace.fresh()
        self._find_passages()
        divisions = {field: field.divide() for field in self.editor.sourced_fields if field.is_unapplied}
        rewrites = [rewrite for division in divisions.values() for rewrite in division.rewrites]
        try:
            self._workspace.apply(change_for(project, rewrites))
        except StudioError as error:
            self._say(f"Nothing was applied. {error}", "error")
            return
        refusals: dict[str, None] = {}
        for field, division in divisions.items():
            field.note_applied(division)
            refusals |= dict.fromkeys(f"Not applied: {field.accessibleName()}. {why}" for why in division.refusals)
        files = ", ".join(dict.fromkeys(file_title(rewrite.origin.path) for rewrite in rewrites))
        undo = self._services.actions["edit.undo"].keys_text
        applied = [f"Applied to {files}. {undo} takes it back."] if files else []
        self._say("\n".join([*applied, *refusals]), "warning" if refusals else "fine")
        if files:
            self.try_button.setFocus()  # in a field, Undo would take back the typing
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_project()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.replies.limit_height(int(self.height() * _REPLIES_SHARE))

    def _first_model(self, step: ModelCall) -> str:
        """Choose the model that answered or, where that is unknown or gone, the agent's."""
        team = self._workspace.project.team
        if step.interface and team.config.interface(step.interface):
            return step.interface
        agent = team.agents.get(self._state.agent_id_of(self._span) or "")
        return agent.settings.llm_interface if agent else ""

    def _recorded(self) -> Sample | None:
        step = self._state.journal.step(self._span.id)
        if not isinstance(step, ModelCall) or not (step.error or step.reply.parts):
            return None
        reply = None if step.error else step.reply
        seconds = self._state.tree.seconds(self._span)
        return Sample(reply, step.error, self._span.usage or NO_USAGE, seconds, step.finish_reason)

    def _show_request(self, conversation: Conversation) -> None:
        editor = RequestEditor(conversation, self._origins, self._open_origin)
        self.editor = editor
        scrolling(self._fields, editor)
        self._heading.insertWidget(0, Label("SYSTEM PROMPT", "heading"))
        self._heading.insertWidget(1, editor.origin)
        self._apply.show()
        self.setFocusProxy(editor)
        editor.changed.connect(self._follow_typing)
        editor.earlier_wanted.connect(self._read_earlier)
        editor.field_added.connect(self._scroll_to)
        self._refresh()

    def _submit(self) -> None:
        if not self.is_sampling:
            self.try_or_cancel()

    def _show_unreadable(self, reason: str) -> None:
        scrolling(self._fields, EmptyState("The request cannot be read", reason))

    def _read_earlier(self) -> None:
        if self.editor:
            self._messages_shown += _MESSAGES_AT_ONCE
            self._reader.read(self._messages_shown, self.editor.add_messages, lambda why: self._say(why, "error"))

    def _scroll_to(self, field: QWidget) -> None:
        QTimer.singleShot(_LAYOUT_MS, self, lambda: self._fields.ensureWidgetVisible(field))

    def _origins(self) -> Origins:
        return Origins(self._workspace.project, self._speakers)

    def _open_origin(self, origin: Origin) -> None:
        self._services.navigator.open_location(origin.path, line_of(self._workspace.project, origin))

    def _follow_project(self) -> None:
        if self.isVisible() and self._workspace.project is not self._seen_project:
            could_apply = self.can_apply
            self._find_passages()
            if self.can_apply != could_apply:  # as after an undo
                self.note.hide()
            self._refresh()

    def _find_passages(self) -> None:
        self._seen_project = self._workspace.project
        for field in self.editor.sourced_fields if self.editor else ():
            field.find_passages()

    def _follow_typing(self) -> None:
        self.is_used = True
        self.note.hide()
        if self.can_apply != self._apply.isEnabled():
            self._refresh()

    def _refresh(self) -> None:
        self._apply.setEnabled(self.can_apply)
        self.try_button.setEnabled(self.editor is not None)
        self.try_button.set_title("Cancel" if self.is_sampling else "Try")
        self.try_button.set_icon("stop" if self.is_sampling else "play")
        self.try_button.setToolTip(
            "" if self.is_sampling else plain_tooltip("Ask the models. No tool runs. (Ctrl+Enter)")
        )
        self.changed.emit()

    def _say(self, text: str, tone: str) -> None:
        self.note.setText(quoted_names(text))
        restyle(self.note, tone=tone)
        self.note.setVisible(bool(text))

    async def _sample(self, editor: RequestEditor) -> None:
        try:
            edits = editor.edits()
        except StudioError as error:
            self._say(str(error), "error")
            return
        models = self.choices.models
        if not models:
            self._say("Add a model to ask.", "error")
        elif await self._services.preflight.check():
            await self._take_samples(edits, models, self.choices.count)

    async def _take_samples(self, edits: RequestEdits, models: list[str], count: int) -> None:
        samples: list[Sample] = []
        wanted = count * len(models)

        async def take(model: str, slots: asyncio.Semaphore) -> None:
            async with slots:
                try:
                    reply = await self._services.runs.ask(TakeSample(self._span.id, edits, model))
                    sample = convert(reply.value, Sample)
                except StudioError as error:
                    sample = Sample(error=str(error))
            samples.append(sample)
            self.replies.columns[model].add(sample)
            self._show_cost(samples, wanted)

        self.replies.begin(self._recorded(), models)
        self._show_cost(samples, wanted)
        try:
            async with asyncio.TaskGroup() as group:
                for model in models:
                    slots = asyncio.Semaphore(_SAMPLES_AT_ONCE)
                    for _ in range(count):
                        group.create_task(take(model, slots))
        except asyncio.CancelledError:
            self._show_cost(samples, wanted, "cancelled; requests that were under way may be billed too")
            for part in self.replies.columns.values():
                part.give_up()
            raise

    def _show_cost(self, samples: list[Sample], wanted: int, ending: str = "") -> None:
        usage = sum((sample.usage for sample in samples), NO_USAGE)
        progress = (
            counted(wanted, "sample") if len(samples) == wanted else f"{len(samples)} of {counted(wanted, 'sample')}"
        )
        spent = [f"{format_tokens(usage)} tokens", format_cost(usage.cost)] if usage.tokens else []
        self.cost.setText(joined(progress, *spent, ending))
        self.cost.show()

    def _sampled(self, _: object) -> None:
        self._sampling = None
        self._refresh()

    def _go_on(self, reply: Message) -> None:
        note = _UNAPPLIED if self.can_apply else ""
        self._services.actions.call(lambda: self._services.go_on(self._span.id, reply, note))
