import os
import stat

import pytest

from studio.util.private_folder import ensure_private_folder

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_folder_is_private_and_ignored_by_git(tmp_path):
    ensure_private_folder(tmp_path / ".studio")
    assert mode_of(tmp_path / ".studio") == 0o700
    assert (tmp_path / ".studio/.gitignore").read_text() == "*\n"


def test_a_folder_that_all_could_read_becomes_private_and_keeps_its_files(tmp_path):
    folder = tmp_path / ".studio"
    folder.mkdir()
    folder.chmod(0o755)
    (folder / ".gitignore").write_text("*.db\n")
    ensure_private_folder(folder)
    assert mode_of(folder) == 0o700
    assert (folder / ".gitignore").read_text() == "*.db\n"
