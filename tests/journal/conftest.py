from contextlib import closing

import pytest

from studio.journal.store import Journal


@pytest.fixture
def journal(tmp_path):
    with closing(Journal.of(tmp_path)) as journal:
        yield journal
