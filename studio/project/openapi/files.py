"""Describes an API from its OpenAPI file, and from the other files that this one refers to."""

import os
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from studio.errors import StudioError
from studio.project.openapi.document import Document
from studio.project.openapi.operations import ApiDescription, describe
from studio.project.openapi.parsing import ApiFile, read_api_file
from studio.project.openapi.references import path_of, with_whole_paths

_ENDINGS = (".yaml", ".yml", ".json")
# The file may be a stranger's, and what it refers to can reach the model.
_SETTINGS_FILES = ("studio.yaml", "studio.local.yaml")

_Files = dict[str, ApiFile | None]  # by path; None for one that is absent

_in_use: WeakValueDictionary[object, ApiDescription] = WeakValueDictionary()  # by the state of its files


def read_openapi(path: Path, root: Path | None = None) -> ApiDescription:
    """Read an OpenAPI file. One that cannot be used gives a description with an `error`.

    It may refer to the files in `root` if it lies there, and otherwise to those in its own folder.
    """
    folder = root if root and path.is_relative_to(root) else path.parent
    real_folder = os.path.realpath(folder)

    def read(name: str) -> ApiFile | None:
        target = Path(os.path.realpath(folder / name))
        if target.is_relative_to(real_folder) and _may_be_read(target.relative_to(real_folder).as_posix()):
            return read_api_file(target) if os.path.isfile(target) else None  # noqa: PTH113 (never raises)
        return None

    return describe_api(path.relative_to(folder).as_posix(), read_api_file(path), read)


def describe_api(path: str, main: ApiFile, read: Callable[[str], ApiFile | None]) -> ApiDescription:
    """Describe the API whose main file is at `path`. `read` gives another file by its path, or None if it is absent."""
    files = _reachable_files(path, main, read)
    state = tuple((name, file and (file.digest or file.error)) for name, file in files.items())
    key = state if main.named_files else state[0][1]  # a single file means the same in any place
    description = _in_use.get(key)
    if description is None:
        try:
            description = describe(_joined(path, files))
        except StudioError as error:
            description = ApiDescription(error=str(error))
        except RecursionError:
            description = ApiDescription(error="The file is nested too deeply.")
        description.other_files = tuple(name for name, file in files.items() if file and name != path)
        description.contents = files
        _in_use[key] = description
    return description


def _reachable_files(path: str, main: ApiFile, read: Callable[[str], ApiFile | None]) -> _Files:
    files: _Files = {path: main}
    unsearched = [(path, main)]
    while unsearched:
        holder, file = unsearched.pop()
        for written in file.named_files:
            name = path_of(written, holder)
            if name not in files and _may_be_read(name):
                files[name] = found = read(name)
                if found:
                    unsearched.append((name, found))
    return files


def _may_be_read(path: str) -> bool:
    is_hidden_or_outside = any(part.startswith(".") for part in path.split("/"))
    is_relative = not (path.startswith("/") or ":" in path or "\0" in path)
    name = path.lower()
    return is_relative and not is_hidden_or_outside and name.endswith(_ENDINGS) and name not in _SETTINGS_FILES


def _joined(path: str, files: _Files) -> Document:
    """Give the main file's document, which finds the parts of the others too. Raises StudioError."""
    main = files[path]
    assert main
    if main.document is None:
        raise StudioError(main.error or "")
    if not main.named_files:
        return main.document
    others: dict[str, Document | str] = {}
    for name, file in files.items():
        if file is None:
            others[name] = "There is no such file."
        elif file.document is None:
            others[name] = file.error or ""
        elif name != path:
            others[name] = Document(with_whole_paths(file.document.data, name, path))
    return Document(with_whole_paths(main.document.data, path, path), others)
