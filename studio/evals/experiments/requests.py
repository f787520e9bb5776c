"""The model requests of one cell: each reuses an earlier reply if it can, and is otherwise paced and paid for."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from studio.core.steps import Adjustment, FailedRequest, ModelCall
from studio.core.usage import NO_USAGE, Usage
from studio.evals.experiments.pacing import RateLimit, Spending
from studio.models.base import ModelReply, ModelRequest, SendRequest, StreamObserver, request_wrapper
from studio.models.failures import RequestError
from studio.models.options import parameters
from studio.models.prices import cost_of
from studio.project.definitions import LlmInterface, Price
from studio.runtime.steps.executor import Work
from studio.traces.experiments.reply_store import ReplyStore
from studio.traces.experiments.scores import add_costs


class PaidReply(Struct, frozen=True):
    """A reply, with what it took to get it."""

    reply: ModelReply
    usage: Usage
    seconds: float
    price: Price | None = None  # the interface's own, at that time


FindReply = Callable[[LlmInterface, ModelRequest], PaidReply | None]

_PAID_REPLY = json.Decoder(PaidReply)
_step: ContextVar[ModelCall | None] = ContextVar("step", default=None)  # None for the judge and a simulated user


class Traffic:
    """What all requests of one experiment share."""

    def __init__(self, experiment_id: str, replies: ReplyStore, spending: Spending) -> None:
        self.experiment_id = experiment_id
        self.replies = replies
        self.spending = spending
        self.rate_limits: defaultdict[tuple[str | None, str | None], RateLimit] = defaultdict(RateLimit)


class CallTime(Struct):
    """The time of one model call."""

    model: float = 0.0  # seconds that the provider took, now or when it first gave the reply
    elapsed: float = 0.0  # seconds that passed here, with waits


class CellRequests:
    """Stands between one cell's model client and the providers."""

    def __init__(self, traffic: Traffic, scope: object, reuses: bool, past_reply: FindReply | None) -> None:
        """Replies are shared between the cells of one `scope`: a row and a repeat, in any experiment."""
        self.count = 0
        self.reused = 0
        self.spent: float | None = 0.0
        self.was_refused = False  # by `max_cost`
        self.times: defaultdict[str, CallTime] = defaultdict(CallTime)  # by span id
        self._traffic = traffic
        self._scope = scope
        self._reuses = reuses
        self._past_reply = past_reply
        self._asked: Counter[bytes] = Counter()
        self._last_own_key: bytes | None = None

    @contextmanager
    def intercepting(self) -> Iterator[None]:
        """Take the requests of this task, and of the tasks that it starts."""
        token = request_wrapper.set(lambda send: partial(self._get_reply, send))
        try:
            yield
        finally:
            request_wrapper.reset(token)

    async def on_model_call(self, step: ModelCall, work: Work) -> None:
        token = _step.set(step)
        try:
            await work()
        finally:
            _step.reset(token)

    def forget_last_own_reply(self) -> None:
        """Drop the last reply of the judge or the simulated user. If it caused an error, it would do so for ever."""
        if self._last_own_key:
            self._traffic.replies.delete(self._last_own_key)

    async def _get_reply(
        self, send: SendRequest, interface: LlmInterface, request: ModelRequest, observer: StreamObserver
    ) -> ModelReply:
        if interface.model is None:  # a script is free, and may have been edited
            return await send(interface, request, observer)
        began = time.perf_counter()
        step = _step.get()
        params = parameters(interface, request)
        digest = _digest([self._scope, interface.model, interface.api_base, params, request.messages, request.tools])
        # Equal requests within one run, as for a vote, each want a reply of their own.
        self._asked[digest] += 1
        key = digest + self._asked[digest].to_bytes(4)
        if step is None:
            self._last_own_key = key
        paid = self._earlier_reply(key, interface, request) if self._reuses else None
        is_reused = paid is not None
        if paid:
            _hand_over(paid, interface, params, observer)
        else:
            try:
                paid = await self._pay(send, interface, request, observer)
            except RequestError:
                self._asked[digest] -= 1  # a retry is the same request
                raise
            self._traffic.replies.put(key, self._traffic.experiment_id, json.encode(paid))
        self.count += 1
        self.reused += is_reused
        if step:
            step.span.reused = is_reused and (step.span.reused or step.span.id not in self.times)
            self.times[step.span.id].model += paid.seconds
            self.times[step.span.id].elapsed += time.perf_counter() - began
        return paid.reply

    def _earlier_reply(self, key: bytes, interface: LlmInterface, request: ModelRequest) -> PaidReply | None:
        if self._past_reply and (paid := self._past_reply(interface, request)):
            return paid
        stored = self._traffic.replies.get(key)
        try:
            return _PAID_REPLY.decode(stored) if stored else None
        except DecodeError:  # another version of Studio stored it
            return None

    async def _pay(
        self, send: SendRequest, interface: LlmInterface, request: ModelRequest, observer: StreamObserver
    ) -> PaidReply:
        """Send the request. Waiting for a rate limit uses none of the agent's retries."""
        rate_limit = self._traffic.rate_limits[interface.api_base, interface.model]
        spending = self._traffic.spending
        while True:
            try:
                await spending.begin_request()
            except RequestError:
                self.was_refused = True
                raise
            meter = _Meter(observer)
            try:
                await rate_limit.wait()
                reply = await send(interface, request, meter)
            except RequestError as failure:
                seconds = rate_limit.pause_for(failure)
                if seconds is None:
                    raise
                observer.retrying(FailedRequest(interface.name, "The provider's rate limit was reached.", seconds))
            else:
                rate_limit.note_reply()
                return PaidReply(reply, meter.usage, time.perf_counter() - meter.began, interface.price)
            finally:
                spending.end_request(meter.usage)
                self.spent = add_costs(self.spent, meter.usage.cost)


class _Meter(StreamObserver):
    """Notes when one request went out and what it used, and tells another observer everything."""

    def __init__(self, observer: StreamObserver) -> None:
        self.usage = NO_USAGE
        self.began = 0.0
        self._observer = observer

    def sending(self, interface: str, model: str, scripted: bool, params: dict[str, Any]) -> None:
        self.began = time.perf_counter()
        self._observer.sending(interface, model, scripted, params)

    def text(self, delta: str) -> None:
        self._observer.text(delta)

    def thinking(self, delta: str) -> None:
        self._observer.thinking(delta)

    def streaming(self, usage_so_far: Callable[[], Usage]) -> None:
        self._observer.streaming(usage_so_far)

    def adjusted(self, adjustments: set[Adjustment]) -> None:
        self._observer.adjusted(adjustments)

    def used(self, usage: Usage) -> None:
        self.usage += usage
        self._observer.used(usage)


def _hand_over(paid: PaidReply, interface: LlmInterface, params: dict[str, Any], observer: StreamObserver) -> None:
    """Tell the observer of an earlier reply as if it came now, so that costs and budgets count it."""
    usage = paid.usage
    if paid.price != interface.price:
        usage = replace(usage, cost=cost_of(interface, usage.input_tokens, usage.output_tokens, usage.cached_tokens))
    observer.sending(interface.name, interface.model or "", False, without_header_values(params))
    if text := paid.reply.message.text:
        observer.text(text)
    observer.used(usage)


def without_header_values(params: dict[str, Any]) -> dict[str, Any]:
    """Give a request's parameters as the history has them. A header's value may be a key."""
    return {**params, "extra_headers": list(params["extra_headers"])} if "extra_headers" in params else params


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.encode(value)).digest()
