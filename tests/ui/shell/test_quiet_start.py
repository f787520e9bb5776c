"""Opening a project and looking through it writes nothing and contacts nobody."""

import os

from studio.protocol.messages import WarmUp
from studio.util import user_state
from tests.support.ui import DESK, click, finish, press, wait_until

# Every process that the window starts notes each attempt to use the network, and makes none.
WATCH = """
import os, sys
def note(text):
    with open(os.path.join(os.path.dirname(__file__), "seen.txt"), "a") as file:
        print(text, file=file)
def watch(event, arguments):
    if event == "import" and arguments[0] == "litellm":
        note("litellm")
    if event == "socket.getaddrinfo" or event == "socket.connect" and os.name != "nt":
        note(event)
        raise OSError("offline")
sys.addaudithook(watch)
"""


def test_the_worker_warms_litellm_up_without_the_network(open_window, root, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (root / "studio.yaml").write_text("llm_interfaces: {default: {model: anthropic/claude-sonnet-4-5}}")
    user_state.trust_project(root)
    replies = []
    open_window(root).runs.call(WarmUp(), replies.append)
    assert wait_until(lambda: replies, 90)[0].error is None
    assert set((tmp_path / "seen.txt").read_text().split()) == {"litellm"}


def test_opening_every_file_in_both_views_and_saving_writes_none(open_window, root):
    def state():
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}

    for path, (data, _) in state().items():
        path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b" \r\n", 2).rstrip())
    before = state()
    window = open_window(root)
    for view in ("Tree", "Source"):
        window.navigator.open_location(DESK)
        click(window, view)
        for path in before:
            window.navigator.open_location(path.relative_to(root).as_posix())
            press(window, "Ctrl+S")
    finish(window.leave())
    assert state() == before
