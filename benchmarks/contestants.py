"""The runtimes being timed. Each builds `run(message, manager)`, which streams one turn and returns its answer."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

Run = Callable[[str, bool], Awaitable[str]]
Tool = Callable[..., Awaitable[str]]
PROMPT = "You are a test agent."
LIMITS = "settings: {max_iterations: 1000, max_sub_agents: 5000, max_concurrency: 5000, parallel_tools: true}\n"


async def ping(x: int) -> str:
    """Return pong."""
    return f"pong {x}"


def write_project(base: str, folder: Path, transport: str = "direct", flow: str = "async def") -> None:
    files = {
        "studio.yaml": f"llm_interfaces:\n  default: {{model: openai/mock, api_base: '{base}',"
        f" api_key_env: OPENAI_API_KEY, transport: {transport}}}\n",
        "Flows/ping.py": f'{flow} ping(x: int) -> str:\n    """Return pong."""\n    return f"pong {{x}}"\n',
        "AI/Agents/solo/agent.yaml": f"description: Solo\nsystem_prompt: {PROMPT}\ntools: [ping]\n{LIMITS}",
        "AI/Agents/manager/agent.yaml": f"description: Manager\nsystem_prompt: {PROMPT}\ntools: []\n"
        f"sub_agents: [{{name: worker, as_tool: true}}]\n{LIMITS}",
        "AI/Agents/manager/Subagents/worker.yaml": f"description: Run a job.\nsystem_prompt: {PROMPT}\ntools: [ping]\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def studio(base: str, folder: Path, transport: str = "direct", flow: str = "async def") -> Run:
    """This project, as users call it, with its journal on disk."""
    from studio import open_project

    write_project(base, folder, transport, flow)
    project = open_project(folder)
    agents = {False: project.agent("solo"), True: project.agent("manager")}

    async def run(message: str, manager: bool) -> str:
        events = [event async for event in agents[manager].stream(message)]
        return str(events[-1].answer)

    return run


def studio_plain(base: str, folder: Path) -> Run:
    """The same with a plain function as its flow."""
    return studio(base, folder, flow="def")


def studio_litellm(base: str, folder: Path) -> Run:
    return studio(base, folder, transport="litellm")


def agno(base: str, folder: Path) -> Run:
    """The fastest framework known to us. It stores no trace here, which favours it."""
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    async def worker(input: str) -> str:
        """Run a job."""
        return await run(input, False)

    model = OpenAIChat(id="mock", base_url=base, api_key="mock")
    agents = {
        manager: Agent(model=model, instructions=PROMPT, tools=[tool], telemetry=False)
        for manager, tool in ((False, ping), (True, worker))
    }

    async def run(message: str, manager: bool) -> str:
        events = agents[manager].arun(message, stream=True)
        return "".join([e.content async for e in events if e.event == "RunContent" and e.content])

    return run


def bare_loop(deltas: Callable[[list[dict[str, Any]]], Any], tool: Tool = ping) -> Run:
    """The least that an agent loop can do: no checks, no events, no trace."""

    async def call_tool(call: dict[str, Any]) -> dict[str, Any]:
        arguments = json.loads(call["function"]["arguments"])
        result = await (tool(**arguments) if "x" in arguments else run(arguments["input"], False))
        return {"role": "tool", "tool_call_id": call["id"], "content": result}

    async def run(message: str, manager: bool) -> str:
        messages: list[dict[str, Any]] = [{"role": "user", "content": message}]
        while True:
            text, calls = [], {}
            async for content, pieces in deltas(messages):
                text.append(content or "")
                for piece in pieces or ():
                    if piece.get("id"):
                        function = {"name": piece["function"]["name"], "arguments": ""}
                        calls[piece["index"]] = {"id": piece["id"], "type": "function", "function": function}
                    calls[piece["index"]]["function"]["arguments"] += piece["function"]["arguments"] or ""
            if not calls:
                return "".join(text)
            messages.append({"role": "assistant", "content": None, "tool_calls": list(calls.values())})
            messages += await asyncio.gather(*map(call_tool, calls.values()))

    return run


def floor(base: str, folder: Path, tool: Tool = ping) -> Run:
    """A bare loop on aiohttp: the limit for Python."""
    import aiohttp

    bytes(1024 * 1024)  # raises glibc's threshold, which spares each read of a socket a memory mapping
    client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def deltas(messages: list[dict[str, Any]]) -> Any:
        async with client.post(f"{base}/chat/completions", json={"messages": messages, "stream": True}) as response:
            rest = b""
            async for data in response.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        for choice in json.loads(line[6:].decode())["choices"]:
                            yield choice["delta"].get("content"), choice["delta"].get("tool_calls")

    return bare_loop(deltas, tool)


def safe_floor(base: str, folder: Path) -> Run:
    """The floor with Studio's two guarantees: a call is synced to the disk first, and runs in another process."""
    import sqlite3
    import subprocess
    import sys
    from concurrent.futures import ThreadPoolExecutor

    history = sqlite3.connect(folder / "calls.db", isolation_level=None, check_same_thread=False)
    history.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE calls (x)")
    writer = ThreadPoolExecutor(1)
    answering = "import sys\nfor line in sys.stdin: sys.stdout.write('pong ' + line); sys.stdout.flush()"
    worker = subprocess.Popen([sys.executable, "-c", answering], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    async def call_safely(x: int) -> str:
        await asyncio.wrap_future(writer.submit(history.execute, "INSERT INTO calls VALUES (?)", [x]))
        worker.stdin.write(b"%d\n" % x)
        worker.stdin.flush()
        return worker.stdout.readline().decode().strip()

    return floor(base, folder, call_safely)


def autoagents(base: str, folder: Path) -> Run:
    """A framework with a core in Rust, which stores no trace. It has no sub-agents here."""
    from autoagents_py import AgentBuilder, LLMBuilder, tool
    from autoagents_py.prebuilt import ReActAgent, SlidingWindowMemory

    # Its `openai` back end speaks the Responses API, and the others here speak Chat Completions.
    llm = LLMBuilder("openrouter").api_key("mock").base_url(f"{base}/").model("mock").build()
    agent = ReActAgent("solo", PROMPT).tools([tool(description="Return pong.")(ping)]).max_turns(1000)

    async def run(message: str, manager: bool) -> str:
        handle = await AgentBuilder(agent).llm(llm).memory(SlidingWindowMemory(1000)).build()
        return [chunk["response"] async for chunk in handle.run_stream(message)][-1]  # the last holds the whole

    return run


def litellm(base: str, folder: Path) -> Run:
    """A bare loop on litellm: the limit for calls that go through it."""
    from litellm import acompletion

    async def deltas(messages: list[dict[str, Any]]) -> Any:
        options = {"api_base": base, "stream": True, "stream_options": {"include_usage": True}}
        async for chunk in await acompletion("openai/mock", messages, **options):
            for choice in chunk.choices:
                yield choice.delta.content, [call.model_dump() for call in choice.delta.tool_calls or ()]

    return bare_loop(deltas)
