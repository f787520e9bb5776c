"""Where an API's requests go, and the headers that they all carry."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from yarl import URL

from studio.errors import StudioError
from studio.project.definitions import ApiInterface
from studio.project.uses import VARIABLE
from studio.runtime.apis.requests import ApiRequest
from studio.runtime.apis.styles import escape
from studio.runtime.tools.headers import expand_variables, fill_headers
from studio.secrets.detection import is_credential_header, names_a_secret
from studio.secrets.keys import Secrets


class Endpoint(NamedTuple):
    """An interface's address and headers, with its variables and inputs filled in."""

    base: URL
    headers: dict[str, str]

    def url_of(self, request: ApiRequest) -> URL:
        """Add the request's path and query to the address, exactly as they are encoded."""
        base = self.base
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=base.raw_path.rstrip("/") + request.path if request.path else base.raw_path,
            query_string="&".join(filter(None, [base.raw_query_string, request.query])),
            encoded=True,
        )


def endpoint_of(api: ApiInterface, server: str | None, inputs: Mapping[str, str], secrets: Secrets) -> Endpoint:
    """Fill in an interface. `server` is the file's address. Raises StudioError, and may block on the keyring."""
    # Only the author's own address may name variables, since the file may be a stranger's.
    address = _expanded(api.base_url, secrets) if api.base_url else server or ""
    try:
        base = URL(address)
    except ValueError:
        base = URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise StudioError(f"The API {api.name} needs a `base_url` that starts with http:// or https://.")
    return Endpoint(base, fill_headers(api.headers, inputs, secrets))


def _expanded(base_url: str, secrets: Secrets) -> str:
    """Replace the variables of an address. In the query, each is encoded, and masked if it is sent as a key."""
    address, mark, query = base_url.partition("?")
    for name, template in parse_qsl(query):
        if is_credential_header(name, template) or names_a_secret(name):
            for variable in VARIABLE.findall(template):
                secrets.get(variable, is_key=True)
    query = VARIABLE.sub(lambda match: escape(expand_variables(match[0], secrets)), query)
    return expand_variables(address, secrets) + mark + query
