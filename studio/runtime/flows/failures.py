"""What the author's code raised, in words, and how much of that a model may read.

A library's message can quote any data: a database driver names the row that broke a constraint, and that row may be
another customer's. So a model reads only the messages that the project's own code wrote.
"""

import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from studio.project.definitions import FlowDef
from studio.project.python.program_code import PACKAGE_FOLDERS

_OWN_FOLDER = str(Path(__file__).parent)
_STDERR_CHARS = 2000
_IsOwn = Callable[[str, str | None], bool]  # given a module's name and its file


def summary_of(error: BaseException) -> str:
    """Give the error's type and message, with the standard error of a subprocess that failed."""
    text = "".join(traceback.format_exception_only(error)).strip()
    said = getattr(error, "stderr", None) if type(error).__module__ == "subprocess" else None
    if isinstance(said, bytes):
        said = said.decode(errors="replace")
    return f"{text}\n{said.strip()[-_STDERR_CHARS:]}" if said else text


def type_of(error: BaseException) -> str:
    kind = type(error)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def is_projects_own(error: BaseException, flow: FlowDef, root: Path) -> bool:
    """Whether the error is of a built-in or project class, and was raised in the project's own code."""
    is_own = _program_code(flow.function) if flow.function else _project_code(root)
    module = type(error).__module__
    if module != "builtins" and not is_own(module, getattr(sys.modules.get(module), "__file__", None)):
        return False
    frame = _raising_frame(error)
    # With no frame, Python itself refused to compile or to call the flow.
    return frame is None or is_own(frame.f_globals.get("__name__", ""), frame.f_code.co_filename)


def traceback_of(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FOLDER)]
    return "".join(report.format())


def place_of(error: BaseException, root: Path) -> str:
    """Such as `Flows/common.py:3: `, for the last line of the project's own that the error passed."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (path := Path(frame.filename)).is_relative_to(root) and "Flows" in path.relative_to(root).parts:
            return f"{path.relative_to(root).as_posix()}:{frame.lineno}: "
    return ""


def _raising_frame(error: BaseException) -> FrameType | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    outside = [frame for frame in frames if not frame.f_code.co_filename.startswith(_OWN_FOLDER)]
    return outside[-1] if outside else None


def _project_code(root: Path) -> _IsOwn:
    def is_own(module: str, file: str | None) -> bool:
        if file is None or not Path(file).is_relative_to(root):
            return False
        return PACKAGE_FOLDERS.isdisjoint(Path(file).relative_to(root).parts)

    return is_own


def _program_code(function: Callable[..., object]) -> _IsOwn:
    """For a tool that is defined in code: its own package, and every file that is not installed."""
    package = (getattr(function, "func", function).__module__ or "").partition(".")[0]

    def is_own(module: str, file: str | None) -> bool:
        if module.partition(".")[0] == package:
            return True
        if file is None or not Path(file).is_absolute() or Path(file).is_relative_to(sysconfig.get_path("stdlib")):
            return False
        return PACKAGE_FOLDERS.isdisjoint(Path(file).parts)

    return is_own
