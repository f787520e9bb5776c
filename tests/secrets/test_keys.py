import json
import os

import keyring
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keyring.backend import KeyringBackend

from studio.errors import StudioError
from studio.secrets.keys import Secrets, store_key


@pytest.fixture
def vault():
    class InMemory(KeyringBackend):
        priority = 0

        def get_password(self, service, name):
            return held.get(name)

        def set_password(self, service, name, value):
            held[name] = value

    held, before = {}, keyring.get_keyring()
    keyring.set_keyring(InMemory())
    yield held
    keyring.set_keyring(before)


def test_a_key_comes_from_the_environment_then_dotenv_then_the_keyring(tmp_path, vault, monkeypatch):
    secrets = Secrets(tmp_path)
    assert secrets.get("MINE") is None
    vault["MINE"] = "from-the-keyring"
    assert secrets.get("MINE") == "from-the-keyring"
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfMINE='from-dotenv' # why\r\n")
    assert secrets.get("MINE") == "from-dotenv"
    monkeypatch.setenv("MINE", "from-the-environment\n")
    assert secrets.get("MINE") == "from-the-environment"
    assert secrets.mask("from-the-keyring from-dotenv from-the-environment") == "[hidden] [hidden] [hidden]"


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "apiKey", "GH_TOKEN", "PGPASSWORD", "SECRET_KEY_BASE", "db_passwd"])
def test_a_secret_is_masked_without_having_been_looked_up(tmp_path, name):
    (tmp_path / ".env").write_text(f"{name}='pä\"ss-word'\n", encoding="utf-8")
    secrets = Secrets(tmp_path)
    assert secrets.mask('a pä"ss-word b') == "a [hidden] b"
    for escape in (True, False):
        assert secrets.mask_json(json.dumps(['pä"ss-word'], ensure_ascii=escape).encode()) == b'["[hidden]"]'


@pytest.mark.parametrize("name", ["REGION", "MAX_TOKENS", "KEYBOARD", "MONKEY", "TOKEN_URL", "KEY_FILE", "SORT_KEY"])
def test_settings_are_not_masked(tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "ordinary-value")
    monkeypatch.setenv("SHORT_KEY", "value")
    assert Secrets(tmp_path).mask("ordinary-value") == "ordinary-value"


def test_a_dotenv_that_is_not_utf8_is_named_and_kept(tmp_path):
    (tmp_path / ".env").write_text("A=1", encoding="utf-16")
    for use in (lambda: Secrets(tmp_path).get("A"), lambda: store_key(tmp_path, "A", "2")):
        with pytest.raises(StudioError, match="UTF-8"):
            use()
    assert (tmp_path / ".env").read_text(encoding="utf-16") == "A=1"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "K=new\n"),
        ("A=1", "A=1\nK=new\n"),
        ("K=\nA=1\n", "K=new\nA=1\n"),
        ("\ufeff# mine\r\n\r\nexport K = 'a # b'  # why\r\nKK=1", "\ufeff# mine\r\n\r\nexport K = new  # why\r\nKK=1"),
        ('A="x\nK=inside\n"\nnot a line\nK=1\nK=2\n', 'A="x\nK=inside\n"\nnot a line\nK=new\nK=new\n'),
    ],
)
def test_without_a_keyring_dotenv_is_edited_in_place(tmp_path, before, after):
    path = tmp_path / ".env"
    path.write_bytes(before.encode())
    assert store_key(tmp_path, "K", " new\n") == ".env"
    assert path.read_bytes() == after.encode()
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600


@given(st.text("a$'\"\\#={}", min_size=1) | st.just("a${HOME}b"))
def test_any_key_reads_back(tmp_path_factory, key):
    root = tmp_path_factory.mktemp("project")
    store_key(root, "K", key)
    assert Secrets(root).get("K") == key


def test_an_old_key_in_dotenv_does_not_shadow_the_new_one(tmp_path, vault):
    (tmp_path / ".env").write_text("A=1\n\nK=old\nB=2\n")
    secrets = Secrets(tmp_path)
    assert store_key(tmp_path, "K", "new") == "keyring"
    assert secrets.get("K") == "new"
    assert (tmp_path / ".env").read_text() == "A=1\n\nB=2\n"


@pytest.mark.parametrize(("name", "value"), [("A B", "x"), ("K", "a\nB=b"), ("K", " ")])
def test_bad_names_and_keys_are_refused(tmp_path, name, value):
    with pytest.raises(StudioError):
        store_key(tmp_path, name, value)
    assert not (tmp_path / ".env").exists()


@pytest.mark.parametrize(
    ("line", "text", "masked"),
    [
        ("DB=postgres://ops:Xk29%40sLq0@db/pk", "Xk29%40sLq0 Xk29@sLq0 ops", "[hidden] [hidden] ops"),
        ("DB=Server=db;Password=Xk29sLq0vT;User=ops", "Xk29sLq0vT", "[hidden]"),
        ("DATABASE_URL=postgres://postgres:postgres@db/pk", "postgres", "postgres"),
        ("SSH_KEY_PACKAGE=openssh-client", "openssh-client", "openssh-client"),
        ("API_KEY_STAGING=sk-plain-words", "sk-plain-words", "[hidden]"),
        ("PAGERDUTY_ROUTING_KEY=r0u71ng4r3", "r0u71ng4r3", "[hidden]"),
        ("SSH_KEY_PASSPHRASE=correct horse", "correct horse", "[hidden]"),
        ("SECRET_KEY_BASE=plain-words", "plain-words", "[hidden]"),
        ("API_KEY_2=plain-words", "plain-words", "[hidden]"),
    ],
)
def test_a_variable_holds_a_key_only_if_its_name_and_value_say_so(tmp_path, line, text, masked):
    (tmp_path / ".env").write_text(line)
    assert Secrets(tmp_path).mask(text) == masked


def test_a_password_in_an_address_of_the_environment_is_masked(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://ops:Xk29sLq0vTz8@db/pk")
    assert Secrets(None).mask(os.environ["DATABASE_URL"]) == "postgres://ops:[hidden]@db/pk"
