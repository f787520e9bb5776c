import pytest

from tests.support.ui import wait_until


def test_a_wait_that_times_out_names_its_condition(qt_loop):
    replies = []
    with pytest.raises(AssertionError, match=r"Still False after 0 s: .*len\(replies\) == 2"):
        wait_until(lambda: len(replies) == 2, timeout=0)
