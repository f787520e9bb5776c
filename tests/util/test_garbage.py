import gc

import pytest

from studio.util.garbage import collection_paused


def test_a_pause_ends_also_after_an_error():
    with pytest.raises(ImportError), collection_paused():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_a_pause_leaves_the_collector_off_if_it_was_off():
    with collection_paused():
        with collection_paused():
            pass
        assert not gc.isenabled()
