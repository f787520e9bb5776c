"""The routes under /api/v1."""

import logging
from typing import Any

from aiohttp import web
from msgspec import Raw, Struct

from studio.core.records import Answer
from studio.core.uploads import Upload
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.runtime.turn.ownership import owned_chat
from studio.runtime.turn.repeats import Repeated
from studio.runtime.turn.requests import TurnRequest
from studio.server import public, repeats, shapes, turn_streams
from studio.server.bodies import json_response, read_body
from studio.server.errors import HttpError, bad_request, http_error
from studio.server.ownership import UserQuery, check_same_user
from studio.server.routes import Route, traceparent_of
from studio.server.turn_manager import TurnManager
from studio.server.uploads import AttachmentBody
from studio.server.users import UsersApi
from studio.store.errors import JournalError
from studio.store.journal import Journal

log = logging.getLogger(__name__)


# A misspelt `chat_id` must not quietly start a new chat.
class _TurnBody(Struct, forbid_unknown_fields=True):
    agent: str | None = None
    lu: str | None = None
    content: str | None = None
    chat_id: str | None = None
    inputs: dict[str, Any] | None = None
    answers: dict[str, Answer] | None = None
    user: str | None = None
    attachments: list[AttachmentBody] | None = None

    def uploads(self) -> list[Upload]:
        return [attachment.upload for attachment in self.attachments or ()]


class _StopBody(Struct, forbid_unknown_fields=True):
    span_id: str | None = None


class NativeApi:
    """Studio's own HTTP API: turns as event streams, and chats and traces as JSON.

    `ownership.py` has checked that a chat or a trace in the path is the caller's own.
    """

    def __init__(self, turn_manager: TurnManager) -> None:
        self._turn_manager = turn_manager
        self._runtime = turn_manager.runtime
        self.routes = [
            Route(
                "POST",
                "/api/v1/agent",
                self._turn,
                "Run a turn",
                body=_TurnBody,
                headers=repeats.HEADERS,
                streams=shapes.TurnEvent,
            ),
            Route(
                "GET", "/api/v1/agents", self._agents, "List the agents", returns=shapes.AgentList, uses_history=False
            ),
            Route("GET", "/api/v1/chats/{id}", self._chat, "Read a chat", query=UserQuery, returns=shapes.ChatJson),
            Route(
                "POST",
                "/api/v1/chats/{id}/stop",
                self._stop,
                "Stop a turn, a sub-agent or a background task",
                body=_StopBody,
                query=UserQuery,
                returns=shapes.ChatJson,
            ),
            Route(
                "GET",
                "/api/v1/chats/{id}/events",
                self._events,
                "Join the chat's latest turn",
                query=UserQuery,
                streams=shapes.TurnEvent,
            ),
            Route("GET", "/api/v1/traces/{id}", self._trace, "Read a trace", query=UserQuery, returns=shapes.StepJson),
            *UsersApi(self._runtime).routes,
        ]

    async def _turn(self, request: web.Request) -> web.StreamResponse:
        body = await read_body(request, _TurnBody, _TurnBody.uploads)
        check_same_user(request, body.user)
        turn_request = TurnRequest(
            agent=await self._address(body),
            message=body.content,
            inputs=body.inputs or {},
            chat_id=body.chat_id,
            answers=body.answers or {},
            user=body.user,
            traceparent=traceparent_of(request),
            key=await repeats.callers_key(request),
            attachments=body.uploads(),
        )
        try:
            return await turn_streams.start(request, self._turn_manager, turn_request)
        except Repeated as repeat:
            first = repeat.first
            return await turn_streams.join(request, self._turn_manager, first.chat_id, first.trace_id, first.task_id)

    async def _events(self, request: web.Request) -> web.StreamResponse:
        return await turn_streams.join(request, self._turn_manager, request.match_info["id"])

    async def _address(self, body: _TurnBody) -> str:
        """Give the agent that the body names, or else that of its chat."""
        if body.agent is not None:
            return f"{body.lu}/{body.agent}" if body.lu else body.agent
        if body.chat_id is None or body.lu:
            raise bad_request("Give `agent`. It may be left out only with a `chat_id` and no `lu`.")
        try:
            chat = await self._runtime.store.read(owned_chat, body.chat_id, body.user)
        except StudioError as error:
            raise http_error(error) from None
        return chat.agent_id

    async def _agents(self, request: web.Request) -> web.Response:
        return json_response({"agents": [_agent_json(agent) for agent in self._turn_manager.top_level_agents()]})

    async def _chat(self, request: web.Request) -> web.Response:
        try:
            await self._runtime.store.recover()
        except JournalError as error:  # a history that cannot be written can still be read
            log.debug("Crashed work cannot be closed: %s", error)
        return json_response(await self._runtime.store.read(public.chat_json, request.match_info["id"]))

    async def _stop(self, request: web.Request) -> web.Response:
        body = await read_body(request, _StopBody)
        chat_id = request.match_info["id"]
        try:
            await self._runtime.stop(chat_id, body.span_id)
        except StudioError as error:
            raise http_error(error) from None
        return json_response(await self._runtime.store.read(public.chat_json, chat_id))

    async def _trace(self, request: web.Request) -> web.Response:
        if writes := self._runtime.flush():
            await writes
        trace_id = request.match_info["id"]
        encoded = await self._runtime.store.read(_encoded_if_light, trace_id)
        if encoded is None:
            encoded = await self._turn_manager.query_worker.ask(public.encoded_trace, trace_id)
        if encoded:
            return json_response(Raw(encoded))
        raise HttpError(404, "trace_not_found", "There is no such trace.")


def _encoded_if_light(journal: Journal, trace_id: str) -> bytes | None:
    """Encode a trace if that is sooner done than a process is started."""
    return public.encoded_trace(journal, trace_id) if journal.is_light(trace_id) else None


def _agent_json(agent: AgentDef) -> shapes.AgentJson:
    return {
        "id": agent.id,
        "name": agent.name,
        # A project that is itself the Data Product takes its folder's name, which a deployment does not keep.
        "lu": agent.product if agent.product_path else None,
        "description": agent.description,
        "inputs": [
            {"name": declared.name, "required": declared.required, "type": declared.annotation or None}
            for declared in agent.inputs
        ],
        "output_schema": agent.output_schema,
    }
