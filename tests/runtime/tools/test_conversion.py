"""Arguments in the wrong form, and schemas in the form that providers take."""

import json
from pathlib import Path

import pytest

from studio.core.records import Decision
from studio.runtime.debug.replay import replay
from studio.runtime.tools.conversion import convert_arguments
from studio.util.json_refs import with_enum_types
from tests.support.harness import echo
from tests.support.provider import call

INTEGER, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
INTEGERS = {"type": "array", "items": INTEGER}
CAT = {"type": "object", "properties": {"kind": {"const": "cat"}, "id": INTEGER}}
DOG = {"type": "object", "properties": {"kind": {"const": "dog"}, "id": TEXT}}


@pytest.mark.parametrize(
    ("schema", "sent", "converted"),
    [
        (INTEGER, "3", 3),
        (INTEGER, "3.0", 3),
        ({"type": "number"}, "3.5", 3.5),
        ({"type": "boolean"}, "False", False),
        (TEXT, 1001, "1001"),
        (INTEGERS, '[1, "2"]', [1, 2]),
        ({"anyOf": [INTEGERS, NULL]}, '["1"]', [1]),
        ({"type": ["integer", "null"]}, "3", 3),
        ({"enum": [1, 2]}, "2", 2),
        ({"allOf": [CAT]}, '{"id": "7", "kind": null}', {"id": 7}),
        ({"oneOf": [CAT, DOG]}, {"kind": "dog", "id": 7}, {"kind": "dog", "id": "7"}),
        ({"type": "array", "prefixItems": [TEXT, INTEGER]}, [1, "1"], ["1", 1]),
        ({"type": "object", "additionalProperties": INTEGER}, {"a": "1"}, {"a": 1}),
        ({"type": "string", "format": "date-time"}, "2027-03-01T09:00", "2027-03-01T09:00:00"),
    ],
)
def test_a_value_is_converted_to_the_type_of_its_schema(schema, sent, converted):
    assert json.dumps(convert_arguments({"x": sent}, {"properties": {"x": schema}})) == json.dumps({"x": converted})


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (TEXT, "[1]"),
        ({}, "3"),
        ({"anyOf": [INTEGER, TEXT]}, "3"),
        ({"anyOf": [INTEGER, NULL]}, None),
        ({"anyOf": [INTEGER, NULL]}, "null"),
        (INTEGER, "3.5"),
        (INTEGER, "007"),
        (INTEGER, "true"),
        ({"type": "number"}, "1e999"),
        ({"type": "boolean"}, "1"),
        (TEXT, True),
    ],
)
def test_a_value_that_fits_or_cannot_be_converted_stays(schema, sent):
    assert json.dumps(convert_arguments({"x": sent}, {"properties": {"x": schema}})) == json.dumps({"x": sent})


def test_null_leaves_out_only_an_optional_parameter():
    schema = {"properties": {"a": TEXT, "b": TEXT}, "required": ["a"]}
    assert convert_arguments({"a": None, "b": None}, schema) == {"a": None}


async def test_the_guard_the_approval_the_trace_and_the_flow_all_get_the_converted_arguments(harness):
    harness.flows('''
        def pay(ids: list[int]) -> None:
            """Pay."""
            _log(ids)

        def Guard(arguments):
            _log(arguments["ids"])
    ''')
    harness.agents(main="tools: [{pay: {before: Guard, approve: true}}]")
    harness.respond(main=[call("pay", ids='[1, "2"]'), "Paid"])
    waiting = await harness.run()
    assert waiting.questions[0].arguments == {"ids": [1, 2]}
    harness.restart()
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert harness.log == ["[1, 2]", "[1, 2]"]
    assert harness.steps(done, "pay")[0].input == {"ids": [1, 2]}
    assert await replay(harness.runtime, done.trace_id, lambda event: None) == (done, None)


async def test_an_mcp_tool_takes_a_number_as_text(harness):
    server = Path(__file__).parents[2] / "support" / "mcp_server.py"
    harness.configure(f"mcp_interfaces: {json.dumps({'box': {'command': ['python', str(server)]}})}")
    harness.agents(main="mcp_interfaces: [box]")
    harness.respond(main=[lambda r: call(next(name for name in r.tools if "math_add" in name), a="3", b=2), echo])
    assert (await harness.run()).answer == "5"


async def test_a_built_in_tool_takes_a_list_as_text(harness):
    harness.agents(main="")
    harness.respond(main=call("ask_user", question="Which?", options='["a", "b"]', multi_select=None))
    assert list((await harness.run()).questions[0].options) == ["a", "b"]


async def test_every_offered_enum_has_a_type(harness):
    harness.flows('''
        from typing import Literal

        def pick(sizes: list[Literal[1, 2]], colour: Literal["red", "blue"]) -> None:
            """Pick."""
    ''')
    harness.agents(main="tools: [pick]\nwidget: true\nplanning: {enabled: true}")
    await harness.run()
    types = []
    text = json.dumps(harness.provider.requests[0].body["tools"])
    json.loads(text, object_hook=lambda node: types.append(node.get("type")) if "enum" in node else None)
    assert types == ["integer", "string", "string", "string"]


def test_choices_of_several_types_become_a_union():
    union = [{"type": "string", "enum": ["a"]}, {"type": "null", "enum": [None]}]
    assert with_enum_types({"enum": ["a", None]}) == {"anyOf": union}


def test_a_property_or_a_default_named_enum_is_left_alone():
    schema = {"properties": {"enum": {"type": "object", "default": {"enum": [1]}}}}
    assert with_enum_types(schema) == schema


async def test_a_flow_takes_a_date_and_time_without_seconds(harness):
    harness.flows('''
        from datetime import datetime

        def book(when: datetime) -> str:
            """Book."""
            return repr(when)
    ''')
    harness.agents(main="tools: [book]")
    harness.respond(main=[call("book", when="2027-03-01T09:00"), echo])
    assert (await harness.run()).answer == "datetime.datetime(2027, 3, 1, 9, 0)"
