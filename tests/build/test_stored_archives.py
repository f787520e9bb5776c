"""An archive that an earlier version built opens whole. The files in stored/ are never regenerated."""

import zipfile
from pathlib import Path

import pytest

from studio.build.unpacking import unpacked
from studio.project.loading.disk import MANIFEST
from tests.support.files import split_files
from tests.support.serving import serve_process

FILES = split_files((Path(__file__).parent / "stored/archive-1.txt").read_text("utf-8"))


@pytest.fixture
def archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as file:
        for name, text in FILES.items():
            file.writestr(name, text)
    return tmp_path / "app.zip"


def test_an_archive_of_format_1_unpacks_whole_under_its_id(archive, tmp_path):
    with unpacked(archive, folder := tmp_path / "served", pytest.fail) as manifest:
        assert manifest.id == "66b6cc4b7624"
        assert [name for name, entry in manifest.files.items() if entry.data] == ["Data/café rate.txt"]
        assert {name: (folder / name).read_text("utf-8") for name in (*manifest.files, MANIFEST)} == FILES


async def test_an_archive_of_format_1_is_served(archive):
    async with serve_process(archive) as (_, caller):
        assert (await caller.turn("Your rate?"))[-1]["answer"] == "The rate is 4 €."
