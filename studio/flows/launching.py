"""Starts a worker process: which interpreter, which variables, and what ties its life to Studio's."""

import mmap
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from studio.flows.worker.protocol import BOARD_BYTES, ROOT_VARIABLE, Board
from studio.project.python.environment import project_python, site_packages
from studio.store.address import HISTORY_VARIABLE

WORKER_FOLDER = Path(__file__).with_name("worker")


class Interpreter(NamedTuple):
    """The Python that runs a project's flows. It compares unequal once packages were installed or removed."""

    program: str
    is_projects: bool = False
    packages: frozenset[str] = frozenset()


class Sockets(NamedTuple):
    """Studio's ends, in the order in which the worker is given its own."""

    plain_express: socket.socket
    async_express: socket.socket
    general: socket.socket


class Launched(NamedTuple):
    process: "subprocess.Popen[bytes]"  # its input is the guardian's, and its output is the worker's
    sockets: Sockets
    board: Board
    job: Any  # on Windows: closing it ends the worker and its children


def interpreter_of(root: Path) -> Interpreter:
    """Choose the Python of the project's `.venv`, or Studio's own if there is none."""
    packages = site_packages(root)
    if packages is None:
        return Interpreter(sys.executable)
    return Interpreter(str(project_python(root)), True, _names_in(packages, packages.stat().st_mtime_ns))


@lru_cache(maxsize=16)
def _names_in(folder: Path, modified: int) -> frozenset[str]:
    """List a folder of packages. Its time alone would not do, since a first import makes `__pycache__`."""
    return frozenset(entry.name for entry in folder.iterdir()) - {"__pycache__"}


def environment_of(root: Path, interpreter: Interpreter, dotenv: Mapping[str, str]) -> dict[str, str]:
    """Give a worker's variables: Studio's own, and those of `.env` that Studio lacks."""
    own = os.environ.copy()
    if interpreter.is_projects:
        own.pop("PYTHONPATH", None)  # these two would show it Studio's packages
        own.pop("PYTHONHOME", None)
        own["VIRTUAL_ENV"] = str(root / ".venv")
        own["PATH"] = os.pathsep.join([str(Path(interpreter.program).parent), own.get("PATH", os.defpath)])
    added = {name: os.fsdecode(value.encode()) for name, value in dotenv.items()}  # the locale may lack a character
    variables = added | own | {ROOT_VARIABLE: str(root)}
    variables.pop(HISTORY_VARIABLE, None)  # its password opens every user's chats
    return variables


def launch(root: Path, interpreter: Interpreter, environment: Mapping[str, str]) -> Launched:
    """Start a worker, without waiting for it. Raises OSError."""
    with ExitStack() as theirs, ExitStack() as ours:
        pairs = [socket.socketpair() for _ in Sockets._fields]
        sockets = Sockets(*(ours.enter_context(pair[0]) for pair in pairs))
        inherited = [theirs.enter_context(pair[1]).fileno() for pair in pairs]
        options: dict[str, Any]
        if sys.platform == "win32":
            board_name = f"studio-{os.urandom(16).hex()}"
            memory = mmap.mmap(-1, BOARD_BYTES, tagname=board_name)
            for handle in inherited:
                os.set_handle_inheritable(handle, True)
            options = {
                "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": inherited}),
                "creationflags": subprocess.CREATE_NO_WINDOW,
            }
        else:
            file = theirs.enter_context(_anonymous_file())
            file.truncate(BOARD_BYTES)
            board_name = str(file.fileno())
            memory = mmap.mmap(file.fileno(), BOARD_BYTES)
            # In a session of its own, Ctrl+C does not cut a flow in half.
            options = {"pass_fds": [*inherited, file.fileno()], "start_new_session": True}
        process = subprocess.Popen(
            [interpreter.program, str(WORKER_FOLDER / "boot.py"), *map(str, inherited), board_name],
            cwd=root,
            env=environment,
            bufsize=0,
            stdin=subprocess.DEVNULL if sys.platform == "win32" else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **options,
        )
        ours.pop_all()
    return Launched(process, sockets, Board(memory), _job_with(process))


def _anonymous_file() -> Any:
    if hasattr(os, "memfd_create"):  # it needs no folder that can be written
        return os.fdopen(os.memfd_create("studio-board"), "r+b")
    return tempfile.TemporaryFile()


def _job_with(process: "subprocess.Popen[bytes]") -> Any:
    """On Windows, put the process in a job object that kills its members when its last handle closes."""
    if sys.platform != "win32":
        return None
    win32job = import_module("win32job")
    job = win32job.CreateJobObject(None, "")
    limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
    limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
    win32job.AssignProcessToJobObject(job, int(vars(process)["_handle"]))
    return job
