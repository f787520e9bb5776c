"""What the model sees: the assembled prompt and the tools, for each route by which the agent can be called."""

import json
from functools import partial

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from studio.analysis.ide.model_view import ModelView, Route, model_view, routes_of
from studio.ui.form.model import FormModel
from studio.ui.form.parts import fit_rows
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, Frame, Label, column, quoted_names, row
from studio.ui.widgets.highlight import Highlighter
from studio.ui.widgets.rows import Row, RowList, counted

_ROUTES: dict[Route, str] = {"owner": "Run directly", "task": "As a task", "delegate": "As a delegate"}


def tokens(count: int) -> str:
    return f"~{counted(count, 'token')}"


def view_of(sheet: FormModel, route: Route | None = None) -> ModelView:
    """By that route if the agent has it; else as its parent usually calls it."""
    project, agent = sheet.workspace.project, sheet.agent
    assert agent is not None

    def make() -> ModelView:
        routes = routes_of(project, agent.id)
        usual = routes[1] if agent.parent_id and routes[1:] else routes[0]
        return model_view(project, agent.id, route if route and route in routes else usual)

    return project.cached((view_of, agent.id, route), make)


class ModelPreview(QWidget):
    def __init__(self, sheet: FormModel) -> None:
        super().__init__()
        self._sheet = sheet
        self.route: Route | None = None
        self._view: ModelView | None = None
        self._buttons = {it: Button(title, "chip", on_click=partial(self._choose, it)) for it, title in _ROUTES.items()}
        for button in self._buttons.values():
            button.setCheckable(True)
        self._prompt_size, self._tools_size = Label("", "muted"), Label("", "muted")
        self.prompt = _Text("The assembled prompt", "markdown", 18)
        self.tools = RowList("The tools on offer")
        self._tools_frame = Frame("card", column(self.tools, margins=(1, 3, 1, 3)))
        self.schema = _Text("The tool as the model gets it", "json", 12)
        self._unknown = Label("", "small", wrap=True)
        self.setLayout(
            column(
                row(*self._buttons.values(), STRETCH, spacing=4),
                row(Label("Prompt", "strong"), self._prompt_size, STRETCH, spacing=5),
                self.prompt,
                row(Label("Tools", "strong"), self._tools_size, STRETCH, spacing=5),
                self._tools_frame,
                self.schema,
                self._unknown,
                spacing=6,
            )
        )
        self.tools.selectionModel().currentChanged.connect(self._show_tool)

    def refresh(self) -> None:
        sheet, view = self._sheet, view_of(self._sheet, self.route)
        routes = routes_of(sheet.workspace.project, sheet.agent_id)
        for route, button in self._buttons.items():
            button.setVisible(route in routes)
            button.setChecked(route == view.route)
        if view == self._view:
            return
        self._view = view
        self._prompt_size.setText(f"· {tokens(view.prompt_tokens)}")
        self._tools_size.setText(f"· {tokens(view.tokens - view.prompt_tokens)}")
        self.prompt.show_text(view.prompt)
        self.tools.set_rows([Row(tool.name, tool.name, "tool", "tool", chip=f"{tool.tokens:,}") for tool in view.tools])
        fit_rows(self.tools)
        self._tools_frame.setVisible(bool(view.tools))
        self._unknown.setText(quoted_names("\n".join(view.unknown)))
        self._unknown.setVisible(bool(view.unknown))
        self._show_tool()

    def _choose(self, route: Route) -> None:
        self.route = route
        self._sheet.changed.emit()

    def _show_tool(self) -> None:
        chosen, tools = self.tools.current, self._view.tools if self._view else ()
        tool = next((tool for tool in tools if chosen and tool.name == chosen.key), None)
        if tool:
            sent = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            self.schema.show_text(json.dumps(sent, indent=2, ensure_ascii=False))
        self.schema.setVisible(tool is not None)


class _Text(QPlainTextEdit):
    def __init__(self, name: str, language: str, lines: int) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self._text = ""
        self.setAccessibleName(name)
        self.setFont(theme.code_font(small=True))
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing())
        Highlighter(self.document(), language).first_visible_block = self.firstVisibleBlock

    def show_text(self, text: str) -> None:
        if text != self._text:
            self._text, scroll = text, self.verticalScrollBar().value()
            self.setPlainText(text)
            self.verticalScrollBar().setValue(scroll)
