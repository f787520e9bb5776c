"""Where a key is, when the system has a keyring."""

import keyring
import pytest

from studio.secrets.key_places import key_place, remove_key, store_for_flows
from studio.secrets.keys import store_key


@pytest.fixture(autouse=True)
def system_keyring(monkeypatch):
    stored = {}
    monkeypatch.setattr(keyring, "get_password", lambda service, name: stored.get(name))
    monkeypatch.setattr(keyring, "set_password", lambda service, name, value: stored.update({name: value}))
    monkeypatch.setattr(keyring, "delete_password", lambda service, name: stored.pop(name))


def test_removing_a_projects_own_key_leaves_the_one_that_all_projects_share(tmp_path):
    store_key(tmp_path, "SHOP_TOKEN", "shared")
    store_for_flows(tmp_path, "SHOP_TOKEN", "own")
    assert key_place(tmp_path, "SHOP_TOKEN") == ".env"
    remove_key(tmp_path, "SHOP_TOKEN")
    assert key_place(tmp_path, "SHOP_TOKEN") == "keyring"
    remove_key(tmp_path, "SHOP_TOKEN")
    assert key_place(tmp_path, "SHOP_TOKEN") is None


def test_the_environment_wins_over_a_stored_key(tmp_path, monkeypatch):
    store_for_flows(tmp_path, "SHOP_TOKEN", "own")
    monkeypatch.setenv("SHOP_TOKEN", "exported")
    assert key_place(tmp_path, "SHOP_TOKEN") == "environment"
