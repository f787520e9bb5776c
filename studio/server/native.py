"""The routes under /api/v1."""

from contextlib import suppress
from typing import Any

from aiohttp import web
from msgspec import Raw, Struct

from studio.core.events import Done, Event
from studio.core.records import Answer
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.runtime.turn.requests import TurnRequest
from studio.server import public
from studio.server.sse import EventStream, HttpError, bad_request, json_response, read_body
from studio.server.turn_manager import TurnManager, http_error
from studio.store.errors import JournalError


# A misspelt `chat_id` must not quietly start a new chat.
class _Turn(Struct, forbid_unknown_fields=True):
    agent: str | None = None
    lu: str | None = None
    content: str | None = None
    chat_id: str | None = None
    inputs: dict[str, Any] | None = None
    answers: dict[str, Answer] | None = None


class _Stop(Struct, forbid_unknown_fields=True):
    span_id: str | None = None


class NativeApi:
    def __init__(self, turn_manager: TurnManager) -> None:
        self._turn_manager = turn_manager
        self._runtime = turn_manager.runtime
        self.routes = [
            web.post("/api/v1/agent", self._turn),
            web.get("/api/v1/agents", self._agents),
            web.get("/api/v1/chats/{id}", self._chat),
            web.post("/api/v1/chats/{id}/stop", self._stop),
            web.get("/api/v1/traces/{id}", self._trace),
        ]

    async def _turn(self, request: web.Request) -> web.StreamResponse:
        body = await read_body(request, _Turn)
        order = TurnRequest(
            await self._address(body), body.content, body.inputs or {}, body.chat_id, body.answers or {}
        )
        stream = EventStream(request)
        masker = await self._turn_manager.masker_for(order)

        def emit(event: Event) -> None:
            for shown in public.events_for(public.without_secret_inputs(event, masker) if masker else event):
                stream.add(shown)
            if isinstance(event, Done):
                stream.end()

        await self._turn_manager.begin(order, emit)
        return await stream.send()

    async def _address(self, body: _Turn) -> str:
        if body.agent is not None:
            return f"{body.lu}/{body.agent}" if body.lu else body.agent
        if body.chat_id is None or body.lu:
            raise bad_request("Give `agent`. It may be left out only with a `chat_id` and no `lu`.")
        chat = await self._turn_manager.chat(body.chat_id)
        return chat.agent_id

    async def _agents(self, request: web.Request) -> web.Response:
        return json_response({"agents": [_agent_json(agent) for agent in self._turn_manager.top_agents()]})

    async def _chat(self, request: web.Request) -> web.Response:
        chat = await self._turn_manager.chat(request.match_info["id"])
        with suppress(JournalError):  # a history that cannot be written can still be read
            await self._runtime.store.recover()
        return json_response(await self._runtime.store.read(public.chat_json, chat.id))

    async def _stop(self, request: web.Request) -> web.Response:
        body = await read_body(request, _Stop)
        chat = await self._turn_manager.chat(request.match_info["id"])
        try:
            await self._runtime.stop(chat.id, body.span_id)
        except StudioError as error:
            raise http_error(error) from None
        return json_response(await self._runtime.store.read(public.chat_json, chat.id))

    async def _trace(self, request: web.Request) -> web.Response:
        if writes := self._runtime.flush():
            await writes
        store = self._runtime.store
        trace_id = request.match_info["id"]
        if await store.read(lambda journal: journal.is_light(trace_id)):  # sooner done than a process is started
            encoded = await store.read(public.encoded_trace, trace_id)
        else:
            encoded = await self._turn_manager.query_worker.ask(public.encoded_trace, trace_id)
        if encoded:
            return json_response(Raw(encoded))
        raise HttpError(404, "trace_not_found", "There is no such trace.")


def _agent_json(agent: AgentDef) -> dict[str, Any]:
    return {
        "id": agent.id,
        "name": agent.name,
        # A project that is itself the Data Product takes its folder's name, which a deployment does not keep.
        "lu": agent.product if agent.product_path else None,
        "description": agent.description,
        "inputs": [
            {"name": need.name, "required": need.required, "type": need.annotation or None} for need in agent.inputs
        ],
        "output_schema": agent.output_schema,
    }
