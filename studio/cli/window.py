"""`studio [PROJECT]`: open the window, or show what it would do where there is no display."""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

from studio.cli import COMMANDS, EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history, history_url
from studio.util import user_state
from studio.util.garbage import collection_paused


class _Library(NamedTuple):
    file: str
    debian_package: str
    fedora_package: str


# What Qt and its X11 plugin load from the system.
LIBRARIES = (
    _Library("libGL.so.1", "libgl1", "libglvnd-glx"),
    _Library("libEGL.so.1", "libegl1", "libglvnd-egl"),
    _Library("libglib-2.0.so.0", "libglib2.0-0", "glib2"),
    _Library("libdbus-1.so.3", "libdbus-1-3", "dbus-libs"),
    _Library("libfontconfig.so.1", "libfontconfig1", "fontconfig"),
    _Library("libfreetype.so.6", "libfreetype6", "freetype"),
    _Library("libxkbcommon.so.0", "libxkbcommon0", "libxkbcommon"),
    _Library("libxkbcommon-x11.so.0", "libxkbcommon-x11-0", "libxkbcommon-x11"),
    _Library("libX11.so.6", "libx11-6", "libX11"),
    _Library("libX11-xcb.so.1", "libx11-xcb1", "libX11-xcb"),
    _Library("libxcb-cursor.so.0", "libxcb-cursor0", "xcb-util-cursor"),
    _Library("libxcb-icccm.so.4", "libxcb-icccm4", "xcb-util-wm"),
    _Library("libxcb-image.so.0", "libxcb-image0", "xcb-util-image"),
    _Library("libxcb-keysyms.so.1", "libxcb-keysyms1", "xcb-util-keysyms"),
    _Library("libxcb-render-util.so.0", "libxcb-render-util0", "xcb-util-renderutil"),
    _Library("libxcb-util.so.1", "libxcb-util1", "xcb-util"),
    _Library("libxcb-randr.so.0", "libxcb-randr0", "libxcb"),
    _Library("libxcb-render.so.0", "libxcb-render0", "libxcb"),
    _Library("libxcb-shape.so.0", "libxcb-shape0", "libxcb"),
    _Library("libxcb-shm.so.0", "libxcb-shm0", "libxcb"),
    _Library("libxcb-xfixes.so.0", "libxcb-xfixes0", "libxcb"),
    _Library("libxcb-sync.so.1", "libxcb-sync1", "libxcb"),
    _Library("libxcb-xkb.so.1", "libxcb-xkb1", "libxcb"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument(
        "project", nargs="?", type=_project_folder, help="the project's folder (default: the last one, or the example)"
    )
    add_history(parser, "also list the chats of the history in this PostgreSQL database")


def run(options: argparse.Namespace) -> int:
    if options.version:
        from importlib.metadata import version

        print("Subagent Studio", version("subagent-studio"))
        return EXIT_OK
    url = history_url(options)
    if not _has_display():
        return _list_commands(options.project) if options.project else _demonstrate()
    try:
        with collection_paused():
            from studio.ui import app
    except ImportError as error:
        advice = _missing_packages() or _missing_libraries()
        if not advice:
            raise
        print(f"studio: Qt could not be loaded ({error}).\n{advice}", file=sys.stderr)
        return EXIT_FAILED
    root = options.project or _last_project() or _example()
    return app.main(root, _cannot_start, url)


def _project_folder(word: str) -> Path:
    path = Path(word)
    if path.is_dir():
        return path.resolve()
    if path.exists():
        raise argparse.ArgumentTypeError(f"{word} is a file. Name the project's folder.")
    from studio.util.spelling import nearest

    if match := nearest(word, COMMANDS, cutoff=0.6):
        raise argparse.ArgumentTypeError(
            f"`{word}` is neither a command nor a folder. Did you mean `studio {match[0]}`?"
        )
    raise argparse.ArgumentTypeError(
        f"`{word}` is neither a command nor a folder. `studio new {word}` makes a project there."
    )


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    )


def _last_project() -> Path | None:
    recent = user_state.recent_projects()
    return recent[0] if recent else None


def _example() -> Path:
    """Give the user's copy of the banking example, making it on first use."""
    root = user_state.data_folder() / "banking-demo"
    if not root.is_dir():
        from studio.analysis.edits.create import new_project

        new_project(root, example="banking")
    return root


def _list_commands(root: Path) -> int:
    """Suggest the commands that work on the project without a display."""
    import shlex

    from studio.project.loading.loader import ProjectLoader

    agents = [agent for agent in ProjectLoader(root).load().team.agents.values() if agent.parent_id is None]
    folder = f'"{root}"' if shlex.quote(str(root)) != str(root) else str(root)
    commands = [f"run {folder} {agent.id}" for agent in agents[:5]]
    if agents:
        commands += [f"{name} {folder}" for name in ("validate", "test", "serve")]
    if (root / ".studio").is_dir():
        commands += [f"{name} {folder}" for name in ("chats", "trace")]
    print(f"studio: There is no display to open {root.name} on. These work in a terminal:", file=sys.stderr)
    for command in commands or [f"validate {folder}"]:
        print(f"  studio {command}", file=sys.stderr)
    return EXIT_FAILED


def _demonstrate() -> int:
    """Run the example's first question on a fresh copy. The user's own may by now name a model that costs money."""
    from tempfile import TemporaryDirectory

    from studio.analysis.edits.create import new_project
    from studio.cli.run import demonstrate

    print("There is no display to open the window on, so here is the example's first question.\n", file=sys.stderr)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        root = Path(folder, "banking-demo")
        new_project(root, example="banking")
        return demonstrate(root)


def _cannot_start(messages: list[str]) -> NoReturn:
    """Say why Qt cannot open a window, and end the process. Qt would abort if this returned."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    # Qt blames a missing cursor library whatever the cause.
    qt_messages = "\n".join(message for message in messages[:-1] if "xcb-cursor0" not in message) or messages[-1]
    advice = _missing_libraries()
    if not advice:
        advice = f"{qt_messages}\nCheck that the display ({display or 'none is set'}) can be reached."
    print(f"studio: The window could not be opened.\n{advice}", file=sys.stderr, flush=True)
    os._exit(EXIT_FAILED)


def _missing_packages() -> str:
    """Say how to add the window to a Studio that was installed for a server. Empty if it has the window's packages."""
    from importlib.util import find_spec

    if find_spec("PySide6") and find_spec("qasync"):
        return ""
    return (
        "This Studio was installed without the window. Its commands work; `studio --help` lists them. For the window:\n"
        f"  {sys.executable} -m pip install PySide6-Essentials qasync"
    )


def _missing_libraries() -> str:
    """Say which system libraries Qt lacks and how to install them. Empty if it lacks none."""
    if sys.platform != "linux":
        return ""
    missing = [library for library in LIBRARIES if not _loads(library.file)]
    if not missing:
        return ""
    names = " ".join(library.file for library in missing)
    debian = " ".join(library.debian_package for library in missing)
    fedora = " ".join(dict.fromkeys(library.fedora_package for library in missing))  # each once
    return (
        f"Qt needs system libraries that are not installed: {names}\n"
        f"  Debian, Ubuntu:  sudo apt install {debian}\n"
        f"  Fedora:          sudo dnf install {fedora}"
    )


def _loads(library: str) -> bool:
    import ctypes

    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
