"""What the author's code raised, in words."""

import traceback
from pathlib import Path

_OWN_FOLDER = str(Path(__file__).parent)
_STDERR_CHARS = 2000


def summary_of(error: BaseException) -> str:
    """A subprocess's own words say more than its exit status."""
    text = "".join(traceback.format_exception_only(error)).strip()
    said = getattr(error, "stderr", None) if type(error).__module__ == "subprocess" else None
    if isinstance(said, bytes):
        said = said.decode(errors="replace")
    return f"{text}\n{said.strip()[-_STDERR_CHARS:]}" if said else text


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
