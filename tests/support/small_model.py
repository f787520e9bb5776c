"""A `respond` for the fake provider that has a small context window."""

import json

from tests.support.provider import call, context_full

FETCH = '''
    def fetch(size: int) -> str:
        """Fetch a page."""
        _log(f"fetch {size}")
        return "x" * size

    def pay() -> None:
        """Pay."""
        _log("pay")
'''


class SmallModel:
    def __init__(self, reply, chars=64_000):
        self.reply = reply
        self.chars = chars
        self.summary = "The summary"
        self.refusals = 0
        self.summaries = 0

    def __call__(self, request):
        if len(json.dumps(request.messages)) > self.chars:
            self.refusals += 1
            return context_full(self.chars // 4)
        if request.system.startswith("Summarise"):
            self.summaries += 1
            return self.summary
        return self.reply(request)


def fetch_then_answer(size):
    return lambda request: "Read it" if request.results else call("fetch", size=size)
