import json

import pytest

from studio.errors import StudioError
from studio.protocol.messages import Probe
from studio.ui.chat.connect import PROVIDERS, SERVER, describe_choice
from tests.support.provider import Provider, fail
from tests.support.ui import click, dialog, shown_dialog, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, wait_for_turn

ANTHROPIC = PROVIDERS[0]
OTHER = PROVIDERS[-1]


@pytest.mark.parametrize(
    "typed", ["localhost:1234", " http://localhost:1234/v1/ ", "HTTP://localhost:1234/v1/chat/completions"]
)
def test_an_address_is_read_as_people_type_it(typed):
    assert describe_choice(SERVER, "small", typed, "") == Probe("openai/small", "http://localhost:1234/v1")


def test_a_server_key_is_named_after_its_server():
    assert describe_choice(SERVER, "small", "127.0.0.1:81", "abc").api_key_env == "SERVER_127_0_0_1_81_API_KEY"


def test_a_typed_key_is_not_shadowed_by_the_environment(monkeypatch):
    assert describe_choice(ANTHROPIC, "anthropic/x", "", " new ") == Probe(
        "anthropic/x", None, "ANTHROPIC_API_KEY", "new"
    )
    monkeypatch.setenv("ANTHROPIC_API_KEY", "old")
    assert describe_choice(ANTHROPIC, "x", "", "new").api_key_env == "STUDIO_ANTHROPIC_API_KEY"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ((ANTHROPIC, " ", "", ""), "model's name"),
        ((ANTHROPIC, "x", "", "two words"), "holds a space"),
        ((OTHER, "bare", "", ""), "provider/name"),
        ((SERVER, "x", "ftp://localhost", ""), "server's address"),
        ((SERVER, "x", "http://me:secret@localhost", ""), "without a password"),
    ],
)
def test_a_wrong_field_is_named(fields, cause):
    with pytest.raises(StudioError, match=cause):
        describe_choice(*fields)


@pytest.fixture
def open_dialog(open_window, tmp_path, provider):
    def open_(interfaces):
        lead = "=== AI/Agents/lead/agent.yaml\nsystem_prompt: Lead.\nsettings: {max_retries: 0}"
        root = trusted_project(tmp_path, provider, lead)
        (root / "studio.yaml").write_text(f"llm_interfaces: {json.dumps(interfaces)}")
        window = open_window(root)
        window.actions.trigger("run.connect")
        return window, dialog()

    return open_


def connect(form):
    click(form, "Connect")
    wait_until(lambda: not shown_dialog())


def served(provider, **settings):
    return {"model": "openai/fake", "api_base": provider.url, **settings}


def test_a_new_key_keeps_the_fallback_and_the_headers(open_dialog, provider):
    provider.respond = lambda request: fail(500, "Down")
    with Provider(lambda request: "From the spare") as spare:
        default = served(provider, fallback=["spare"], params={"extra_headers": {"X-Team": "blue"}})
        window, form = open_dialog({"default": default, "spare": served(spare)})
        form.key.setText("sk-planted-key")
        assert form.losses.isHidden()
        connect(form)
        send_message(window, "Go")
        assert wait_for_turn(window, "done").answer.source == "From the spare"
    headers = provider.requests[0].headers
    assert headers["X-Team"] == "blue"
    assert headers["Authorization"] == "Bearer sk-planted-key"


def test_another_host_gets_no_header_or_key_and_the_dialog_says_so_first(open_dialog, provider, monkeypatch):
    monkeypatch.setenv("OLD_KEY", "sk-planted-key")
    params = {"temperature": 0, "extra_headers": {"X-Team": "blue"}}
    window, form = open_dialog({"default": served(provider, api_key_env="OLD_KEY", params=params)})
    with Provider(lambda request: "Hello") as other:
        form.address.setText(other.url)
        assert form.losses.isVisible()
        assert form.losses.text().endswith(": api_key_env, params.extra_headers.")
        connect(form)
        send_message(window, "Go")
        wait_for_turn(window, "done")
    (request,) = other.requests
    assert "X-Team" not in request.headers
    assert "Authorization" not in request.headers
    assert request.body["temperature"] == 0


@pytest.mark.parametrize("model", ["anthropic/x", "ollama_chat/x", "openai/x"])
def test_any_providers_own_address_is_shown_and_kept_as_written(open_dialog, model):
    window, form = open_dialog({"default": {"model": model, "api_base": "http://127.0.0.1:9"}})
    assert form.address.isVisible()
    form.key.setText("sk-planted-key")
    connect(form)
    now = window.workspace.fresh().team.config.interface("default")
    assert now.model == model
    assert now.api_base == "http://127.0.0.1:9"
    assert now.api_key_env == "SERVER_127_0_0_1_9_API_KEY"
