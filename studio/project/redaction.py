"""What a project keeps out of the chats, traces and builds that leave it."""

from collections.abc import Callable
from typing import NamedTuple

from studio.errors import StudioError
from studio.project.definitions import ApiInterface, McpInterface
from studio.project.loading.resolver import INTERFACES_UNKNOWN
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import VARIABLE
from studio.secrets.detection import is_credential_header, names_a_secret
from studio.secrets.keys import Secrets


class RedactionSettings(NamedTuple):
    """What to hide, in the order in which `Redaction` takes it."""

    fields: tuple[str, ...]  # from `redact:`
    keys: tuple[str, ...]
    mask_passwords: Callable[[str], str] | None  # None when there are no short passwords


def redaction_settings(project: ProjectSnapshot) -> RedactionSettings:
    """Find what the project hides. Raises StudioError when that cannot be known. May block on the keyring."""
    if broken := project.symbols.get(INTERFACES_UNKNOWN):
        raise StudioError(f"{broken.path} has an error, so its `redact:` list cannot be trusted. Mend it first.")
    secrets = secrets_of(project)
    passwords = secrets.short_passwords
    return RedactionSettings(project.team.config.redact, secrets.hidden, passwords.mask if passwords.forms else None)


def secrets_of(project: ProjectSnapshot) -> Secrets:
    """Give the project's secrets, with every key that a model or a header names looked up, so that it is masked."""
    secrets = Secrets(project.root)
    secrets.dotenv  # noqa: B018 (it raises when .env cannot be read)
    for name in {interface.api_key_env for interface in project.team.config.llm_interfaces.values()}:
        if name:
            secrets.get(name)
    config = project.team.config
    interfaces: list[McpInterface | ApiInterface] = [*config.mcp_interfaces.values(), *config.api_interfaces.values()]
    for interface in interfaces:
        for header, template in interface.headers.items():
            for name in VARIABLE.findall(template):
                secrets.get(name, is_key=is_credential_header(header, template) or names_a_secret(name))
    return secrets
