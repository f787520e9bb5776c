"""`studio [PROJECT]`, as a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from studio.cli import main
from studio.util import user_state
from tests.support.ui import DESK

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display and libraries")

# Opens the window, reports on it once it is ready, and closes it.
OPEN_AND_CLOSE = """
import sys
from studio.ui.shell.window import MainWindow
sys.addaudithook(lambda event, _: print("network") if event in ("socket.connect", "socket.getaddrinfo") else None)
show = MainWindow.show
def show_and_close(window):
    def leave():
        if window.ready:
            window.actions.refreshed.disconnect(leave)
            print(window.workspace.root.name, window.editors.current.buffer.text[:14].strip(), "litellm" in sys.modules)
            window.close()
    window.actions.refreshed.connect(leave)
    show(window)
MainWindow.show = show_and_close
"""


def studio(*words, before="", **settings):
    environment = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    code = f"{before}\nimport sys, studio.cli\nsys.exit(studio.cli.main())"
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, env=environment | settings, capture_output=True, encoding="utf-8", check=False)


def test_the_first_start_opens_the_example_offline_and_later_ones_the_last_project(root):
    first = studio(before=OPEN_AND_CLOSE, QT_QPA_PLATFORM="offscreen")
    assert first.returncode == 0
    assert first.stdout.split()[0] == "banking-demo"
    assert first.stdout.split()[-1] == "False"
    assert "network" not in first.stdout
    assert "Traceback" not in first.stderr

    Path(root, DESK).write_bytes("# 漢字 😀        \ndescription: x\n".encode())
    Path(root, "post/AI/Agents/courier/agent.yaml").unlink()
    user_state.remember_project(root)
    plain_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    later = studio(before=OPEN_AND_CLOSE, QT_QPA_PLATFORM="offscreen", **plain_locale)
    assert later.returncode == 0
    assert later.stdout == "shop # 漢字 😀 False\n"


# Types into the first tab, and dies once the draft is stored.
TYPE_AND_DIE = """
import os
from studio.analysis.workspace.drafts import Drafts
from studio.ui.shell.window import MainWindow
store, show = Drafts._store, MainWindow.show
Drafts._store = lambda *arguments: (store(*arguments), os._exit(9))
def show_and_type(window):
    window.editors.switched.connect(lambda: window.editors.current.editor.insertPlainText("[draft "))
    show(window)
MainWindow.show = show_and_type
"""


@pytest.mark.parametrize("changed_since", [False, True])
def test_a_draft_survives_a_crash(root, open_window, changed_since):
    saved = (root / DESK).read_text()
    assert studio(root, before=TYPE_AND_DIE, QT_QPA_PLATFORM="offscreen").returncode == 9
    if changed_since:
        (root / DESK).write_text("description: Newer")
    buffer = open_window(root).editors.current.buffer
    assert buffer.text == f"[draft {saved}"
    assert buffer.dirty is True
    assert buffer.conflict == "changed" * changed_since
    assert not open_window(root).editors.current.buffer.dirty  # the first window still holds it


@linux_only
def test_without_a_display_the_example_runs_in_the_terminal():
    result = studio()
    assert result.returncode == 0
    assert "no display" in result.stderr
    assert "task" in result.stdout


@linux_only
def test_without_a_display_a_project_gets_its_own_commands(root):
    result = studio(root)
    assert result.returncode == 1
    assert result.stdout == ""
    assert f"studio run {root} store/desk\n" in result.stderr


@linux_only
@pytest.mark.parametrize(
    ("library", "debian", "fedora"),
    [("libEGL.so.1", "libegl1", "libglvnd-egl"), ("libxcb-cursor.so.0", "libxcb-cursor0", "xcb-util-cursor")],
    ids=["at import", "in the plugin"],
)
def test_a_missing_library_is_named_with_its_packages(root, tmp_path, library, debian, fedora):
    (tmp_path / library).touch()  # found first, and it cannot be loaded
    result = studio(root, QT_QPA_PLATFORM="xcb", LD_LIBRARY_PATH=str(tmp_path))
    assert result.returncode == 1
    assert debian in result.stderr.partition("apt install")[2]
    assert fedora in result.stderr.partition("dnf install")[2]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("words", [["valdiate"], ["valdiate", ".", "--strict"]])
def test_a_mistyped_command_suggests_the_nearest_one(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert "Did you mean `studio validate`?" in capsys.readouterr().err
