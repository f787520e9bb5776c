"""The HTTP server: its token, its limits, and its start and end."""

import asyncio
import hmac
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from studio.core.failures import DEFAULT_ERROR_MESSAGE
from studio.errors import StudioError
from studio.runtime.turn.engine import Runtime
from studio.server.bodies import MAX_BYTES_WITH_ATTACHMENTS, json_response
from studio.server.completions import CompletionsApi
from studio.server.errors import HttpError
from studio.server.monitoring.metrics import Metrics
from studio.server.monitoring.monitor import ServerMonitor
from studio.server.monitoring.requests import path_for_log, request_watcher
from studio.server.native import NativeApi
from studio.server.operations import METRICS_PATH, OperationsApi
from studio.server.outages import HistoryProbe, outage_guard
from studio.server.ownership import ownership_check
from studio.server.routes import Route
from studio.server.turn_manager import TurnManager

log = logging.getLogger(__name__)

METRICS_TOKEN_VARIABLE = "STUDIO_METRICS_TOKEN"  # opens `/metrics` and nothing else
_BACKLOG = 4096
_LAST_WRITE_SECONDS = 1


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket. Raises StudioError if the address cannot be used."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise StudioError(f"Cannot listen on {host}, port {port}: {error}. Choose with --host and --port.") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(
    runtime: Runtime,
    listener: socket.socket,
    token: str,
    grace: float,
    hurry: asyncio.Event | None = None,
    *,
    sends_reasoning: bool = False,
) -> AsyncIterator[TurnManager]:
    """Serve requests during the block.

    Leaving it gives work in flight `grace` seconds, or until `hurry` is set, and then stops it.
    With `sends_reasoning`, callers get the reasoning of the model that answers.
    """
    monitor = runtime.monitor = ServerMonitor(runtime)
    turn_manager = TurnManager(runtime, sends_reasoning=sends_reasoning)
    runner = web.AppRunner(
        _application(turn_manager, token, monitor.metrics),
        handler_cancellation=True,
        access_log=None,
        shutdown_timeout=_LAST_WRITE_SECONDS,
    )
    await runner.setup()
    site = web.SockSite(runner, listener, backlog=_BACKLOG)
    await site.start()
    turn_manager.open()
    try:
        yield turn_manager
    finally:
        await site.stop()
        await turn_manager.close(grace, hurry or asyncio.Event())
        await runner.cleanup()
        await turn_manager.query_worker.close()
        await monitor.aclose()


def _application(turn_manager: TurnManager, token: str, metrics: Metrics) -> web.Application:
    runtime = turn_manager.runtime
    routes = [*NativeApi(turn_manager).routes, *CompletionsApi(turn_manager).routes]
    probe = HistoryProbe(runtime.store)
    routes += OperationsApi(turn_manager, metrics, probe, tuple(routes)).routes
    metrics_token = runtime.services.secrets.get(METRICS_TOKEN_VARIABLE, keyring=False)
    middlewares = [
        request_watcher(metrics),
        _guard(routes, token, metrics_token),
        outage_guard(runtime, probe, routes),
        ownership_check(runtime.store),
    ]
    application = web.Application(middlewares=middlewares, client_max_size=MAX_BYTES_WITH_ATTACHMENTS)
    application.add_routes(route.definition for route in routes)
    return application


def _guard(routes: list[Route], token: str, metrics_token: str | None) -> Middleware:
    """Make the middleware that checks the token, and turns every error into a JSON response."""
    open_handlers = {route.handler for route in routes if not route.needs_token}
    expected = _digest(token)
    expected_for_metrics = _digest(metrics_token or token)

    def check_token(request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        digest = _digest(given.strip())
        is_right = hmac.compare_digest(digest, expected)
        if not is_right and request.path == METRICS_PATH:
            is_right = hmac.compare_digest(digest, expected_for_metrics)
        if not (is_right and scheme.lower() == "bearer"):
            raise HttpError(401, "invalid_token", "Send the server's token as `Authorization: Bearer TOKEN`.")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = {}
        try:
            if request.match_info.handler not in open_handlers:
                check_token(request)
            return await handler(request)
        except HttpError as raised:
            error_reply = raised
            if raised.status == 401:
                headers["WWW-Authenticate"] = "Bearer"
        except web.HTTPClientError as error:
            error_reply = HttpError(
                error.status, "no_such_route", f"{error.reason}: {request.method} {request.raw_path}"
            )
            if "Allow" in error.headers:
                headers["Allow"] = error.headers["Allow"]
        except Exception as error:
            unexpected = not isinstance(error, StudioError)
            log.error("%s %s failed: %s", request.method, path_for_log(request), error, exc_info=unexpected)
            error_reply = HttpError(500, "server_error", DEFAULT_ERROR_MESSAGE)
        response = json_response(error_reply.body, error_reply.status)
        response.headers.update(headers)
        return response

    return guard


def _digest(token: str) -> bytes:
    """Hash a token, so that the time that a comparison takes does not even tell its length."""
    return sha256(token.encode(errors="surrogateescape")).digest()
