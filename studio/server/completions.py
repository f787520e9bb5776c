"""The OpenAI protocol: an agent as a model."""

import asyncio
import time
from collections import OrderedDict
from hashlib import sha256
from typing import Any, Literal

from aiohttp import web
from msgspec import Raw, Struct, json

from studio.core.chat_format import message_json
from studio.core.events import Done, Event, ThinkingDelta, ThinkingWithdrawn, TurnStarted
from studio.core.messages import Message, Role
from studio.core.steps import Step, flow_of, has_effect
from studio.project.definitions import AgentDef
from studio.runtime.agent.inputs import Inputs
from studio.runtime.flows.values import clean_text
from studio.runtime.steps.signals import RunEnded
from studio.runtime.turn.requests import TurnRequest
from studio.server import public
from studio.server.bodies import json_response, read_body
from studio.server.errors import HttpError, bad_request
from studio.server.sse import EventStream
from studio.server.turn_manager import TurnManager
from studio.store.journal import Journal

REMEMBERED_REQUESTS = 10_000
_RETRY_COUNT = "X-Stainless-Retry-Count"  # OpenAI's clients number their tries


class _Part(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None
    tool_calls: list[Any] | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Format(Struct):
    type: str = "text"


class _CompletionBody(Struct):
    """The fields of a request that matter. Sampling parameters are the agent's own, so those are ignored."""

    model: str
    messages: list[_Message]
    metadata: dict[str, Any] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    response_format: _Format | None = None


class CompletionsApi:
    """The routes under /v1, which OpenAI's clients call."""

    def __init__(self, turn_manager: TurnManager) -> None:
        self._turn_manager = turn_manager
        self._started = int(time.time())
        self._recent: OrderedDict[bytes, TurnStarted] = OrderedDict()  # by a digest of the request
        self.routes = [
            web.post("/v1/chat/completions", self._complete),
            web.get("/v1/models", self._models),
            web.get("/v1/models/{id:.+}", self._model),
        ]

    async def _models(self, request: web.Request) -> web.Response:
        return json_response(
            {"object": "list", "data": [self._as_model(agent) for agent in self._turn_manager.top_level_agents()]}
        )

    async def _model(self, request: web.Request) -> web.Response:
        return json_response(self._as_model(self._turn_manager.agent(request.match_info["id"])))

    def _as_model(self, agent: AgentDef) -> dict[str, Any]:
        return {"id": agent.id, "object": "model", "created": self._started, "owned_by": "subagent-studio"}

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await read_body(request, _CompletionBody)
        ended: asyncio.Future[Done] = asyncio.get_running_loop().create_future()
        stream = _CompletionStream(request, body) if body.stream else None

        def emit(event: Event) -> None:
            if isinstance(event, Done) and not ended.done():
                ended.set_result(event)
            elif stream and isinstance(event, ThinkingDelta):
                stream.add_reasoning(event.text)
            elif stream and isinstance(event, ThinkingWithdrawn):  # this protocol can take nothing back
                stream.add_reasoning("\n\n[That attempt failed. The model starts again.]\n\n")

        digest = sha256(await request.read()).digest()
        is_retry = request.headers.get(_RETRY_COUNT, "0") != "0"
        if is_retry:
            error = await self._repeat_error(digest)
            if error:
                return _error_response(error)
        first = await self._turn_manager.begin(self._turn_request(body), emit, needs_caller=True)
        if isinstance(first, TurnStarted):
            self._remember(digest, first)
        common_fields = {"id": f"chatcmpl-{first.trace_id}", "created": int(time.time()), "model": body.model}
        headers = {"X-Chat-Id": first.chat_id or "", "X-Trace-Id": first.trace_id or ""}
        try:
            if stream:
                return await stream.send(common_fields, ended, headers)
            response = _json_completion(common_fields, await asyncio.shield(ended))
            response.headers.update(headers)
            return response
        finally:
            if not ended.done() and first.chat_id:  # hanging up is this protocol's only way to cancel
                self._turn_manager.runtime.ask_to_stop(first.chat_id)

    def _remember(self, digest: bytes, started: TurnStarted) -> None:
        self._recent[digest] = started
        self._recent.move_to_end(digest)
        if len(self._recent) > REMEMBERED_REQUESTS:
            self._recent.popitem(last=False)

    async def _repeat_error(self, digest: bytes) -> HttpError | None:
        """Give the error for a retry whose first try may have taken effect.

        A client sends a request again by itself after its time-out, and must not pay twice by that.
        """
        earlier = self._recent.get(digest)
        if earlier is None:
            return None
        runtime = self._turn_manager.runtime
        if earlier.trace_id not in runtime.active_turns and not await runtime.store.read(_turn_may_have_acted, earlier):
            return None
        message = f"This request may have taken effect already, in the chat {earlier.chat_id}, so it is not repeated."
        return HttpError(409, "already_sent", message)

    def _turn_request(self, body: _CompletionBody) -> TurnRequest:
        """Check that an agent can honour the body, and translate it."""
        agent = self._turn_manager.agent(body.model)
        inputs = body.metadata or {}
        if body.tools or body.functions:
            raise bad_request("An agent has its own tools and cannot call yours. Leave out `tools` and `functions`.")
        if body.n not in (None, 1):
            raise bad_request("An agent gives one answer. Leave out `n`.")
        if body.response_format and body.response_format.type != "text" and agent.output_schema is None:
            raise bad_request(f"{agent.name} has no `output_schema`, so it cannot promise a `response_format`.")
        if not body.messages or body.messages[-1].role != "user":
            raise bad_request("The last of `messages` must be the user's.")
        try:
            Inputs.from_caller(inputs).require(agent)
        except RunEnded as missing:
            raise bad_request(f"{missing.failure.message} Inputs go in `metadata`.") from None
        *earlier, last = map(self._message, body.messages)
        history = [message for message in earlier if message.text.strip()]  # providers refuse empty ones
        return TurnRequest(agent.id, last.text, inputs, unattended=True, earlier_messages=history)

    def _message(self, message: _Message) -> Message:
        if message.role == "tool" or message.role == "function" or message.tool_calls:
            raise bad_request("`messages` cannot hold tool calls or their results. An agent calls its own tools.")
        content = message.content or ""
        if not isinstance(content, str):
            for part in content:
                if part.type != "text":
                    raise bad_request(f"`messages` can hold only text, not “{part.type[:40]}”.")
            content = "\n".join(part.text for part in content)
        role: Role = "system" if message.role == "developer" else message.role
        return Message.of(role, clean_text(content, self._turn_manager.runtime.services.secrets))


def _turn_may_have_acted(journal: Journal, turn: TurnStarted) -> bool:
    steps = journal.undecoded().steps(turn.trace_id).values()
    return any(_may_have_acted(step) for step in steps) or bool(journal.tasks(turn.chat_id))


def _may_have_acted(step: Step) -> bool:
    if has_effect(step):
        return True
    return bool(flow_of(step)) and step.span.name != "step_start"  # that hook is safe to repeat


def _error_response(error: HttpError) -> web.Response:
    response = json_response(error.body, error.status)
    response.headers["X-Should-Retry"] = "false"  # or OpenAI's clients would run the turn's flows twice more
    return response


def _json_completion(common_fields: dict[str, Any], done: Done) -> web.Response:
    if error := _http_error(done):
        return _error_response(error)
    message = message_json(Message.of("assistant", _text(done)))
    choice = {"index": 0, "message": message, "finish_reason": done.cut_off or "stop"}
    return json_response(common_fields | {"object": "chat.completion", "choices": [choice], "usage": _usage(done)})


class _CompletionStream:
    """Sends reasoning as it comes, and the whole answer when the turn has ended.

    Until then any of the answer's text can be withdrawn, and this protocol cannot take text back.
    """

    def __init__(self, request: web.Request, body: _CompletionBody) -> None:
        self._events = EventStream(request)
        self._includes_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._common_fields: dict[str, Any] = {}
        self._early_reasoning: list[str] = []  # what came before `send`

    def add_reasoning(self, text: str) -> None:
        if self._common_fields:
            self._add_chunk({"reasoning_content": text})
        else:
            self._early_reasoning.append(text)

    async def send(
        self, common_fields: dict[str, Any], ended: asyncio.Future[Done], headers: dict[str, str]
    ) -> web.StreamResponse:
        self._common_fields = common_fields | {"object": "chat.completion.chunk"}
        self._add_chunk({"role": "assistant", "content": ""})
        for text in self._early_reasoning:
            self.add_reasoning(text)
        ended.add_done_callback(lambda _: self._finish(ended.result()))
        return await self._events.send(headers)

    def _add_chunk(self, delta: dict[str, str], finish: str | None = None) -> None:
        self._events.add(self._common_fields | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _finish(self, done: Done) -> None:
        if error := _http_error(done):
            self._events.add(error.body)
        else:
            self._add_chunk({"content": _text(done)})
            self._add_chunk({}, done.cut_off or "stop")
            if self._includes_usage:
                self._events.add(self._common_fields | {"choices": [], "usage": _usage(done)})
        self._events.add(Raw(b"[DONE]"))
        self._events.end()


def _http_error(done: Done) -> HttpError | None:
    message = public.result(done).error
    if message is None:
        return None
    if public.input_error(done.failure):
        return bad_request(message)
    return HttpError(500, f"turn_{done.status}", message)


def _text(done: Done) -> str:
    if done.status == "waiting":  # nobody can be asked here, so it waits for a time
        return f"This work is scheduled, and goes on at {done.resumes_at}."
    return done.answer if done.output is None else json.encode(done.output).decode()  # without a code fence


def _usage(done: Done) -> dict[str, int]:
    usage = done.usage
    return {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.tokens}
