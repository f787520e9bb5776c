"""Connect a model…: a provider and its key, or a server's address."""

import logging
import os
import re
from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker, QUrl
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from studio.analysis.edits.connect import connect_model, disconnect_model, dropped_settings, is_same_host, kept_settings
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.project import model_suggestions
from studio.project.definitions import LlmInterface, Settings
from studio.protocol.messages import ListModels, Probe, Reply
from studio.secrets.keys import check_key, store_key
from studio.ui.client.runs import Runs
from studio.ui.widgets import Button, Dialog, Label, quoted_names, restyle, row
from studio.ui.widgets.markdown import is_web_link
from studio.util import user_state
from studio.util.wording import counted, one_line

log = logging.getLogger(__name__)


class Provider(NamedTuple):
    """An entry of the dialog's list of providers."""

    title: str
    prefix: str  # of its litellm model strings
    models: tuple[str, ...] = ()  # suggestions; any other can be typed


_DEFAULT_ADDRESS = "http://127.0.0.1:11434/v1"
SERVER = Provider("A local server or gateway (Ollama, LM Studio, vLLM, llama.cpp)", "openai/")
PROVIDERS = (
    Provider("Anthropic", "anthropic/", tuple(model_suggestions.CLAUDE.values())),
    Provider("OpenAI", "openai/", model_suggestions.GPT),
    Provider("Google Gemini", "gemini/", model_suggestions.GEMINI),
    Provider("Mistral", "mistral/", model_suggestions.MISTRAL),
    Provider("Groq", "groq/", model_suggestions.GROQ),
    Provider("OpenRouter", "openrouter/"),
    SERVER,
    Provider("Another provider that litellm knows", ""),
)


def describe_choice(provider: Provider, model: str, address: str, key: str) -> Probe:
    """Turn the dialog's fields into a model, an address and a key. Raises StudioError for a field that is wrong."""
    model = model.strip()
    address = address.strip().rstrip("/")
    key = key.strip()
    if not model or any(map(str.isspace, model)):
        raise StudioError("Give the model's name, without spaces.")
    if key:
        check_key(key)
    model = provider.prefix + (model if provider is SERVER else model.removeprefix(provider.prefix))
    if "/" not in model:
        raise StudioError("Write the model as provider/name, such as deepseek/deepseek-flash.")
    if provider is SERVER or address:
        address = address.removesuffix("/chat/completions")
        url = QUrl(address if "://" in address else f"http://{address}")
        if not is_web_link(url.toString()) or url.userInfo():
            raise StudioError("Give the server's address, such as http://127.0.0.1:11434/v1, without a password.")
        if provider is SERVER:
            url.setPath(url.path() or "/v1")
        # The keyring is shared by all projects, so a server's key is named after that server.
        variable = _variable(f"SERVER_{url.authority()}") if key else None
        return Probe(model, url.toString(), variable, key or None)
    variable = _variable(model.partition("/")[0])
    if key and os.environ.get(variable, key) != key:  # the environment is asked first, and would win
        variable = f"STUDIO_{variable}"
    return Probe(model, None, variable if key else None, key or None)


