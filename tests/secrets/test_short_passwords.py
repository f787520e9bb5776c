import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.models.masked_stream import MaskedStream
from studio.secrets.keys import Secrets
from studio.secrets.redaction import FieldValues, Masker
from tests.support.provider import call, chunks, delta, ending

KEY = "sk-4f9Xq2LmZ7"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / ".env").write_text(f"DB_PASSWORD=abc\nCACHE_URL=redis://:1234@cache\nMY_API_KEY={KEY}\nJWT_SECRET=testing")
    return Secrets(root)


@pytest.fixture
def nothing_in_the_environment(monkeypatch):
    monkeypatch.setattr("studio.secrets.keys.may_hold_a_key", lambda name: False)


@pytest.mark.parametrize("name", ["CACHE_KEY", "SHARD_KEY", "API_KEY", "JWT_SECRET", "TOKEN_MODE", "DB_PASSWORD"])
@pytest.mark.parametrize("word", ["production", "Development", "PRODUCTION"])
def test_an_ordinary_word_is_not_masked_whatever_variable_holds_it(monkeypatch, name, word):
    monkeypatch.setenv(name, word)
    secrets = Secrets(None)
    secrets.get(name)
    assert secrets.mask(f"sort by date in {word}") == f"sort by date in {word}"


@pytest.mark.parametrize("line", ["CACHE_KEY=production", "SHARD_KEY=user-profile-v2", "SHOW_PASSWORD=false"])
def test_a_setting_is_not_masked_even_beside_its_name(tmp_path, line):
    (tmp_path / ".env").write_text(line)
    assert Secrets(tmp_path).mask(line) == line


@pytest.mark.parametrize(
    "form",
    [
        "postgres://u:%s@h",
        "DB_PASSWORD=%s",
        "export db_password='%s'",
        "password: %s.",
        "Server=h;Pwd=%s;User=u",
        '{"password": "%s"}',
        r'"{\"dbPassword\":\"%s\"}"',
        "{'DB_PASSWORD': '%s'}",
        "**Password:** `%s`",
    ],
)
@pytest.mark.parametrize("password", ["abc", "1234"])
def test_a_short_password_is_masked_in_its_address_and_beside_its_name(secrets, form, password):
    text, masked = form % password, form % "[hidden]"
    assert secrets.mask(text) == masked
    assert json.loads(secrets.mask_json(json.dumps([text]).encode())) == [masked]


@pytest.mark.parametrize("text", ["the abc of it", "password: abcd", "bypass: abc", "://abc:x@abc", "http://h:1234/"])
def test_a_short_password_is_not_masked_elsewhere(secrets, text):
    assert secrets.mask(text) == text


def test_members_of_objects_are_masked_in_results_and_in_exports(secrets):
    value = {"password": "abc", "a": [{"pwd": 1234, "JWT_SECRET": "testing"}], "user": "abc", "passwd": 12345}
    masked = value | {"password": "[hidden]", "a": [{"pwd": "[hidden]", "JWT_SECRET": "[hidden]"}]}
    assert json.loads(secrets.mask_json(json.dumps(value).encode())) == masked
    sent_to_a_process = pickle.loads(pickle.dumps(secrets.short_passwords.mask))
    assert Masker(FieldValues(()), (), sent_to_a_process).data(value) == masked


PARTS = ["password: ", "DB_PASSWORD=", "://u:", "abc", "ab", "1234", "@", " ", "d", "s", KEY, "testing", '"']


@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), st.integers(1, 9))
def test_text_in_pieces_is_masked_like_the_whole(secrets, text, size):
    stream = MaskedStream(secrets)
    shown = [stream.add(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(shown) + stream.finish() == secrets.mask(text)


def test_a_reply_that_breaks_off_at_a_password_does_not_show_it(secrets):
    stream = MaskedStream(secrets)
    assert stream.add("postgres://u:abc") + stream.break_off() == "postgres://u:"


async def test_a_streamed_reply_has_its_short_password_masked(harness):
    (harness.root / ".env").write_text("DB_PASSWORD=abc")
    harness.agents(main="")
    harness.respond(main=chunks(*(delta(content=letter) for letter in "abc: postgres://u:abc@h"), *ending()))
    assert (await harness.run()).answer == "abc: postgres://u:[hidden]@h"


@pytest.mark.parametrize("value", ["[hidden]", "sort in [hidden]", [{"a": ["x[hidden]"]}], {"[hidden]": 1}])
def test_a_mask_is_found_at_any_depth_of_an_argument(secrets, value):
    assert secrets.masked_argument({"plain": [1, None, "hidden"], "other": value}) == "other"


def test_a_project_with_nothing_to_mask_may_use_the_text_of_the_mask(nothing_in_the_environment):
    assert Secrets(None).masked_argument({"selector": "[hidden]"}) is None


async def test_a_query_with_a_mask_does_not_run(harness):
    (harness.root / ".env").write_text(f"MY_API_KEY={KEY}")
    (harness.root / "data.db").touch()
    harness.agents(main="tools: [query]\nsettings: {database: data.db}")
    harness.respond(main=[call("query", sql="[hidden]"), "Done"])
    (step,) = harness.steps(await harness.run(), "query")
    assert step.error.startswith("Nothing ran, because “sql”")


async def test_a_flow_gets_an_ordinary_word_and_never_a_mask_inside_a_text(harness):
    (harness.root / ".env").write_text(f"CACHE_KEY=production\nMY_API_KEY={KEY}")
    harness.flows("def write(lines: list[str]):\n    _log(lines[0])")
    harness.agents(main="tools: [write]")
    harness.respond(
        main=[call("write", lines=["sort in production"]), call("write", lines=[f"use {KEY} here"]), "Done"]
    )
    done = await harness.run()
    assert harness.log == ["sort in production"]
    assert [step.span.status for step in harness.steps(done, "write")] == ["done", "failed"]


@pytest.mark.parametrize("name", ["ENCRYPTION_KEY", "SIGNING_KEY", "APP_KEY"])
@pytest.mark.parametrize("phrase", ["correct-horse-battery-staple", "my_super_secret_key"])
def test_a_key_made_of_several_words_is_masked_everywhere(tmp_path, name, phrase):
    (tmp_path / ".env").write_text(f"{name}={phrase}")
    assert Secrets(tmp_path).mask(f"It is {phrase}.") == "It is [hidden]."


@pytest.mark.parametrize("value", ["blue-giraffe", "giraffe"])
def test_a_signing_key_is_never_taken_for_a_setting(tmp_path, value):
    (tmp_path / ".env").write_text(f"SIGNING_KEY={value}")
    assert Secrets(tmp_path).mask(f"SIGNING_KEY={value}") == "SIGNING_KEY=[hidden]"


@given(st.lists(st.sampled_from([*PARTS, "/", "\n", "_"]), max_size=8).map("".join))
def test_text_inside_json_is_masked_like_plain_text(secrets, text):
    assert json.loads(secrets.mask_json(json.dumps([text]).encode())) == [secrets.mask(text)]
