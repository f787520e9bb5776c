"""Signing in to a server. The SDK runs the OAuth flows, and the tokens are kept in the key store."""

import asyncio
import base64
import hashlib
import logging
import zlib
from pathlib import Path

from filelock import FileLock
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    InMemoryOAuthStore,
    OAuthApp,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from studio.project.definitions import McpInterface
from studio.runtime.mcp.http_client import new_client
from studio.secrets.detection import is_credential_header
from studio.secrets.keys import SIGN_IN_PREFIX, Secrets, delete_key, store_key, stored_key
from studio.util.user_state import data_folder

log = logging.getLogger(__name__)

_LOCK_SECONDS = 8  # the SDK waits 10 s for its store
# By address: a server's latest demand for more scopes, which the next sign-in must ask for.
_scope_challenges: dict[str, Challenge] = {}


def credential_headers(interface: McpInterface) -> dict[str, str]:
    """Give the headers that say who is calling. With any, a sign-in is not used: it would speak for someone else."""
    return {name: value for name, value in interface.headers.items() if is_credential_header(name, value)}


def user_auth(root: Path, url: str, secrets: Secrets) -> UserAuth:
    """Make what sends the stored token for that address, and refreshes it. It never opens a browser."""
    app = OAuthApp("Subagent Studio", store=_TokenStore(root, secrets), http_client_factory=new_client)
    return app.auth(url, user_id="local")


def note_missing_scopes(error: BaseException) -> None:
    """Remember the scopes that a request lacked, if that is why it failed."""
    if isinstance(error, AuthorizationRequiredError) and error.challenge and error.challenge.insufficient_scope:
        _scope_challenges[error.challenge.server_url] = error.challenge


def missing_scopes(auth: UserAuth) -> Challenge | None:
    return _scope_challenges.get(auth.server_url)


class _TokenStore:
    """The SDK's `OAuthStore`. Tokens go to the key store; what only a sign-in under way needs stays in memory."""

    def __init__(self, root: Path, secrets: Secrets) -> None:
        self._root = root
        self._secrets = secrets
        self._memory = InMemoryOAuthStore()

    async def get(self, key: StoreKey, /) -> str | None:
        if key.kind != "tokens":
            return await self._memory.get(key)
        return await asyncio.to_thread(self._read, _variable_name(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        if key.kind != "tokens":
            return await self._memory.compare_and_set(key, expected, value, ttl)
        return await asyncio.to_thread(self._replace, _variable_name(key), expected, value)

    def _read(self, name: str) -> str | None:
        # The environment comes last, because a refresh cannot update it.
        packed = stored_key(self._root, name) or self._secrets.get(name, keyring=False)
        if not packed:
            return None
        try:
            value = zlib.decompress(base64.urlsafe_b64decode(packed)).decode()
            tokens = StoredTokens.model_validate_json(value).tokens
        except (ValueError, zlib.error):
            log.warning("%s holds no sign-in that can be read.", name)
            return None
        if tokens:
            for token in filter(None, [tokens.access_token, tokens.refresh_token]):
                self._secrets.hide(name, token)
        return value

    def _replace(self, name: str, expected: str | None, value: str | None) -> bool:
        """Store the value unless another has come since. A refresh token works once, so processes take turns."""
        data_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(data_folder() / "sign-ins.lock", timeout=_LOCK_SECONDS):
            if self._read(name) != expected:
                return False
            if value is None:
                delete_key(self._root, name)
            else:  # compressed, because the keyring of Windows takes only short values
                store_key(self._root, name, base64.urlsafe_b64encode(zlib.compress(value.encode())).decode())
                self._read(name)  # so that the new tokens are masked before they are sent
            return True


def _variable_name(key: StoreKey) -> str:
    """Name the variable after the server's address, so that a changed `url` never gets another server's token."""
    assert key.context
    digest = hashlib.sha256(key.context.server_url.encode()).hexdigest()[:16].upper()
    return f"{SIGN_IN_PREFIX}{digest}_TOKEN"
