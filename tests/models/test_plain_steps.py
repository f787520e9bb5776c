"""The short way to translate a tool step for Claude gives what litellm gives."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from studio.models.formats.anthropic_messages import ANTHROPIC_MESSAGES, _translate_with_litellm
from studio.models.transports import litellm_chat

TEXT = st.text('a {}\n"é', max_size=5)
ARGUMENTS = st.dictionaries(TEXT, st.none() | st.integers(-9, 9) | TEXT | st.lists(TEXT, max_size=2), max_size=2)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(text=st.none() | TEXT, calls=st.lists(st.tuples(ARGUMENTS, TEXT), min_size=1, max_size=3))
def test_a_tool_step_is_translated_as_litellm_translates_it(text, calls):
    litellm_chat.load()
    reply = {"role": "assistant", "content": text, "tool_calls": []}
    messages = [reply]
    for number, (arguments, result) in enumerate(calls):
        function = {"name": "look_up", "arguments": json.dumps(arguments)}
        reply["tool_calls"].append({"id": f"toolu_{number}", "type": "function", "function": function})
        messages.append({"role": "tool", "tool_call_id": f"toolu_{number}", "content": result})
    model = "claude-sonnet-5-5"
    assert ANTHROPIC_MESSAGES.translate(model, messages) == _translate_with_litellm(model, messages)
