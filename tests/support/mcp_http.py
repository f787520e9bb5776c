"""The notes server over HTTP on loopback, alone or behind an OAuth server.

with OAuthServer(tmp_path) as server:
    await sign_in(root, McpInterface("notes", url=server.url), server.browse)
"""

import asyncio
import base64
import hashlib
import json
import secrets
import socket
import threading
import urllib.request
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.support.notes_server import notes_server


class Seen(NamedTuple):
    method: str  # the MCP method or, without one, that of HTTP
    session: str | None
    authorization: str | None


class HttpServer:
    """With `sessions`, it speaks a version of the protocol from before sessions were dropped."""

    def __init__(self, folder, sessions=True):
        self.folder = folder
        self.sessions = sessions
        self.tools = ["read_result", "read_large", "whoami", "pay", "wait"]
        self.seen = []
        self.intercept = lambda seen: None  # may give a response in the server's place
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._mcp = notes_server(self.folder, self.tools).streamable_http_app()
        config = uvicorn.Config(self._app, interface="asgi3", log_config=None, timeout_graceful_shutdown=0)
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._uvicorn.run, args=([listener],), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self._uvicorn.should_exit = True
        self._thread.join()

    def restart(self):
        self.stop()
        self.__enter__()

    def requests(self, method):
        return [seen for seen in self.seen if seen.method == method]

    def respond(self, request, body):
        message = json.loads(body) if body else {}
        headers = request.headers
        seen = Seen(message.get("method", request.method), headers.get("mcp-session-id"), headers.get("authorization"))
        self.seen.append(seen)
        if response := self.intercept(seen):
            return response
        if self.sessions and seen.method == "server/discover":
            return Response(status_code=400)
        return None

    async def _app(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._mcp(scope, receive, send)
        request = Request(scope, receive)
        body = await request.body()
        unread = [{"type": "http.request", "body": body}]

        async def receive_again():
            return unread.pop() if unread else await receive()

        return await (self.respond(request, body) or self._mcp)(scope, receive_again, send)


class OAuthServer(HttpServer):
    """It registers any client, checks PKCE, and lets each refresh token work once. The user always agrees."""

    def __init__(self, folder):
        super().__init__(folder)
        self.access_tokens = {}  # the scopes of each valid one
        self.refresh_tokens = {}
        self.issued = []  # every token
        self.refreshes = 0
        self.scope_for_calls = "read"
        self.user_agrees = True
        self.registers = True
        self._codes = {}

    async def browse(self, url):
        """Follow the redirects, as the user's browser would."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        await asyncio.to_thread(lambda: opener.open(url).close())

    def respond(self, request, body):
        origin = self.url.removesuffix("/mcp")
        match request.url.path:
            case "/mcp":
                return self._check_token(request, body, origin) or super().respond(request, body)
            case "/resource":
                return JSONResponse({"resource": self.url, "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                return JSONResponse(self._metadata(origin))
            case "/register":
                return JSONResponse({**json.loads(body), "client_id": "client"}, 201)
            case "/authorize":
                return self._authorize(dict(request.query_params))
            case "/token":
                return self._token(dict(parse_qsl(body.decode())))
            case "/revoke":
                self.refresh_tokens.pop(dict(parse_qsl(body.decode()))["token"], None)
                return Response()
        return Response(status_code=404)

    def _metadata(self, origin):
        endpoints = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
        if self.registers:
            endpoints["registration"] = "register"
        return {
            "issuer": origin,
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
            **{f"{name}_endpoint": f"{origin}/{path}" for name, path in endpoints.items()},
        }

    def _check_token(self, request, body, origin):
        scopes = self.access_tokens.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        challenge = f'Bearer resource_metadata="{origin}/resource"'
        if scopes is None:
            return Response(status_code=401, headers={"WWW-Authenticate": f'{challenge}, scope="read"'})
        if b'"tools/call"' in body and self.scope_for_calls not in scopes.split():
            challenge += f', error="insufficient_scope", scope="{self.scope_for_calls}"'
            return Response(status_code=403, headers={"WWW-Authenticate": challenge})
        return None

    def _authorize(self, query):
        code = secrets.token_hex(8)
        self._codes[code] = query
        answer = {"code": code} if self.user_agrees else {"error": "access_denied"}
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode({**answer, 'state': query['state']})}", 302)

    def _token(self, form):
        if form["grant_type"] == "refresh_token":
            self.refreshes += 1
            scope = self.refresh_tokens.pop(form["refresh_token"], None)
        else:
            asked = self._codes.pop(form["code"])
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            is_right = proof.decode().rstrip("=") == asked["code_challenge"] and form["resource"] == self.url
            scope = asked["scope"] if is_right else None
        if scope is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access_tokens[access] = self.refresh_tokens[refresh] = scope
        self.issued += [access, refresh]
        tokens = {"access_token": access, "refresh_token": refresh}
        return JSONResponse({**tokens, "token_type": "Bearer", "expires_in": 3600, "scope": scope})
