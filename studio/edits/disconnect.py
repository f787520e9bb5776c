"""Take back Connect a model…, so that the project's own interface holds again."""

from studio.edits.changes import Change
from studio.edits.values import remove_value
from studio.project.snapshot import Project
from studio.project.sources import read_config
from studio.project.text import read_text


def disconnect_model(project: Project, name: str) -> Change | None:
    """None unless studio.local.yaml, as it is on disk, sets that interface. A stored key stays."""
    for path in (path for path in project.layout.config_files if ".local." in path):
        text = read_text(project.root / path).text
        if name in read_config(path, text).values.get("llm_interfaces", {}):
            return Change(f"Disconnect {name}", tuple(remove_value(text, ["llm_interfaces", name], path)))
    return None
