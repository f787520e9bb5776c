import warnings

import pytest

from studio.models import client
from tests.models.asking import Asker


@pytest.fixture(autouse=True)
def litellm_warnings():
    """litellm silences these when it is imported, and pytest undoes that for each test."""
    warnings.filterwarnings("ignore", message="Accessing the .* attribute on the instance|Pydantic serializer")


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(client, "FIRST_BACKOFF", 0.001)


@pytest.fixture(params=["direct", "native", "litellm"])
def ask(request, provider, tmp_path):
    return Asker(tmp_path, model="openai/fake", api_base=provider.url, transport=request.param)


@pytest.fixture
def ask_directly(provider, tmp_path):
    return Asker(tmp_path, model="openai/fake", api_base=provider.url, transport="direct")


@pytest.fixture
def hosted(provider, tmp_path, monkeypatch):
    """Asks `anthropic/…` and `openai/…` without an `api_base`, and reaches the fake provider."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_BASE", provider.url.removesuffix("/v1"))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "sk-for-the-fake-provider")
    return Asker(tmp_path, model="anthropic/claude-sonnet-5-5", transport="native")
