"""A REST API on loopback, which keeps each request exactly as it arrived, and a project that uses it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.support.harness import echo

SHOP = """
openapi: 3.0.3
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List orders
      parameters:
        - {name: customer, in: query, schema: {type: string}}
        - {name: filter, in: query, schema: {type: object}}
        - {name: X-Note, in: header, schema: {type: string}}
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: getOrder, summary: Get an order}
    delete: {operationId: deleteOrder}
    put:
      operationId: updateOrder
      requestBody:
        content:
          application/json:
            schema: {properties: {id: {type: string}, note: {type: string, nullable: true}}}
  /refunds:
    post:
      operationId: refund
      description: Pay money back.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [amount], properties: {amount: {type: integer}}}
"""
DROP = object()  # as a reply: close the connection without a response


class Received(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def line(self):
        return f"{self.method} {self.target}"


class Reply(NamedTuple):
    content: object = b""  # anything but bytes is sent as JSON
    status: int = 200
    headers: dict | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Received(self.command, self.requestline.split()[1], self.headers, body)
        self.server.requests.append(request)
        reply = self.server.respond(request)
        if reply is DROP:
            self.close_connection = True
            return
        content = reply.content if isinstance(reply.content, bytes) else json.dumps(reply.content).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **(reply.headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def log_message(self, *_):
        pass


class RestApi(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.respond = lambda request: Reply({"ok": True})

    @property
    def lines(self):
        return [request.line for request in self.requests]

    def handle_error(self, *_):
        """A client may hang up on a response that is too long or too late."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ApiProject:
    """The harness's project, with the API `shop` on a server of its own."""

    def __init__(self, harness, server):
        self.harness = harness
        self.server = server
        self.describe(SHOP)
        self.configure()
        harness.agents(main="tools: [API__shop__*]")

    def describe(self, text):
        (self.harness.root / "shop.yaml").write_text(text, "utf-8")

    def configure(self, headers="{}", path="/v1"):
        keys = f"openapi: shop.yaml, base_url: '{self.server.url}{path}', headers: {headers}"
        self.harness.configure(f"api_interfaces: {{shop: {{{keys}}}}}")

    def waive_approvals(self):
        self.harness.agents(main="tools: [API__shop__*: {approve: false}]")

    async def run(self, *calls, **options):
        """Have `main` make these calls. Its answer is what it was told."""
        self.harness.respond(main=[list(calls), echo])
        return await self.harness.run(**options)


@pytest.fixture
def api(harness):
    with RestApi() as server:
        yield ApiProject(harness, server)
