"""The form's Tools section: an agent's flows, APIs, MCP servers and search, with the buttons of the workbench."""

from collections.abc import Callable
from functools import partial

from studio.project.schema.fields import AGENT
from studio.ui.form.fields import FieldGroup
from studio.ui.form.model import FormModel
from studio.ui.form.parts import FlowFrame
from studio.ui.widgets import Button


class ToolFields(FieldGroup):
    """The keys that give an agent tools, above a line of buttons."""

    def __init__(self, form_model: FormModel, names: tuple[str, ...]) -> None:
        super().__init__(form_model, (), AGENT, names, "brief")
        workbench = form_model.services.workbench
        buttons = FlowFrame(framed=False)
        buttons.arrange(
            [
                self._button("Try…", workbench.try_tool),
                self._button("Add MCP Server…", workbench.connect_mcp),
                self._button("Add API…", workbench.connect_api),
                self._button("Keys…", lambda agent_id: workbench.show_keys()),
            ]
        )
        self._parts.addWidget(buttons)

    def _button(self, title: str, open_dialog: Callable[[str], object]) -> Button:
        def clicked() -> None:
            self.form_model.services.actions.call(partial(open_dialog, self.form_model.agent_id))

        button = Button(title, "chip", on_click=clicked)
        button.setProperty("tone", "accent")
        return button
