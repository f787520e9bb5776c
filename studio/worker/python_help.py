"""The process that answers the editor's questions about Python, through jedi. An answer may take seconds.

It runs nothing of the project, which may not be trusted. Given the path of `.venv`, jedi would start that interpreter,
and with it every `.pth` file. So it is given Studio's own interpreter, and the project's folders only as places in
which to read source. It imports a compiled module only from that interpreter's own path.
"""

import inspect
import io
import logging
import os
import re
import shutil
import signal
import sys
import sysconfig
import tokenize
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, assert_never

import jedi  # type: ignore[import-untyped]
from msgspec import json

import studio
from studio.project.python.environment import site_packages
from studio.protocol.python_help import CallSignature, HelpReply, HelpRequest
from studio.util.wording import one_line

log = logging.getLogger(__name__)

_MOST_CHARS = 300


class PythonHelp:
    """Answers with what a project's flows can import: its own files, and `.venv` or else Studio's packages."""

    def __init__(self, root: Path, scratch: Path) -> None:
        """`scratch` is an empty folder, in which it puts the `studio` module that a flow in `.venv` gets."""
        self._root = root
        self._scratch = scratch
        shutil.copyfile(inspect.getfile(studio.Context), scratch / "studio.py")

    def answer(self, request: HelpRequest) -> HelpReply:
        project = jedi.Project(self._root, sys_path=self._import_path(request), smart_sys_path=False)
        script = jedi.Script(
            request.text, path=self._root / request.path, project=project, environment=jedi.InterpreterEnvironment()
        )
        before = request.text[: request.offset]
        lines = re.split(r"\r\n?|\n", before)
        line = len(lines)
        column = len(lines[-1])
        match request.kind:
            case "names" if _ends_in_comment(before):
                return HelpReply()
            case "names":
                names = [found.name for found in script.complete(line, column)]
                return HelpReply(names=[name for name in names if name.removesuffix("=").isidentifier()])
            case "signature":
                signatures = script.get_signatures(line, column)
                return HelpReply(signature=_signature_of(signatures) if signatures else None)
            case "documentation":
                found = script.goto(line, column, follow_imports=True)
                return HelpReply(documentation=_documentation_of(found[0]) if found else "")
            case _:
                assert_never(request.kind)

    def _import_path(self, request: HelpRequest) -> list[str]:
        own_folder = self._root / request.folder if request.folder else (self._root / request.path).parent
        packages = site_packages(self._root)
        if packages is None:
            return [str(own_folder), *sys.path, str(Path(studio.__file__).parents[1])]
        return [str(folder) for folder in (own_folder, *_standard_library(), self._scratch, *_with_links(packages))]


def _ends_in_comment(text: str) -> bool:
    if "#" not in text.rpartition("\n")[2]:
        return False
    last_line = text.count("\n") + 1
    with suppress(tokenize.TokenError, SyntaxError):  # code that is being typed is often unfinished
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT and token.start[0] == last_line:
                return True
    return False


def _standard_library() -> list[Path]:
    folder = Path(sysconfig.get_path("stdlib"))
    return [folder, folder / "lib-dynload", folder.parent / "DLLs"]


def _with_links(packages: Path) -> list[Path]:
    """Give the folder of packages, and those that its `.pth` files add, as an editable install does."""
    folders = [packages]
    for path_file in sorted(packages.glob("*.pth")):
        lines = path_file.read_text("utf-8", "replace").splitlines()
        folders += [packages / line for line in lines if line.strip() and not line.startswith(("#", "import"))]
    return folders


def _signature_of(overloads: list[Any]) -> CallSignature:
    """Describe the first overload that takes the argument at the cursor."""
    found = next((overload for overload in overloads if overload.index is not None), overloads[0])
    parameters = [one_line(parameter.to_string(), 60) for parameter in found.params]
    return CallSignature(found.name, parameters, found.index, _summary_of(found))


def _documentation_of(name: Any) -> str:
    signatures = name.get_signatures()
    heading = signatures[0].to_string() if signatures else name.description
    return f"{one_line(heading, _MOST_CHARS)}\n{_summary_of(name)}".strip()


def _summary_of(name: Any) -> str:
    first_paragraph = name.docstring(raw=True).partition("\n\n")[0]
    return one_line(first_paragraph, _MOST_CHARS)


def main(root: Path) -> None:
    """Answer each request from standard input, until that ends."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a compiled module may print as jedi imports it
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the scratch folder is removed
    with TemporaryDirectory(prefix="studio-python-help-") as scratch:
        python_help = PythonHelp(root, Path(scratch))
        for line in sys.stdin.buffer:
            try:
                reply = python_help.answer(json.decode(line, type=HelpRequest))
            except Exception as error:  # jedi fails on some code, and the next question may be about other code
                log.debug("jedi failed with %s", type(error).__name__)
                reply = HelpReply()
            replies.write(json.encode(reply) + b"\n")
            replies.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
