"""What the author's code raised, in words, and how much of that a model may read.

A library's message can quote any data: a database driver names the row that broke a constraint, and that row may be
another customer's. So a model reads only the messages that the project's own code wrote.
"""

import os
import sys
import traceback
from collections.abc import Callable
from typing import TypedDict

IsOwn = Callable[[str, str | None], bool]  # given a module's name and its file

# Frames in these are how Studio reaches the author's code.
_STUDIO = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_PLUMBING = (os.path.join(_STUDIO, "flows", ""), os.path.join(_STUDIO, "runtime", "flows", ""), "<frozen importlib")
_STDERR_CHARS = 2000
MAX_ERROR_CHARS = 100_000  # of a summary, and of a traceback


class ErrorReport(TypedDict):
    type: str
    summary: str  # the type and the message
    traceback: str
    summary_cut: int  # how many characters were left off its end
    traceback_cut: int
    is_own: bool  # a model may read the summary
    place: str  # such as `Flows/common.py:3: `, for the last line of a flow's file that it passed


def report_of(error: BaseException, is_own: IsOwn, root: str) -> ErrorReport:
    kind = type(error)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PLUMBING)]
    places = [(_parts_below(root, frame.filename), frame.lineno) for frame in report.stack]
    in_flows = [f"{'/'.join(parts)}:{line}: " for parts, line in places if "Flows" in parts]
    summary = _summary(error)
    formatted = "".join(report.format())
    return ErrorReport(
        type=kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}",
        summary=summary[:MAX_ERROR_CHARS],
        traceback=formatted[:MAX_ERROR_CHARS],
        summary_cut=max(0, len(summary) - MAX_ERROR_CHARS),
        traceback_cut=max(0, len(formatted) - MAX_ERROR_CHARS),
        is_own=_is_own_error(error, is_own),
        place=in_flows[-1] if in_flows else "",
    )


def project_code(root: str) -> IsOwn:
    """Make the test for a project's own code: its files, but for installed packages."""

    def is_own(module: str, file: str | None) -> bool:
        parts = _parts_below(root, file or "")
        return bool(parts) and not any(part in ("site-packages", "dist-packages") for part in parts)

    return is_own


def _parts_below(root: str, file: str) -> list[str]:
    prefix = os.path.join(root, "")
    return file[len(prefix) :].split(os.sep) if file.startswith(prefix) else []


def _summary(error: BaseException) -> str:
    """Give the error's type and message, with the standard error of a subprocess that failed."""
    text = "".join(traceback.format_exception_only(error)).strip()
    said = getattr(error, "stderr", None) if type(error).__module__ == "subprocess" else None
    if isinstance(said, bytes):
        said = said.decode(errors="replace")
    return f"{text}\n{said.strip()[-_STDERR_CHARS:]}" if said else text


def _is_own_error(error: BaseException, is_own: IsOwn) -> bool:
    """Whether the error is of a built-in or own class, and was raised in own code."""
    module = type(error).__module__
    if module != "builtins" and not is_own(module, getattr(sys.modules.get(module), "__file__", None)):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    frames = [frame for frame in frames if not frame.f_code.co_filename.startswith(_PLUMBING)]
    # With no frame, Python itself refused to compile or to call the flow.
    return not frames or is_own(frames[-1].f_globals.get("__name__", ""), frames[-1].f_code.co_filename)
