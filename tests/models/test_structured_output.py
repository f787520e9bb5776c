import pytest

from studio.models.base import ModelError
from tests.support.provider import fail

SCHEMA = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
OPTIONAL = SCHEMA | {"required": []}
OPEN = {"type": "object", "properties": {"extras": {"type": "object"}}}


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (SCHEMA, {"name": "answer", "schema": SCHEMA | {"additionalProperties": False}, "strict": True}),
        (OPTIONAL, {"name": "answer", "schema": OPTIONAL, "strict": False}),
        (OPEN, None),
        ({"type": "array"}, None),
    ],
)
async def test_openai_is_sent_a_schema_only_as_strictly_as_it_was_written(hosted, provider, schema, sent):
    hosted.define(model="openai/gpt-4o")
    await hosted(output_schema=schema)
    assert provider.requests[0].body.get("response_format", {}).get("json_schema") == sent


async def test_claude_is_sent_the_schema_beside_its_own_tools(hosted, provider):
    await hosted(output_schema=SCHEMA)
    body = provider.requests[0].body
    assert body["output_format"]["schema"]["required"] == ["total"]
    assert [tool["name"] for tool in body["tools"]] == ["ping", "pong"]


async def test_a_local_server_is_sent_the_schema_only_without_tools(ask_directly, provider):
    await ask_directly(output_schema=SCHEMA)
    await ask_directly(output_schema=SCHEMA, tools=())
    assert ["response_format" in request.body for request in provider.requests] == [False, True]


async def test_null_in_the_params_turns_it_off(ask_directly, provider):
    ask_directly.define(params={"response_format": None})
    await ask_directly(output_schema=SCHEMA, tools=())
    assert "response_format" not in provider.requests[0].body


async def test_a_server_that_refuses_the_schema_is_not_sent_it_again(ask_directly, provider):
    refusal = fail(400, "This response_format type is unavailable now")
    provider.respond = lambda request: refusal if "response_format" in request.body else "{}"
    for _ in range(2):
        await ask_directly(output_schema=SCHEMA, tools=())
    assert ["response_format" in request.body for request in provider.requests] == [True, False, False]


async def test_another_refusal_is_not_blamed_on_the_schema(ask_directly, provider):
    provider.respond = lambda request: fail(400, "No credit")
    with pytest.raises(ModelError):
        await ask_directly(output_schema=SCHEMA, tools=())
    assert len(provider.requests) == 1
