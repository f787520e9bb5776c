"""Reading a reply's real ending from its bytes."""

import pytest

from studio.models.transports.raw_reply import RawReply

ENDINGS = [
    (b'data: {"choices": [{"finish_reason": null}]}\n\ndata: {"choices": [{"finish_reason": "abort"}]}', "abort", None),
    (b'data: {"delta": {"refusal": "No "}}\n\ndata: {"delta": {"refusal": "w\xc3\xa4y"}}\n\n', "refusal", "No wäy"),
    (b'data: {"refusal": "No"}\n\ndata: {"part": {"type": "refusal", "refusal": "No"}}\n\n', "refusal", "No"),
    (b'data: {"response": {"incomplete_details": {"reason": "abort"}}}\n\n', "abort", None),
    (b'\x00\xff\n\x07{"stopReason":"malformed_tool_use"}\x9c\x01', "malformed_tool_use", None),
    (b'{"message": {"arguments": {"done_reason": "x", "refusal": "y"}}, "done_reason": "load"}\n', "load", None),
]


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(("body", "reason", "message"), ENDINGS)
def test_the_ending_is_found_however_the_bytes_are_split(body, reason, message, size):
    reply = RawReply()
    for start in range(0, len(body), size):
        reply.add(body[start : start + size])
    (choice,) = reply.unusual_ending().choices
    assert (choice.finish_reason, choice.finish_message) == (reason, message)