def _variable(owner: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", f"{owner}_API_KEY".upper())


class ConnectDialog(Dialog):
    """Lets the user choose and test a model, and saves it as an LLM interface."""

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        runs: Runs,
        name: str,
        current: LlmInterface | None,
        settings: Settings | None,
    ) -> None:
        """`settings` are those of the agent whose requests Test imitates."""
        super().__init__(parent, "Connect a model", "Connect")
        self._workspace = workspace
        self._runs = runs
        self._name = name
        self._current = current
        self._settings = settings
        self._testing: int | None = None
        self._listing: int | None = None
        self.setMinimumWidth(520)
        self.provider = QComboBox()
        self.provider.addItems([provider.title for provider in PROVIDERS])
        self._with_address = {SERVER}  # the providers that show the address
        self.address = QLineEdit()
        self.model = QComboBox(editable=True)
        self.key = QLineEdit(echoMode=QLineEdit.EchoMode.Password)
        self.losses = Label(tone="warning", wrap=True)
        self.outcome = Label(wrap=True)
        self.outcome.setMinimumHeight(self.fontMetrics().lineSpacing() * 3)
        self.test_button = Button("Test", on_click=self._test)
        self.list_button = Button("List models", on_click=self._list_models)
        self.buttons.insertWidget(0, self.test_button)
        about = f"It becomes “{name}” in studio.local.yaml, which is yours alone and stays out of git."
        try:
            if disconnect_model(self._workspace.project, name):
                self.buttons.insertWidget(1, Button("Disconnect", on_click=self._disconnect))
                about += " Disconnect goes back to what studio.yaml says, such as the scripted model."
        except (StudioError, OSError) as error:  # Connect tells the user what is wrong with the file
            log.debug("Cannot offer Disconnect: %s", type(error).__name__)
        self.body.addWidget(Label(about, "muted", wrap=True))
        self.add_field("Provider", self.provider)
        labels = set(self.findChildren(Label))
        self.add_field("Address", self.address, "of an OpenAI-compatible API")
        self._address_title, self._address_hint = (label for label in self.findChildren(Label) if label not in labels)
        self.add_field("Model", self.model)
        self.body.removeWidget(self.model)  # to put the button beside it
        model_row = row(self.model, self.list_button)
        model_row.setStretchFactor(self.model, 1)
        self.body.addLayout(model_row)
        self.add_field("Key", self.key, "kept in the system keyring, or in .env where there is none")
        self.body.addWidget(self.losses)
        self.body.addWidget(self.outcome)
        self.provider.currentIndexChanged.connect(self._show_provider)
        self.provider.activated.connect(self._list_if_server)  # only the user's own choice, never the filling in
        self.address.textChanged.connect(self._forget_list)
        for changed in (self.address.textChanged, self.model.currentTextChanged, self.key.textChanged):
            changed.connect(self._follow_fields)
        self.finished.connect(self._forget_test)
        self.finished.connect(self._forget_list)
        self._show_provider()
        if current and current.model:
            self._fill_in(current.model, current.api_base)
        self.provider.setFocus()

    def accept(self) -> None:
        try:
            choice = self._choice()
            shown_warning = self.losses.text()
            self._show_dropped_settings()
            if self.losses.text() not in ("", shown_warning):  # the file has changed under the dialog
                return
            change = connect_model(self._workspace.project, self._interface(choice))
            self._workspace.apply(change)  # first: it hides .env from git
            if choice.key and choice.api_key_env:
                store_key(self._workspace.root, choice.api_key_env, choice.key)
        except (StudioError, OSError) as error:
            self._show_outcome(str(error), "error")
        else:
            self._runs.warm_up()
            super().accept()

    def _disconnect(self) -> None:
        try:
            if change := disconnect_model(self._workspace.project, self._name):
                self._workspace.apply(change)
        except (StudioError, OSError) as error:
            self._show_outcome(str(error), "error")
        else:
            super().accept()

    def _fill_in(self, model: str, address: str | None) -> None:
        served = address and model.startswith(SERVER.prefix)
        provider = SERVER if served else next(known for known in PROVIDERS if model.startswith(known.prefix))
        if address:
            self._with_address.add(provider)
        self.provider.setCurrentIndex(PROVIDERS.index(provider))
        self._show_provider()
        self.model.setCurrentText(model.removeprefix(provider.prefix))
        self.address.setText(address or "")

    def _show_provider(self) -> None:
        provider = PROVIDERS[self.provider.currentIndex()]
        self.model.clear()
        self.model.clearEditText()  # which `clear` leaves when the list was empty
        self.model.addItems(provider.models)
        restyle(self.model, variant="" if provider.models else "field")
        if editor := self.model.lineEdit():
            editor.setPlaceholderText("The model's name" if provider.prefix else "provider/name")
        self.key.clear()  # one provider's key must not go to another
        self.key.setPlaceholderText(
            "Only if the server needs one" if provider is SERVER else "Paste it here, unless it is already set"
        )
        self.address.setPlaceholderText(_DEFAULT_ADDRESS if provider is SERVER else "The provider's own")
        for widget in (self._address_title, self.address):
            widget.setVisible(provider in self._with_address)
        self._address_hint.setVisible(provider is SERVER)
        self.list_button.setVisible(provider is SERVER)
        self._forget_list()
        self._follow_fields()

    def _follow_fields(self) -> None:
        self._forget_test()
        self._show_dropped_settings()

    def _show_dropped_settings(self) -> None:
        dropped: list[str] = []
        try:
            dropped = dropped_settings(self._workspace.project, self._interface(self._choice()))
        except (StudioError, OSError) as error:  # Connect tells the user what is wrong
            log.debug("Cannot list the dropped settings: %s", type(error).__name__)
        self.losses.setText(
            f"Connect drops what was set for the present model: {', '.join(dropped)}." if dropped else ""
        )
        self.losses.setVisible(bool(dropped))
        if dropped:  # a dialog does not grow for a label that wraps
            width = self.body.geometry().width() or self.minimumWidth()
            self.losses.setMinimumHeight(self.losses.heightForWidth(width))

    def _interface(self, choice: Probe) -> LlmInterface:
        return LlmInterface(self._name, choice.model, None, choice.api_base, choice.api_key_env)

    def _choice(self, model: str | None = None) -> Probe:
        """Read the fields, with `model` in place of the one that is typed."""
        provider = PROVIDERS[self.provider.currentIndex()]
        address = self.address.text().strip() if provider in self._with_address else ""
        if provider is SERVER and not address:
            address = _DEFAULT_ADDRESS
        choice = describe_choice(provider, model or self.model.currentText(), address, self.key.text())
        current = self._current
        if current is None:
            return choice
        if address == current.api_base:  # as it is written, not as it would be completed
            choice.api_base = address
        same_host = is_same_host(current.model, current.api_base, self._interface(choice))
        # A project that is not trusted does not get to say which of the user's keys goes to its address.
        if same_host and not choice.key and user_state.is_trusted(self._workspace.root):
            choice.api_key_env = current.api_key_env
        return choice

    def _test(self) -> None:
        try:
            choice = self._choice()
            is_trusted = user_state.is_trusted(self._workspace.root)
            kept = kept_settings(self._workspace.project, self._interface(choice), only_portable=not is_trusted)
        except (StudioError, OSError) as error:
            self._show_outcome(str(error), "error")
        else:
            choice.params = kept.params
            choice.transport = kept.transport
            if self._settings:
                choice.thinking = self._settings.thinking
                choice.use_cache = self._settings.use_cache
            self._show_outcome(f"Asking {choice.model}…", "muted")
            self._testing = self._runs.call(choice, self._tested)

    def _tested(self, reply: Reply) -> None:
        if reply.number == self._testing:
            self._show_outcome(reply.error or reply.text, "error" if reply.error else "fine")

    def _list_if_server(self) -> None:
        if PROVIDERS[self.provider.currentIndex()] is SERVER:
            self._list_models()

    def _list_models(self) -> None:
        try:
            choice = self._choice(model="any")
        except StudioError as error:
            self._show_outcome(str(error), "error")
        else:
            self._forget_test()
            self._show_outcome(f"Asking {choice.api_base} for its models…", "muted")
            command = ListModels(choice.api_base or "", choice.api_key_env, choice.key)
            self._listing = self._runs.call(command, self._listed)

    def _listed(self, reply: Reply) -> None:
        if reply.number != self._listing:
            return
        if reply.error:
            self._show_outcome(reply.error, "error")
            return
        models = reply.value
        typed = self.model.currentText()
        with QSignalBlocker(self.model):  # the outcome of a test still holds while the name stays
            self.model.clear()
            self.model.addItems(models)
            self.model.setCurrentText(typed)
        restyle(self.model, variant="" if models else "field")
        if models and not typed:
            self.model.setCurrentText(models[0])
        if self._testing is None:
            found = f"The server has {counted(len(models), 'model')}." if models else "The server has no model yet."
            self._show_outcome(found, "muted")

    def _forget_list(self) -> None:
        self._listing = None

    def _forget_test(self) -> None:
        self._testing = None
        self._show_outcome("Test sends one short request.", "muted")

    def _show_outcome(self, text: str, tone: str) -> None:
        self.outcome.setText(quoted_names(one_line(text, 400)))
        restyle(self.outcome, tone=tone)
