"""What an error of the SDK means: what to tell the user, and whether the request may have run."""

from http import HTTPStatus

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.types import CONNECTION_CLOSED
from pydantic import ValidationError

from studio.errors import StudioError
from studio.project.definitions import McpInterface
from studio.project.uses import VARIABLE, header_inputs
from studio.runtime.mcp.errors import McpError
from studio.runtime.mcp.oauth import credential_headers

_SIGN_IN = "Sign in from the Tools section of the agent's form in the window"
_TOKEN_HEADER = 'give it a token in studio.yaml, as in `headers: {Authorization: "Bearer ${MY_TOKEN}"}`'
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol)
_GATEWAY_STATUSES = (502, 504)


def explain(interface: McpInterface, error: BaseException, status: int | None) -> McpError:
    """Make our error for one that a request raised. `status` is that of the HTTP response, if one began."""
    error = innermost(error)
    server = f"The MCP server {interface.name}"
    if isinstance(error, McpError):
        return error
    if isinstance(error, StudioError):
        return McpError(str(error), None, outcome="not_run", code=error.code, **error.data)
    if isinstance(error, OAuthError):
        return oauth_error(interface, error)
    if status in (401, 403):
        return _refusal(interface, status, str(error))
    if isinstance(error, SessionNotFoundError):
        return lost_session(interface)
    # After a response has begun, the same errors come from trying to resume its stream.
    if status is None and isinstance(error.__cause__, _NEVER_SENT):
        reason = f"{server} could not be reached"
        return McpError(f"{reason}.", f"{reason}: {_words(error.__cause__)}.", outcome="not_run")
    if status and status >= 400:
        reason = f"{server} answered {_status_line(status)}: {_words(error)}."
        if status in _GATEWAY_STATUSES:
            return McpError(f"{reason} The call may have taken effect.", reason, outcome="unknown")
        return McpError(reason)
    if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
        return McpError(str(error))
    if isinstance(error, ValidationError):
        reason = f"{server} gave an answer that does not follow the protocol"
        return McpError(f"{reason}. The call may have taken effect.", f"{reason}: {error}")
    reason = f"{server} went away, so a call to it may have taken effect"
    return McpError(f"{reason}.", f"{reason}: {_words(error.__cause__ or error)}.", outcome="unknown")


def explain_start(interface: McpInterface, error: BaseException, status: int | None) -> McpError:
    """Make our error for a server that did not get as far as listing its tools."""
    error = innermost(error)
    explained = explain(interface, error, status)
    if explained.code != McpError.code or isinstance(error, OAuthError | StudioError):
        return explained
    reason = f"The MCP server {interface.name} could not be {'reached' if interface.url else 'started'}"
    detail = _words(error.__cause__ or error)
    if status and status >= 400:
        detail = f"{_status_line(status)}: {detail}"
    return McpError(f"{reason}.", f"{reason}: {detail}.", outcome="not_run")


def oauth_error(interface: McpInterface, error: OAuthError) -> McpError:
    """Make our error for a sign-in or a refresh that failed."""
    server = f"The MCP server {interface.name}"
    if isinstance(error, AuthorizationRequiredError):
        lacks_scope = error.reason == "insufficient_scope"
        reason = f"{server} needs a new sign-in: the last one {'allows too little' if lacks_scope else 'has expired'}."
        return McpError(reason, f"{reason} {_SIGN_IN}.", code="sign_in_required")
    if isinstance(error, PreRegistrationRequiredError):
        return McpError(f"{server} lets only programs that it already knows sign in. Instead, {_TOKEN_HEADER}.")
    reason = f"The sign-in to the MCP server {interface.name} failed"
    cause = f" {error.__cause__}" if isinstance(error.__cause__, StudioError | OSError) else ""
    return McpError(f"{reason}.", f"{reason}: {_words(error)}.{cause}")


def lost_session(interface: McpInterface) -> McpError:
    return McpError(f"The MCP server {interface.name} no longer knows the session.", outcome="not_run")


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _refusal(interface: McpInterface, status: int, said: str) -> McpError:
    """Say which credential the server refused, or that it wants one."""
    server = f"The MCP server {interface.name}"
    credentials = credential_headers(interface)
    if not credentials and status == 401:
        reason = f"{server} needs a sign-in or a token ({_status_line(status)})."
        return McpError(reason, f"{reason} {_SIGN_IN}, or {_TOKEN_HEADER}.", code="sign_in_required")
    if not credentials:
        return McpError(f"{server} does not allow this ({_status_line(status)}): {said}.", code="unauthorized")
    sources = [f"the input “{name}”" for name in header_inputs(credentials)]
    sources += [f"the variable {name}" for name in VARIABLE.findall(" ".join(credentials.values()))]
    source = " or ".join(sources) or f"the header {' or '.join(credentials)} in studio.yaml"
    fault = "is wrong or has expired" if status == 401 else "does not allow this"
    reason = f"{server} answered {_status_line(status)}. The token in {source} {fault}."
    return McpError(reason, code="unauthorized")


def _status_line(status: int) -> str:
    try:
        return f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        return f"HTTP {status}"


def _words(error: BaseException) -> str:
    return str(error).rstrip(".") or type(error).__name__
