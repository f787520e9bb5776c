import json
import os
import zipfile
from hashlib import sha256

import pytest

from studio.build import archive as archive_format
from studio.build.unpacking import unpacked
from studio.errors import StudioError
from studio.project.loading.disk import MANIFEST
from tests.support.files import write_files


class Host:
    def __init__(self, folder):
        self.archive, self.folder, self.told = folder / "app.zip", folder / "served", []

    def pack(self, files, version=1):
        entries = {
            name: {"sha256": sha256(text.encode()).hexdigest(), "size": len(text), "data": name.startswith("Data/")}
            for name, text in files.items()
        }
        with zipfile.ZipFile(self.archive, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
            archive.writestr(MANIFEST, json.dumps({"format": version, "studio": "0", "files": entries}))

    def open(self):
        return unpacked(self.archive, self.folder, self.told.append)

    def deploy(self, files=None):
        if files is not None:
            self.pack(files)
        with self.open():
            paths = {path.relative_to(self.folder).as_posix(): path for path in self.folder.rglob("*")}
        return {
            name: path.read_text()
            for name, path in paths.items()
            if path.is_file() and not name.startswith((".studio", MANIFEST))
        }


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_a_redeploy_replaces_the_project_and_keeps_what_the_server_made(host):
    host.deploy({"a.py": "1", "edited.py": "1", "old/gone.py": "1", "Data/live": "1", "Data/rates": "1"})
    write_files(host.folder, "=== .env\nkey\n=== Data/live\norders\n=== Data/new\nmade\n=== edited.py\nmine\n")
    kept = {".env": "key\n", "Data/live": "orders\n", "Data/new": "made\n"}
    second = {"a.py": "2", "edited.py": "1", "Data/live": "2", "Data/rates": "2"}
    assert host.deploy(second) == second | kept
    assert not (host.folder / "old").exists()
    assert [path.read_text() for path in host.folder.glob(".studio/replaced/*/edited.py")] == ["mine\n"]
    assert [line.split()[0] for line in host.told] == ["Data/live", "edited.py"]
    assert host.deploy() == second | kept
    assert host.deploy({"a.py": "3"}) == {"a.py": "3"} | kept


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "{outside}", "C:/x", "..\\x", "a/./b", "nul", ".env", ".studio/history.db", "A"]
)
def test_an_entry_cannot_leave_its_place(host, tmp_path, name):
    with pytest.raises(StudioError):
        host.deploy({"a": "1", name.format(outside=tmp_path / "x"): "1"})
    assert list(tmp_path.iterdir()) == [host.archive]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_link_in_the_folder_is_not_written_through(host, tmp_path):
    host.deploy({"a": "1"})
    (host.folder / "out").symlink_to(tmp_path)
    with pytest.raises(StudioError, match="not a place"):
        host.deploy({"out/x": "1"})


def test_a_script_can_be_run(host):
    host.deploy({"server.sh": "#!/bin/sh"})
    assert os.access(host.folder / "server.sh", os.X_OK)


def test_a_newer_format_is_refused(host):
    host.pack({}, version=2)
    with pytest.raises(StudioError, match=r"newer Subagent Studio \(format 2"):
        host.deploy()


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_BYTES"])
def test_sizes_are_limited(host, monkeypatch, limit):
    monkeypatch.setattr(archive_format, limit, 1)
    with pytest.raises(StudioError, match="the limits are"):
        host.deploy({"a": "1", "b": "1"})


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data.replace(b"second", b"sec0nd"), lambda data: b"text"]
)
def test_a_damaged_archive_changes_nothing(host, damage):
    host.deploy({"a": "1", "b": "1"})
    host.pack({"a": "2", "b": "second"})
    host.archive.write_bytes(damage(host.archive.read_bytes()))
    with pytest.raises(StudioError, match="damaged"):
        host.deploy()
    assert (host.folder / "a").read_text() == "1"


def test_files_that_no_build_wrote_are_not_overwritten(host):
    write_files(host.folder, "=== a\nmine\n")
    with pytest.raises(StudioError, match="already holds a"):
        host.deploy({"a": "1"})


def test_files_are_not_changed_under_a_running_server(host):
    host.pack({"a": "1"})
    with host.open():
        assert host.deploy() == {"a": "1"}
        with pytest.raises(StudioError, match="Another server"):
            host.deploy({"a": "2"})
    assert host.deploy() == {"a": "2"}
