"""A refresh notices every change of the environment."""

from studio.secrets.keys import Secrets
from studio.secrets.mask import MASK


def test_a_new_variable_and_a_new_value_are_both_masked_after_a_refresh(monkeypatch):
    secrets = Secrets(None)
    for key in ("sk-first-4f9a8b7c6d5e", "sk-later-1a2b3c4d5e6f"):
        monkeypatch.setenv("SHOP_API_KEY", key)
        secrets.refresh()
        assert secrets.mask(key) == MASK
