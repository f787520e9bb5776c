"""The fields for a request's prompt, messages and tool descriptions."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from studio.analysis.edits.passages import Origin, Origins, Passage
from studio.core.messages import Message, ToolCallPart, ToolSchema
from studio.traces.debugging import read_arguments
from studio.traces.requests import Conversation
from studio.traces.samples import RequestEdits
from studio.ui.debug.step_editor import TextField
from studio.ui.form.picker import pick
from studio.ui.playground.fields import OriginLink, PromptField, SourcedField
from studio.ui.theme import theme
from studio.ui.trace.request_view import about_message, answered_tool
from studio.ui.widgets import STRETCH, Button, ElidedLabel, Frame, IconLabel, Label, column, row
from studio.ui.widgets.rows import Row
from studio.ui.widgets.styles import joined
from studio.util.wording import counted, one_line

_PROMPT_LINES = 12
_CALLS_SHOWN = 8  # of one message
_QUICK_CHARS = 4000  # laying out several longer texts at once would hold up the window
_ROLE_WIDTH = 58


class RequestEditor(QWidget):
    """Edits one request. The latest messages have fields, and earlier ones and tools get theirs when asked for."""

    changed = Signal()
    earlier_wanted = Signal()
    field_added = Signal(QWidget)

    def __init__(
        self,
        conversation: Conversation,
        origins: Callable[[], Origins],
        open_origin: Callable[[Origin], object],
    ) -> None:
        """`origins` looks at the project of the moment."""
        super().__init__()
        self._origins = origins
        self._open_origin = open_origin
        self.texts: dict[int, SourcedField] = {}  # by message
        self.arguments: dict[tuple[int, str], TextField] = {}  # by message and call id
        self.descriptions: dict[str, SourcedField] = {}  # by tool
        self._shown_messages: set[int] = set()
        self.prompt = PromptField(
            "System prompt", conversation.system, lambda text: origins().of_prompt(text), max_lines=_PROMPT_LINES
        )
        self._connect(self.prompt)
        self.origin = OriginLink(self.prompt, open_origin)
        self._earlier = Button("", "link", on_click=self.earlier_wanted.emit)
        self._messages = column(spacing=5)
        self._tools = column(spacing=5)
        parts = column(
            self.prompt,
            row(Label("MESSAGES", "heading"), STRETCH, self._earlier, margins=(0, 3, 0, 0)),
            self._messages,
            self._tools,
            margins=(14, 0, 14, 8),
            spacing=7,
        )
        parts.setStretchFactor(self.prompt, 1)
        self.setLayout(parts)
        self.setFocusProxy(self.prompt)
        self.add_messages(conversation)
        if conversation.tools:
            self._add_tool_picker(conversation.tools)

    @property
    def sourced_fields(self) -> list[SourcedField]:
        return [self.prompt, *self.texts.values(), *self.descriptions.values()]

    def edits(self) -> RequestEdits:
        """Collect what was changed. Raises StudioError for arguments that are not a JSON object."""
        arguments: dict[int, dict[str, str]] = {}
        for (number, call_id), field in self.arguments.items():
            if field.change is not None:
                read_arguments(field.change, f" in message {number + 1}")
                arguments.setdefault(number, {})[call_id] = field.change
        return RequestEdits(
            system=self.prompt.change,
            texts={number: field.text for number, field in self.texts.items() if field.change is not None},
            arguments=arguments,
            descriptions={name: field.text for name, field in self.descriptions.items() if field.change is not None},
        )

    def add_messages(self, conversation: Conversation) -> None:
        """Give fields to the messages that have none yet, above the others."""
        for number, message in reversed(conversation.messages.items()):
            if number not in self._shown_messages:
                self._shown_messages.add(number)
                self._messages.insertWidget(0, self._message_row(number, message, conversation))
        self._earlier.set_title(counted(conversation.left_out, "earlier message"))
        self._earlier.setVisible(conversation.left_out > 0)

    def _message_row(self, number: int, message: Message, conversation: Conversation) -> QWidget:
        fields = column(spacing=3)
        tool = answered_tool(message, conversation)

        def cut(text: str) -> list[Passage]:
            return self._origins().of_message(text, tool)

        def text_field() -> QWidget:
            self.texts[number] = SourcedField(f"Message {number + 1}, {message.role}", message.text, cut, max_lines=5)
            return self._connect(self.texts[number])

        def arguments_field(call: ToolCallPart) -> QWidget:
            name = f"Arguments of {call.name} in message {number + 1}"
            field = TextField(name, call.arguments, min_lines=1, font=theme.code_font(small=True))
            field.setProperty("own_undo", True)
            self.arguments[number, call.id] = field
            return self._connect(field)

        if about := about_message(message, conversation):
            fields.addWidget(ElidedLabel(about, "heading"))
        if len(message.text) > _QUICK_CHARS:
            fields.addWidget(_on_demand(message.text, text_field))
        elif message.text or not message.tool_calls:
            fields.addWidget(text_field())
        for call in message.tool_calls[:_CALLS_SHOWN]:
            make_field = partial(arguments_field, call)
            fields.addWidget(ElidedLabel(f"calls {call.name}", "heading"))
            is_long = len(call.arguments) > _QUICK_CHARS
            fields.addWidget(_on_demand(call.arguments, make_field) if is_long else make_field())
        if len(message.tool_calls) > _CALLS_SHOWN:
            others = counted(len(message.tool_calls) - _CALLS_SHOWN, "more call")
            fields.addWidget(Label(f"And {others}, unchanged", "small"))
        role = Label(message.role, "small")
        role.setFixedWidth(_ROLE_WIDTH)
        line = QWidget()
        line.setLayout(
            row(column(role, STRETCH, margins=(0, 0 if about or not message.text else 10, 0, 0)), fields, spacing=2)
        )
        return line

    def _add_tool_picker(self, tools: list[ToolSchema]) -> None:
        def choose() -> None:
            rows = [
                Row(partial(self.edit_tool, tool), tool.name, "tool", "tool", detail=one_line(tool.description, 40))
                for tool in tools
            ]
            pick(button, "Tool to describe", rows)

        button = Button("Edit a description…", "link", on_click=choose)
        names = ElidedLabel(one_line(joined(*(tool.name for tool in tools)), 200), "small")
        heading = row(Label("TOOLS", "heading"), names, button, margins=(0, 3, 0, 0))
        heading.setStretchFactor(names, 1)
        self._tools.addLayout(heading)

    def edit_tool(self, tool: ToolSchema) -> None:
        """Give the focus to the field of a tool's description, which is added if need be."""
        if tool.name not in self.descriptions:
            field = SourcedField(
                f"Description of {tool.name}", tool.description, lambda text: self._origins().of_tool(tool.name, text)
            )
            self.descriptions[tool.name] = field
            name = ElidedLabel(tool.name, "strong")
            self._tools.addLayout(
                row(IconLabel("tool", "tool"), name, OriginLink(field, self._open_origin), STRETCH, spacing=6)
            )
            self._tools.addWidget(self._connect(field))
            field.show()
        self.descriptions[tool.name].setFocus()
        self.field_added.emit(self.descriptions[tool.name])

    def _connect(self, field: TextField) -> TextField:
        field.textChanged.connect(self.changed)
        return field


def _on_demand(text: str, make_field: Callable[[], QWidget]) -> QWidget:
    """Show the start of a long text, with a link that puts its field there."""

    def edit() -> None:
        field = make_field()
        parts.addWidget(field)
        field.show()
        field.setFocus()
        start.hide()

    link = Button(f"Edit {counted(len(text), 'character')}", "link", on_click=edit)
    start = Frame("card", row(ElidedLabel(one_line(text), "muted"), STRETCH, link, margins=(11, 8, 8, 8)))
    parts = column(start)
    holder = QWidget()
    holder.setLayout(parts)
    return holder
