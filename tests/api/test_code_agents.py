import asyncio
import json
from dataclasses import dataclass
from functools import partial

import pytest
from pydantic import BaseModel

import studio
from tests.support.harness import echo
from tests.support.provider import call


@pytest.fixture
def model(harness, monkeypatch):
    (harness.root / "studio.yaml").unlink()
    monkeypatch.chdir(harness.root)
    return {"model": "openai/big", "api_base": harness.provider.url}


def read_file(name: str) -> str:
    """Read a file."""
    return f"text of {name}"


def test_a_team_in_code_runs_on_the_same_runtime_and_leaves_a_trace(harness, model):
    writer = studio.Agent(
        name="writer", description="Drafts.", system_prompt="writer", model=model | {"model": "openai/own"}
    )
    editor = studio.Agent(
        model=model,
        system_prompt="editor",
        tools=[read_file],
        sub_agents=[writer],
        allow_sub_agents={"prompt": "worker"},
        secondary_model=model | {"model": "openai/small"},
        parallel_tools=True,
        max_retries=0,
    )
    harness.respond(
        editor=[call("spawn_worker", input="Read"), echo],
        worker=[call("read_file", name="a"), call("writer", input="Draft"), echo],
        writer="draft",
    )
    result = editor("Go")
    assert result.answer == "text of a | draft"
    assert [harness.requests(name)[0].body["model"] for name in ("editor", "worker", "writer")] == [
        "big",
        "small",
        "own",
    ]
    assert json.loads(harness.cli("trace", "--json").stdout)["id"] == result.trace_id
    assert editor("More", chat=result.chat_id).status == "done"


def test_a_model_is_a_litellm_string_or_a_name_from_studio_yaml(harness, monkeypatch):
    monkeypatch.chdir(harness.root)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("OPENAI_BASE_URL", harness.provider.url)
    assert [studio.Agent(model=name)("Hi").answer for name in ("openai/gpt-4o", "small")] == ["OK", "OK"]
    assert [request.body["model"] for request in harness.provider.requests] == ["gpt-4o", "small"]


def test_a_code_agent_takes_hooks_guards_and_inputs(harness, model):
    def scope(customerId: int, context: studio.Context):
        return {"additional_context": f"Customer {customerId + 1} {dict(context.init_params)}"}

    def pay(bank: str, amount: int, customerId: int) -> str:
        """Pay."""
        return f"{bank} {customerId} {amount}"

    tools = [{partial(pay, "North"): {"before": lambda arguments: "ASK" if arguments["amount"] > 9 else None}}]
    agent = studio.Agent(model=model, system_prompt="main", tools=tools, hooks={"step_start": scope})
    harness.respond(main=[call("pay", amount=10), echo])
    waiting = agent("Pay", inputs={"customerId": "7"})
    assert "Customer 8 {'customerId': '7'}" in harness.provider.requests[0].system
    assert (
        agent(chat=waiting.chat_id, answers={waiting.questions[0].id: {"decision": "approve"}}).answer == "North 7 10"
    )


async def test_an_async_tool_runs_on_its_callers_loop(harness, model):
    loop = asyncio.get_running_loop()

    async def where() -> bool:
        """Say where."""
        return asyncio.get_running_loop() is loop

    harness.respond(main=[call("where"), echo])
    assert (await studio.Agent(model=model, system_prompt="main", tools=[where]).run("Hi")).answer == "true"


def specialist(**keys):
    return studio.Agent(**{"name": "writer", "description": "Drafts."} | keys)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (lambda: {"sub_agents": [specialist(name=None)]}, "needs a `name` and a `description`"),
        (lambda: {"sub_agents": [specialist(description=" ")]}, "needs a `name` and a `description`"),
        (lambda: {"sub_agents": [specialist(), specialist()]}, "Two sub-agents are named “writer”"),
        (lambda: {"tools": [specialist()]}, "in `sub_agents`"),
        (lambda: {"tools": ["qeury"]}, "query"),
        (lambda: {"constraint": "Rule"}, "constraints"),
        (lambda: {"thinking": "hard"}, "thinking"),
        (lambda: {"model": {"model": "openai/x", "base": "y"}}, "base"),
    ],
)
def test_mistakes_raise_value_error(model, keys, cause):
    with pytest.raises(ValueError, match=cause):
        studio.Agent(**keys())


def test_an_agent_with_no_model_says_so(model):
    result = studio.Agent()("Hi")
    assert result.status == "failed"
    assert "Give `model`" in result.error


def test_a_model_cannot_replace_what_a_partial_has_bound(harness, model):
    @dataclass
    class Sender:
        def __call__(self, text: str, tenant: str) -> str:
            return f"{tenant}:{text}"

    class Receipt(BaseModel):
        sent: str

    harness.respond(main=[[call("Sender", text="a", tenant="theirs"), call("Sender", text="a")], '{"sent": "yes"}'])
    tools = [partial(Sender(), tenant="mine")]
    assert studio.Agent(model=model, system_prompt="main", tools=tools, output_schema=Receipt)("Hi").output == {
        "sent": "yes"
    }
    refused, sent = harness.provider.requests[-1].results
    assert refused[:5] == "Error"
    assert sent == "mine:a"
