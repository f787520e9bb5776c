"""Asks a model: its key, its retries, then its fallbacks."""

import asyncio
import logging
import os
import random
from collections.abc import Callable
from functools import cache, cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from studio.core.messages import Attachment
from studio.core.steps import FailedRequest
from studio.core.usage import format_duration
from studio.errors import StudioError
from studio.models.assembler import Assembler
from studio.models.attachment_contents import Contents, ReadBlob
from studio.models.attachments import show_attachments
from studio.models.base import (
    ModelError,
    ModelReply,
    ModelRequest,
    Outgoing,
    StreamObserver,
    Transport,
    current_observer,
    request_wrapper,
)
from studio.models.chunks import Chunk
from studio.models.embeddings import Embeddings, request_embeddings
from studio.models.failures import MAX_REPLY_CHARS, ContextFullError, RequestError, too_long
from studio.models.options import idle_timeout, key_variable, parameters
from studio.models.prices import model_facts
from studio.models.recovery import Recovery
from studio.models.transports import litellm_chat
from studio.models.wire import encode_messages, encode_tools
from studio.project.definitions import LlmInterface, Team
from studio.project.uses import interfaces_of, with_fallbacks
from studio.secrets.detection import SHORTEST_SECRET
from studio.secrets.keys import Secrets, check_key
from studio.secrets.mask import MASK
from studio.util.garbage import collection_paused
from studio.util.lazy import lazy_pattern

if TYPE_CHECKING:
    from studio.project.model_script import Script

log = logging.getLogger(__name__)

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 20.0
LONGEST_RETRY_AFTER = 120.0  # beyond this, a fallback or an error serves better than a silent wait
_LONGEST_MESSAGE = 700
_REPORT_EVERY_CHARS = 256  # how often a growing reply is checked against its budgets
_QUOTED_BASE64 = lazy_pattern(r"(?<=base64,)[\w+/=\\]+|[A-Za-z0-9+/]{200,}=*")  # a provider may quote the request
_ADDRESS_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")
_attachments_of = attrgetter("attachments")


