"""Connect a model…: one person's interface, kept out of git."""

from typing import Any

from studio.analysis.edits.changes import Change, CreateFile, Edit, edited
from studio.analysis.edits.create import PRIVATE_FILES, hide_from_git, template
from studio.analysis.edits.values import edits_between, remove_value, set_value
from studio.analysis.edits.yaml.transforms import read_alone
from studio.errors import StudioError
from studio.project.definitions import LlmInterface
from studio.project.loading.layout import LOCAL_CONFIG_FILE
from studio.project.loading.sources import ConfigSource, read_config
from studio.project.schema.fields import LLM_INTERFACE
from studio.project.snapshot import Project
from studio.util.text_files import read_text

_CHOSEN = ("model", "script", "api_base", "api_key_env")
# These mean the same everywhere. Any other may hold a key, a header or an address, or be refused by another provider.
_PORTABLE_PARAMS = ("temperature", "top_p", "max_tokens", "timeout")


def connect_model(project: Project, chosen: LlmInterface) -> Change:
    """Gives the interface this model, address and key variable, in studio.local.yaml as it is on disk.

    Its other settings stay, but for those that are `left_behind`. The key itself is not this function's to store.
    """
    path, steps = _local_file(project), ["llm_interfaces", chosen.name]
    values = {name: getattr(chosen, name) for name in _CHOSEN if getattr(chosen, name)}
    for problem in read_config("", edited("", set_value("", steps, values))).problems:
        raise StudioError(problem.message)
    exists = (project.root / path).exists()
    text = before = read_text(project.root / path).text if exists else template("local.yaml")
    holder, present = _present(project, chosen.name)
    if holder != path:  # the local interface replaces the shared one whole
        text = edited(text, set_value(text, steps, values | present, path))
    for name, value in values.items():
        text = edited(text, set_value(text, [*steps, name], value, path))
    for keys in (*([name] for name in _CHOSEN if name not in values), *_misfits(present, chosen)):
        text = edited(text, remove_value(text, [*steps, *keys], path))
    edits: list[Edit] = [*edits_between(path, before, text)] if exists else [CreateFile(path, text)]
    edits += hide_from_git(project.root, (*PRIVATE_FILES, path))
    return Change(f"Connect {chosen.model or chosen.script}", tuple(edits), path)


def dropped_settings(project: Project, chosen: LlmInterface) -> list[str]:
    """The settings that `connect_model` would drop, such as `params.extra_headers`."""
    return [".".join(keys) for keys in _misfits(_present(project, chosen.name)[1], chosen)]


def is_same_host(model: str | None, api_base: str | None, chosen: LlmInterface) -> bool:
    def host(model: str | None, api_base: str | None) -> tuple[str, str]:
        return (model or "").strip().partition("/")[0], (api_base or "").rstrip("/")

    return host(model, api_base) == host(chosen.model, chosen.api_base)


def _misfits(present: dict[str, Any], chosen: LlmInterface) -> list[list[str]]:
    same_host = is_same_host(present.get("model"), present.get("api_base"), chosen)
    fits = {
        "api_key_env": bool(chosen.api_key_env),
        "transport": same_host,
        "price": same_host and present.get("model", "").strip() == chosen.model,
    }
    params = [["params", name] for name in present.get("params", ()) if not same_host and name not in _PORTABLE_PARAMS]
    return [[name] for name in present if not fits.get(name, True)] + params


def _local_file(project: Project) -> str:
    return next((path for path in project.layout.config_files if ".local." in path), LOCAL_CONFIG_FILE)


def _present(project: Project, name: str) -> tuple[str, dict[str, Any]]:
    """The file whose interface of that name holds now, and what it says."""
    local = _local_file(project)
    sources = [project.sources.get(path) for path in project.layout.config_files if path != local]
    if (project.root / local).exists():
        sources.append(read_config(local, read_text(project.root / local).text))
    for source in reversed(sources):
        if isinstance(source, ConfigSource) and (node := source.document.find(["llm_interfaces", name])):
            return source.path, read_alone(node, LLM_INTERFACE)[0] or {}
    return "", {}


def disconnect_model(project: Project, name: str) -> Change | None:
    """None unless studio.local.yaml, as it is on disk, sets that interface. A stored key stays."""
    for path in (path for path in project.layout.config_files if ".local." in path):
        text = read_text(project.root / path).text
        if name in read_config(path, text).values.get("llm_interfaces", {}):
            return Change(f"Disconnect {name}", tuple(remove_value(text, ["llm_interfaces", name], path)))
    return None
