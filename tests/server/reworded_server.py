"""Prints how a server answers wrong calls. With `--reword`, on a Studio that words all of its messages otherwise."""

import asyncio
import json
import sys
from pathlib import Path

from tests.evals.reworded import reword_on_import

FLOWS = """
    def Typed(number: int):
        pass

    def Broken():
        raise ValueError("main needs the input “number”, which nobody gave.")
"""


async def main(root):
    from studio.server.app import address_of, listen, serving
    from tests.support.harness import RuntimeHarness
    from tests.support.provider import Provider, hang
    from tests.support.serving import TOKEN, Caller

    def completion(agent, **inputs):
        return "/v1/chat/completions", {
            "model": agent,
            "messages": [{"role": "user", "content": "Hi"}],
            "metadata": inputs,
        }

    with Provider() as provider, listen("127.0.0.1", 0) as listener:
        harness = RuntimeHarness(root, provider)
        harness.flows(FLOWS)
        harness.agents(main="", typed="hooks: {step_start: Typed}", broken="hooks: {step_start: Broken}")
        provider.respond = lambda request: hang("Half")
        async with serving(harness.runtime, listener, TOKEN, grace=0), Caller(address_of(listener)) as caller:
            turn, busy = await harness.start()
            calls = {
                "missing input": completion("typed"),
                "invalid input": completion("typed", number="x"),
                "broken hook": completion("broken"),
                "empty message": ("/api/v1/agent", {"agent": "main", "content": " "}),
                "unknown chat": ("/api/v1/agent", {"agent": "main", "content": "Hi", "chat_id": "none"}),
                "busy chat": ("/api/v1/agent", {"agent": "main", "content": "Hi", "chat_id": busy}),
            }
            answers = {name: await caller.refusal(route, json=body) for name, (route, body) in calls.items()}
        await turn
        await harness.close()
    print(json.dumps(answers))


if __name__ == "__main__":
    if "--reword" in sys.argv:
        reword_on_import()
    asyncio.run(main(Path(sys.argv[1])))
