"""Comparing a step with the record of format 1 that it was read from."""

from msgspec import to_builtins

from studio.core.chat_format import tool_json
from studio.core.steps import ModelCall
from studio.core.trace_format import detail_json, history_item_json, input_json, output_json


def assert_holds_all_of(step, old):
    """`old` has the keys `span`, `input`, `output` and `detail`."""
    given = input_json(step)
    if isinstance(step, ModelCall):
        given = to_builtins(step.input)
        if "add" in given:
            given["add"] = [history_item_json(item) for item in step.input.add]
        if "tools" in given:
            given["tools"] = [tool_json(tool) for tool in step.input.tools]
    assert given == old["input"]
    assert output_json(step) == old["output"]
    assert old["span"].items() <= to_builtins(step.span).items()
    old_detail, detail = dict(old["detail"]), to_builtins(detail_json(step), str_keys=True)
    if question := old_detail.pop("question", None):
        assert question.items() <= (detail["question"] | {"options": list(detail["question"]["options"])}).items()
    assert old_detail.items() <= detail.items()
