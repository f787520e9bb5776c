"""What a project keeps out of the chats and traces that leave it."""

from collections.abc import Callable

from studio.errors import StudioError
from studio.project.loading.resolver import INTERFACES_UNKNOWN
from studio.project.snapshot import Project
from studio.secrets.keys import Secrets


def redaction_settings(project: Project) -> tuple[tuple[str, ...], tuple[str, ...], Callable[[str], str] | None]:
    """The parts of a `Redaction`: its `redact:` fields, its keys, and what masks its short passwords.

    May block on the keyring.
    """
    if broken := project.symbols.get(INTERFACES_UNKNOWN):
        raise StudioError(f"{broken.path} has an error, so its `redact:` list cannot be trusted. Mend it first.")
    config, secrets = project.team.config, Secrets(project.root)
    secrets.dotenv  # noqa: B018 (it raises when .env cannot be read)
    for name in {interface.api_key_env for interface in config.llm_interfaces.values()}:
        if name:
            secrets.get(name)
    passwords = secrets.short_passwords
    return config.redact, secrets.hidden, passwords.mask if passwords.forms else None
