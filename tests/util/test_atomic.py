import os

import pytest

from studio.util.atomic import atomic_writer, write_atomically


def test_the_old_file_stays_until_the_block_ends(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    with atomic_writer(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"


def test_an_interrupted_write_leaves_only_the_old_file(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


@pytest.mark.skipif(os.name == "nt", reason="needs modes")
def test_a_private_file_is_never_readable_by_others(tmp_path):
    path = tmp_path / "a"
    path.touch(0o644)
    with atomic_writer(path, private=True) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    path = tmp_path / "missing/a"
    with pytest.raises(FileNotFoundError) as raised:
        write_atomically(path, b"")
    assert raised.value.filename == str(path)


def test_a_read_only_file_is_refused(tmp_path):
    path = tmp_path / "a"
    path.touch(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_atomically(path, b"new")
