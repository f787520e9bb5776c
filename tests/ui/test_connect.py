import pytest

from studio.errors import StudioError
from studio.journal.messages import Probe
from studio.ui.running.connect import PROVIDERS, SERVER, describe_choice

ANTHROPIC, OTHER = PROVIDERS[0], PROVIDERS[-1]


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
