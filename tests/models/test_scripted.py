import json
from textwrap import dedent

import pytest

from studio.core.messages import runtime_message
from studio.models.base import ModelError
from studio.models.transports.script_templates import Unfilled, fill, fill_text
from studio.project.model_script import parse_script
from tests.models.asking import Asker, result, user


@pytest.fixture
def scripted(tmp_path):
    def having(text):
        (tmp_path / "script.yaml").write_bytes(dedent(text).encode())
        return Asker(tmp_path, script="script.yaml")

    return having


def answered(reply, *results):
    pairs = zip(reply.message.tool_calls, results, strict=True)
    return [reply.message, *(result(c.id, text) for c, text in pairs)]


def arguments_of(reply):
    return [json.loads(call.arguments) for call in reply.message.tool_calls]


async def test_a_scripted_reply_streams_is_labelled_and_costs_nothing(scripted):
    ask = scripted("\ufeffrules:\r\n  - reply: 'You said {message}, and I say {\"a\": 1} and {{message}}.'\r\n")
    reply = await ask(user("{agent}"), runtime_message("A note."))
    assert reply.message.text == ask.seen.shown == 'You said {agent}, and I say {"a": 1} and {message}.'
    assert len(ask.seen.deltas) > 1
    assert ask.seen.sent == [("default", "script.yaml", True, {})]
    [usage] = ask.seen.usages
    assert usage.cost == 0
    assert usage.estimated is True
    assert usage.input_tokens
    assert usage.output_tokens


STEPS = r"""
    rules:
      - {agent: other, reply: Not me}
      - when: send (?P<amount>[\d,]+)
        calls:
          - ping: {amount: "{amount:number}", note: "about {amount}", mode: off, code: 0123}
      - after: ping
        each: ping.ids
        calls: [{pong: {id: "{item}"}}]
      - {results: "^Error: (?P<why>.*)", reply: "Sorry, {why}"}
      - {after: pong, reply: "{ping.total:,.2f} in all. {results}"}
"""


async def test_steps_are_built_from_real_results(scripted):
    ask, history = scripted(STEPS), [user("SEND 8,000")]
    first = await ask(*history)
    assert arguments_of(first) == [{"amount": 8000, "note": "about 8,000", "mode": "off", "code": "0123"}]
    failed = await ask(*history, *answered(first, "Error: closed"))
    assert failed.message.text == "Sorry, closed"
    assert "script.yaml:7: `ping.ids` is not a list" in failed.reasoning
    assert "script.yaml:10." in failed.reasoning
    history += answered(first, '{"ids": [7, 9], "total": 1234.5}')
    second = await ask(*history)
    assert arguments_of(second) == [{"id": 7}, {"id": 9}]
    history += answered(second, "One.", "Two.")
    assert len({message.tool_result.call_id for message in history if message.tool_result}) == 3
    assert (await ask(*history)).message.text == "1,234.50 in all. One.\n\nTwo."
    assert arguments_of(await ask(*history, user("send 5")))[0]["amount"] == 5


@pytest.mark.parametrize("request_fields", [{"tools": ["pong"]}, {"must_answer": True}])
async def test_a_script_calls_only_offered_tools_and_says_when_no_rule_matches(scripted, request_fields):
    message = (await scripted(STEPS)(user("send 1"), agent="clerk", **request_fields)).message
    assert not message.tool_calls
    assert "no rule in `script.yaml` matches this message for `clerk`" in message.text
    assert "`ping` is not offered" in message.text


async def test_a_broken_or_missing_script_fails_the_call(scripted, tmp_path):
    ask = scripted("rules:\n  - replie: Hi\n")
    with pytest.raises(ModelError, match=r"script.yaml:2:5.*Did you mean `reply`"):
        await ask()
    (tmp_path / "script.yaml").unlink()
    with pytest.raises(ModelError, match="Cannot read script"):
        await ask()


VALUES = {"query": 'name,sum\r\n"A, | b",0012.50\r\nC,3\r\n', "empty": "name\n", "failed": "Error: no\nat all"}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{query.sum}", "0012.50"),
        ("{query.sum:number}", 12.5),
        ("{query.-1.name}", "C"),
        ("{query.*.name}", ["A, | b", "C"]),
        ("{query.*.sum:list}", "- 0012.50\n- 3"),
        ("{query:table}", "| name | sum |\n| --- | --- |\n| A, \\| b | 0012.50 |\n| C | 3 |"),
    ],
)
def test_placeholders_read_csv(template, value):
    assert fill(template, VALUES) == value


@pytest.mark.parametrize("template", ["{nope}", "{query.2.sum}", "{query.name:,}", "{empty:table}", "{failed.name}"])
def test_a_placeholder_without_a_value_is_never_made_up(template):
    with pytest.raises(Unfilled):
        fill_text(template, VALUES)


@pytest.mark.parametrize(
    ("rule", "column", "words"),
    [
        ("{when: '(a', reply: x}", 12, "not a regular expression"),
        ("{when: a}", 5, "needs `reply` or `calls`"),
        ("{reply: '{a:>999}'}", 13, "not a format"),
        ("{calls: [{a: 1}]}", 14, "Write a call as"),
        ("{calls: [{a: {b: {c}}}]}", 22, "in quotes"),
        ("{each: a, reply: b}", 12, "repeats `calls`"),
    ],
)
def test_problems_have_positions(rule, column, words):
    _, [problem] = parse_script("script.yaml", f"rules:\n  -\n  - {rule}\n")
    assert problem.line == 3
    assert problem.column == column
    assert words in problem.message


async def test_a_result_can_be_read_after_its_arguments_were_edited(scripted):
    ask = scripted("rules:\n- {after: ping, reply: 'The {ping.bike}.'}\n- calls: [ping]")
    asked = (await ask()).message
    history = [asked, result(asked.tool_calls[0].id, '{"bike": "Trek"}', '\n[Edited to {"job":2}]')]
    assert (await ask(user("Hello"), *history)).message.text == "The Trek."
