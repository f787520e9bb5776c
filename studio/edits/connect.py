"""Connect a model…: one person's interface, kept out of git."""

from pathlib import Path

import msgspec

from studio.edits.changes import Change, CreateFile, Edit, TextEdit, edited
from studio.edits.templates import template
from studio.edits.values import set_value
from studio.errors import StudioError
from studio.project.config import default_transport
from studio.project.definitions import LlmInterface
from studio.project.layout import LOCAL_CONFIG_FILE
from studio.project.snapshot import Project
from studio.project.sources import read_config
from studio.project.text import read_text

_PRIVATE_FILES = (".env", LOCAL_CONFIG_FILE)


def connect_model(project: Project, interface: LlmInterface) -> Change:
    """Sets the interface in studio.local.yaml as it is on disk. The key itself is not this function's to store."""
    values = {name: value for name, value in msgspec.to_builtins(interface).items() if value and name != "name"}
    if interface.transport == default_transport(interface.model, interface.api_base):
        del values["transport"]
    steps = ["llm_interfaces", interface.name]
    for problem in read_config("", edited("", set_value("", steps, values))).problems:
        raise StudioError(problem.message)
    path = next((path for path in project.layout.config_files if ".local." in path), LOCAL_CONFIG_FILE)
    edits: list[Edit] = []
    if (project.root / path).exists():
        edits += set_value(read_text(project.root / path).text, steps, values, path)
    else:
        start = template("local.yaml")
        edits.append(CreateFile(path, edited(start, set_value(start, steps, values))))
    edits += hide_from_git(project.root, (*_PRIVATE_FILES, path))
    return Change(f"Connect {interface.model or interface.script}", tuple(edits), path)


def hide_from_git(root: Path, names: tuple[str, ...] = _PRIVATE_FILES) -> list[Edit]:
    file = root / ".gitignore"
    text = read_text(file).text if file.exists() else ""
    lines = [line.rstrip().replace("!/", "!").removeprefix("/") for line in text.split("\n")]
    # The last line that names a file decides.
    verdicts = {line.removeprefix("!"): not line.startswith("!") for line in lines}
    added = "".join(f"{name}\n" for name in dict.fromkeys(names) if not verdicts.get(name))
    if not file.exists():
        return [CreateFile(file.name, added)]
    return [TextEdit(file.name, len(text), len(text), "\n" * bool(lines[-1]) + added, text)] if added else []