class Models:
    """The models of one turn. Keys and scripts are read once for each."""

    def __init__(self, team: Team, secrets: Secrets, read_blob: ReadBlob | None = None) -> None:
        """`read_blob` gives the bytes of the images and files that messages refer to."""
        self._read_blob = read_blob
        self._team = team
        self._secrets = secrets
        self._keys: dict[str, str | None] = {}
        self._scripts: dict[str, Script] = {}

    @cached_property
    def _contents(self) -> Contents:
        return Contents(self._read_blob, self._secrets.mask)

    @cached_property
    def _addresses(self) -> tuple[str | None, ...]:
        return tuple(map(os.environ.get, _ADDRESS_VARIABLES))

    def context_window(self, interface_name: str) -> int | None:
        """Give how many input tokens the interface's model takes, where that is known."""
        interface = self._team.config.interface(interface_name)
        facts = model_facts(interface.model) if interface and interface.model else None
        return facts.context_window if facts else None

    async def complete(self, request: ModelRequest, observer: StreamObserver) -> ModelReply:
        """Get a reply from the request's interface, or else from its fallbacks. Raises ModelError."""
        token = current_observer.set(observer)
        try:
            return await self._ask_with_fallbacks(request, observer)
        finally:
            current_observer.reset(token)  # or the caller's task would keep the turn alive

    async def _ask_with_fallbacks(self, request: ModelRequest, observer: StreamObserver) -> ModelReply:
        errors: list[str] = []  # one for each interface that gave up
        causes: list[RequestError] = []
        last_try: FailedRequest | None = None
        for interface in with_fallbacks(self._team.config, [request.interface]):
            if last_try:
                observer.retrying(last_try)
            try:
                return await self._ask_with_retries(interface, request, observer)
            except RequestError as failure:
                last_try = FailedRequest(interface.name, self._describe(interface, failure), 0.0)
                errors.append(f"{_title(interface)}: {last_try.error}")
                causes.append(failure)
        if not errors:
            raise ModelError(f"There is no model `{request.interface}`. Add it to `llm_interfaces` in studio.yaml.")
        raise _model_error("\n".join(errors), causes)

    async def embed(self, interface: LlmInterface, texts: list[str], max_retries: int) -> Embeddings:
        """Get a vector for each text from one interface, without its fallbacks. Raises ModelError."""
        retries = 0
        while True:
            try:
                return await request_embeddings(interface, await self._key(interface), texts)
            except RequestError as failure:
                log.info("Embedding by `%s` failed with status %s", interface.name, failure.status)
                wait = _wait_after(failure, retries) if retries < max_retries else None
                if wait is None:
                    raise ModelError(f"{_title(interface)}: {self._describe(interface, failure)}") from None
            retries += 1
            await asyncio.sleep(wait)

    async def _ask_with_retries(
        self, interface: LlmInterface, request: ModelRequest, observer: StreamObserver
    ) -> ModelReply:
        """Get a reply from one interface. Raises RequestError.

        Asking again after a first empty reply, or with a mended request, uses none of the retries.
        """
        recovery = Recovery(interface, request)
        accepts_empty = interface.model is None  # a script would say the same again
        wrap = request_wrapper.get()
        ask = wrap(self._ask) if wrap else self._ask
        retries = 0
        while True:
            try:
                reply = await ask(interface, recovery.request, observer)
            except RequestError as failure:
                log.info("Request %d to `%s` failed with status %s", retries + 1, interface.name, failure.status)
                wait: float | None = 0.0
                if not recovery.mend(failure):
                    wait = _wait_after(failure, retries) if retries < request.max_retries else None
                    retries += 1
                if wait is None:
                    raise
                attempt = FailedRequest(interface.name, self._describe(interface, failure), wait)
            else:
                if accepts_empty or not _is_empty(reply):
                    recovery.succeeded()
                    return reply
                accepts_empty = True
                attempt = FailedRequest(interface.name, "The model gave an empty reply.", 0.0)
            observer.retrying(attempt)
            await asyncio.sleep(attempt.waited)

    async def _ask(self, interface: LlmInterface, request: ModelRequest, observer: StreamObserver) -> ModelReply:
        """Send one request. Raises RequestError."""
        stream = None if interface.model is None else await load_transport(interface.transport)
        params = parameters(interface, request)
        # A header's value may be a key.
        shown = {**params, "extra_headers": list(params["extra_headers"])} if "extra_headers" in params else params
        observer.sending(interface.name, interface.model or interface.script or "", interface.model is None, shown)
        assembler = Assembler(interface, request, self._secrets, observer)
        add = _within_limits(assembler, observer)
        try:
            if stream is None:
                await self._follow_script(interface, request, add)
            else:
                await self._stream(stream, interface, request, params, assembler, add, observer)
            return assembler.reply()
        except (Exception, asyncio.CancelledError):
            assembler.break_off()
            raise
        finally:
            if assembler.begun:
                observer.used(assembler.usage())

    async def _follow_script(
        self, interface: LlmInterface, request: ModelRequest, add: Callable[[list[Chunk]], None]
    ) -> None:
        from studio.models.transports import scripted
        from studio.project.model_script import read_script

        path = interface.script or ""
        try:
            if path not in self._scripts:
                self._scripts[path] = read_script(self._team.root, path)
            await scripted.stream(self._scripts[path], request, add)
        except StudioError as error:
            raise RequestError(str(error), retry=False) from None

    async def _stream(
        self,
        stream: Transport,
        interface: LlmInterface,
        request: ModelRequest,
        params: dict[str, Any],
        assembler: Assembler,
        add: Callable[[list[Chunk]], None],
        observer: StreamObserver,
    ) -> None:
        """Send the request through a transport, and end it if the model stays silent for too long."""
        key = await self._key(interface)
        seconds = idle_timeout(interface)
        tools = encode_tools(request.tools, interface.model or "")
        shown = request.messages
        is_adjusted = False
        if has_attachments := any(map(_attachments_of, shown)):
            shown, warnings, is_adjusted = await show_attachments(request, interface, self._contents)
            observer.warned(warnings)
        messages, assembler.bound_to, adjustments = encode_messages(shown, tools, interface, self._url_of)
        if is_adjusted:
            adjustments.add("attachments")
        if request.lost_reasoning:
            adjustments.add("reasoning")
        if adjustments:
            observer.adjusted(adjustments)
        loop = asyncio.get_running_loop()
        renewed = loop.time()

        def receive(chunks: list[Chunk]) -> None:
            nonlocal renewed
            before = assembler.received
            add(chunks)
            now = loop.time()
            # Moving a timer is costly, so it is not done for every chunk.
            if assembler.received != before and now - renewed > seconds / 100:
                renewed = now
                deadline.reschedule(now + seconds)

        addresses = () if interface.transport == "direct" else self._addresses
        try:
            async with asyncio.timeout_at(renewed + seconds) as deadline:
                await stream(Outgoing(interface, key, params, messages, tools, has_attachments, addresses), receive)
        except TimeoutError:
            assembler.begun = True
            advice = "`timeout` in the interface's `params` sets how long to wait."
            raise RequestError(f"The model sent nothing for {seconds:g} s. {advice}", retry=True) from None
        except asyncio.CancelledError:
            assembler.begun = True  # the provider may have read the prompt already
            raise

    def _url_of(self, part: Attachment) -> str:
        return self._contents.made_url(part)

    async def _key(self, interface: LlmInterface) -> str | None:
        name, required = key_variable(interface)
        if name is None:
            return None
        try:
            if name not in self._keys:
                key = self._secrets.get(name, keyring=False) or await asyncio.to_thread(self._secrets.get, name)
                if key:
                    check_key(key, name)
                self._keys[name] = key
        except StudioError as error:
            raise RequestError(str(error), retry=False) from None
        if required and self._keys[name] is None:
            where = "Set it in the environment or in the project's .env, or use Connect a model…"
            raise RequestError(f"{name} is not set. {where}", retry=False)
        return self._keys[name]

    def _describe(self, interface: LlmInterface, failure: RequestError) -> str:
        """Word a failure for the user: masked, on one line, and with advice where there is some."""
        message = str(failure)
        name = key_variable(interface).name
        key = self._keys.get(name or "")
        if key and len(key) >= SHORTEST_SECRET:  # a provider may quote it, and here even a plain word is the key
            message = message.replace(key, MASK)
        message = " ".join(self._secrets.mask(message).split())  # masked first, or a cut could leave half a key
        message = _QUOTED_BASE64.sub("…", message)
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE] + "…"
        advice = ""
        if failure.status in (401, 403):
            advice = f"Check the key in {name}." if name else "No key was sent: name its variable in `api_key_env`."
        elif failure.status == 404:
            where = " and `api_base`, which often ends in /v1" if interface.api_base else ""
            advice = f"Check the model's name{where}."
        elif failure.wait and failure.wait > LONGEST_RETRY_AFTER:
            advice = f"The provider asks to wait {format_duration(failure.wait)}."
        return f"{message.removesuffix('.')}. {advice}" if advice else message


