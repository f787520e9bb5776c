from pathlib import Path

import pytest

from scripts.check_lock import gaps, locked_versions


@pytest.fixture
def locked():
    return locked_versions((Path(__file__).parents[1] / "requirements.lock").read_text())


def test_the_lock_has_all_that_mcp_needs(locked):
    assert list(gaps(["mcp"], locked)) == []


def test_a_package_that_only_an_extra_needs_is_missed(locked):
    del locked["cryptography"]
    assert list(gaps(["pyjwt"], locked)) == []
    [gap] = gaps(["pyjwt[crypto]"], locked)
    assert gap.startswith("pyjwt needs cryptography")


def test_a_pin_outside_the_range_is_found(locked):
    assert list(gaps(["pyyaml>=99"], locked)) == [f"the project needs pyyaml>=99, but the lock has {locked['pyyaml']}."]
