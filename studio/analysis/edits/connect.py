"""The edits behind Connect a model…, which sets one person's model interface in a file that is kept out of git."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from studio.analysis.diagnostics.refused_params import refused_params
from studio.analysis.edits.changes import Change, CreateFile, Edit, edited
from studio.analysis.edits.create import PRIVATE_FILES, hide_from_git, template
from studio.analysis.edits.values import edits_between, remove_value, set_value
from studio.analysis.edits.yaml.transforms import read_alone
from studio.errors import StudioError
from studio.project.definitions import LlmInterface
from studio.project.loading.config import default_transport
from studio.project.loading.layout import LOCAL_CONFIG_FILE
from studio.project.loading.sources import ConfigSource, read_config
from studio.project.schema.fields import LLM_INTERFACE
from studio.project.snapshot import ProjectSnapshot
from studio.util.text_files import read_text

_CONNECTION_KEYS = ("model", "script", "api_base", "api_key_env")
# These mean the same everywhere. Any other may hold a key, a header or an address, or be refused by another provider.
_PORTABLE_PARAMS = ("temperature", "top_p", "max_tokens", "timeout")


class _Interface(NamedTuple):
    """A model interface as a config file has it."""

    path: str
    settings: dict[str, Any]


def connect_model(project: ProjectSnapshot, chosen: LlmInterface) -> Change:
    """Give the interface this model, address and key variable, in studio.local.yaml as it is on disk.

    Its other settings stay, but for the `dropped_settings`. The key itself is not stored here.
    """
    path = _local_file(project)
    key_path = ["llm_interfaces", chosen.name]
    values = {name: getattr(chosen, name) for name in _CONNECTION_KEYS if getattr(chosen, name)}
    problems = read_config("", edited("", set_value("", key_path, values))).problems
    if problems:
        raise StudioError(problems[0].message)
    exists = (project.root / path).exists()
    before = read_text(project.root / path).text if exists else template("local.yaml")
    text = before
    current = _current_interface(project, chosen.name)
    if current.path != path:  # the local interface replaces the shared one whole
        text = edited(text, set_value(text, key_path, values | current.settings, path))
    for name, value in values.items():
        text = edited(text, set_value(text, [*key_path, name], value, path))
    unset_keys = [[name] for name in _CONNECTION_KEYS if name not in values]
    for keys in unset_keys + _incompatible_keys(current.settings, chosen):
        text = edited(text, remove_value(text, [*key_path, *keys], path))
    edits: list[Edit] = [*edits_between(path, before, text)] if exists else [CreateFile(path, text)]
    edits += hide_from_git(project.root, (*PRIVATE_FILES, path))
    return Change(f"Connect {chosen.model or chosen.script}", tuple(edits), path)


def dropped_settings(project: ProjectSnapshot, chosen: LlmInterface) -> list[str]:
    """The settings that `connect_model` would drop, such as `params.extra_headers`."""
    settings = _current_interface(project, chosen.name).settings
    return [".".join(keys) for keys in _incompatible_keys(settings, chosen)]


def kept_settings(project: ProjectSnapshot, chosen: LlmInterface, only_portable: bool) -> LlmInterface:
    """Give the chosen interface with the `params` and `transport` that `connect_model` would leave it.

    `only_portable` leaves out the params that could send a request, with its key, to another address.
    """
    settings = _current_interface(project, chosen.name).settings
    dropped = _incompatible_keys(settings, chosen)
    params = {}
    for name, value in settings.get("params", {}).items():
        if ["params", name] not in dropped and (name in _PORTABLE_PARAMS or not only_portable):
            params[name] = value
    return replace(chosen, params=params, transport=_transport(settings, chosen))


def is_same_host(model: str | None, api_base: str | None, chosen: LlmInterface) -> bool:
    """Whether this model and address have the same provider and server as the chosen interface."""

    def host(model: str | None, api_base: str | None) -> tuple[str, str]:
        return (model or "").strip().partition("/")[0], (api_base or "").rstrip("/")

    return host(model, api_base) == host(chosen.model, chosen.api_base)


def _incompatible_keys(settings: dict[str, Any], chosen: LlmInterface) -> list[list[str]]:
    """The key paths of the present settings that must not carry over to the chosen model."""
    same_host = is_same_host(settings.get("model"), settings.get("api_base"), chosen)
    carries_over = {
        "api_key_env": bool(chosen.api_key_env),
        "transport": same_host,
        "price": same_host and settings.get("model", "").strip() == chosen.model,
    }
    key_paths = [[name] for name in settings if not carries_over.get(name, True)]
    params = settings.get("params", {})
    kept = {name: value for name, value in params.items() if same_host or name in _PORTABLE_PARAMS}
    refused = refused_params(replace(chosen, params=kept, transport=_transport(settings, chosen)), thinks=False)
    return key_paths + [["params", name] for name in params if name not in kept or name in refused]


def _transport(settings: dict[str, Any], chosen: LlmInterface) -> Any:
    """The transport that the chosen model will have: the one that is set for its host, or else the default."""
    if "transport" in settings and is_same_host(settings.get("model"), settings.get("api_base"), chosen):
        return settings["transport"]
    return default_transport(chosen.model, chosen.api_base)


def _current_interface(project: ProjectSnapshot, name: str) -> _Interface:
    """The interface of that name that is in force. The local file is read from the disk."""
    local = _local_file(project)
    sources = [project.sources.get(path) for path in project.layout.config_files if path != local]
    if (project.root / local).exists():
        sources.append(read_config(local, read_text(project.root / local).text))
    for source in reversed(sources):
        if isinstance(source, ConfigSource) and (node := source.document.find(["llm_interfaces", name])):
            settings, _ = read_alone(node, LLM_INTERFACE)
            return _Interface(source.path, settings or {})
    return _Interface("", {})


def _local_file(project: ProjectSnapshot) -> str:
    return next((path for path in project.layout.config_files if ".local." in path), LOCAL_CONFIG_FILE)


def disconnect_model(project: ProjectSnapshot, name: str) -> Change | None:
    """Remove an interface from studio.local.yaml as it is on disk. None if it is not there. A stored key stays."""
    local_files = [path for path in project.layout.config_files if ".local." in path]
    for path in local_files:
        text = read_text(project.root / path).text
        if name in read_config(path, text).values.get("llm_interfaces", {}):
            return Change(f"Disconnect {name}", tuple(remove_value(text, ["llm_interfaces", name], path)))
    return None