def _model_error(message: str, causes: list[RequestError]) -> ModelError:
    """Make the error of a call that every interface failed. A full context comes first, since it can be mended."""
    for cause in causes:
        if isinstance(cause, ContextFullError):
            data: dict[str, Any] = {"window": cause.window} if cause.window else {}
            return ModelError(message, code=cause.code, **data)
    return ModelError(message, code=causes[0].code)


def _within_limits(assembler: Assembler, observer: StreamObserver) -> Callable[[list[Chunk]], None]:
    """Make a function that adds chunks to the reply, and raises when the reply must not go on."""
    reported = 0

    def add(chunks: list[Chunk]) -> None:
        nonlocal reported
        size_before = assembler.size
        had_finished = assembler.finish_reason is not None
        assembler.add(chunks)
        size = assembler.size
        if size == size_before:
            return
        if size > MAX_REPLY_CHARS:
            raise too_long()
        if size - reported >= _REPORT_EVERY_CHARS:
            reported = size
            # A reply that has just become complete is paid for, so ending it would save nothing.
            if had_finished or assembler.finish_reason is None:
                observer.streaming(assembler.usage)

    return add


async def load_transport(name: str) -> Transport:
    """Import a transport. That can take seconds the first time, so it comes before a request's time begins."""
    if name != "direct":
        await litellm_chat.ready()
    return _transport(name)


@cache
def _transport(name: str) -> Transport:
    # aiohttp is slow to import, and a scripted model does not need it.
    with collection_paused():
        from studio.models.transports import direct

        if name == "direct":
            return direct.stream
        from studio.models.transports import native

    return native.stream if name == "native" else litellm_chat.stream


def _is_empty(reply: ModelReply) -> bool:
    """Whether the model said nothing, though it had room to."""
    return not (reply.message.tool_calls or reply.message.text.strip() or reply.finish_reason == "length")


def _wait_after(failure: RequestError, retries: int) -> float | None:
    """Give the seconds until the next try, or None when there is no point in one."""
    if not failure.retry or (failure.wait or 0) > LONGEST_RETRY_AFTER:
        return None
    if failure.wait is not None:
        return failure.wait * random.uniform(1, 1.1)
    return min(LONGEST_BACKOFF, FIRST_BACKOFF * 2.0 ** min(retries, 16)) * random.uniform(0.5, 1)


def _title(interface: LlmInterface) -> str:
    if interface.name == interface.model:
        return interface.name
    return f"Model `{interface.name}` ({interface.model or 'scripted'})"


def warm_up(team: Team) -> None:
    """Import what the team's models need. This blocks for seconds where that is litellm, so call it in a thread."""
    reachable = interfaces_of(team.config, team.agents.values())
    transports = {interface.transport for interface in reachable if interface.model}
    for name in transports:
        _transport(name)
    if transports - {"direct"}:
        litellm_chat.load()
