"""What the model sees: the assembled prompt and the tools, for each route by which the agent can be called."""

import json
from functools import partial

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from studio.analysis.ide.model_view import ModelView, Route, model_view, routes_of
from studio.ui.form.model import FormModel
from studio.ui.form.parts import VISIBLE_ROWS
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, Frame, Label, column, quoted_names, row
from studio.ui.widgets.highlight import Highlighter
from studio.ui.widgets.rows import Row, RowList
from studio.util.wording import counted

_ROUTES: dict[Route, str] = {"owner": "Run directly", "task": "As a task", "delegate": "As a delegate"}


def tokens(count: int) -> str:
    """A token count as text, marked as an estimate."""
    return f"~{counted(count, 'token')}"


def view_of(form_model: FormModel, route: Route | None = None) -> ModelView:
    """What the model sees when the agent is called by a route. Without a valid route, its usual one is taken."""
    project = form_model.workspace.project
    agent = form_model.agent
    assert agent is not None

    def make() -> ModelView:
        routes = routes_of(project, agent.id)
        usual = routes[1] if agent.parent_id and len(routes) > 1 else routes[0]
        return model_view(project, agent.id, route if route and route in routes else usual)

    return project.cached((view_of, agent.id, route), make)


class ModelPreview(QWidget):
    """Shows the prompt and the tools that the model would get, with a button for each route."""

    def __init__(self, form_model: FormModel) -> None:
        super().__init__()
        self._form_model = form_model
        self.route: Route | None = None
        self._view: ModelView | None = None
        self._buttons = {
            route: Button(title, "chip", on_click=partial(self._choose, route)) for route, title in _ROUTES.items()
        }
        for button in self._buttons.values():
            button.setCheckable(True)
        self._prompt_size = Label("", "muted")
        self._tools_size = Label("", "muted")
        self.prompt = _ReadOnlyCode("The assembled prompt", "markdown", 18)
        self.tools = RowList("The tools on offer")
        self._tools_frame = Frame("card", column(self.tools, margins=(1, 3, 1, 3)))
        self.schema = _ReadOnlyCode("The tool as the model gets it", "json", 12)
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
        form_model = self._form_model
        view = view_of(self._form_model, self.route)
        routes = routes_of(form_model.workspace.project, form_model.agent_id)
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
        self.tools.fit_height(VISIBLE_ROWS)
        self._tools_frame.setVisible(bool(view.tools))
        self._unknown.setText(quoted_names("\n".join(view.unknown)))
        self._unknown.setVisible(bool(view.unknown))
        self._show_tool()

    def _choose(self, route: Route) -> None:
        self.route = route
        self._form_model.changed.emit()

    def _show_tool(self) -> None:
        chosen = self.tools.current
        tools = self._view.tools if self._view else ()
        tool = next((tool for tool in tools if chosen and tool.name == chosen.key), None)
        if tool:
            sent = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            self.schema.show_text(json.dumps(sent, indent=2, ensure_ascii=False))
        self.schema.setVisible(tool is not None)


class _ReadOnlyCode(QPlainTextEdit):
    def __init__(self, name: str, language: str, lines: int) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True)
        self._text = ""
        self.setAccessibleName(name)
        self.setFont(theme.code_font(small=True))
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing())
        highlighter = Highlighter(self.document(), language)
        highlighter.first_visible_block = self.firstVisibleBlock

    def show_text(self, text: str) -> None:
        if text != self._text:
            self._text = text
            scroll = self.verticalScrollBar().value()
            self.setPlainText(text)
            self.verticalScrollBar().setValue(scroll)
