import pytest

from studio.core.messages import Message, ToolCallPart
from studio.traces.samples import Sample, SampleGroups


def said(text):
    return Sample(Message.of("assistant", text))


def called(*calls):
    return Sample(Message("assistant", tuple(ToolCallPart(str(n), *call) for n, call in enumerate(calls))))


LONG = "After a look at the terms of the account and at its history, the raise {} be granted today"


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        (said("You owe $12,000 in all."), said("In all, you owe $12,000"), True),
        (said(LONG.format("can")), said(LONG.format("may")), True),
        (said(LONG.format("of 500 can")), said(LONG.format("of 900 can")), False),
        (said(LONG.format("can")), said(LONG.format("can't")), False),
        (said(LONG.format("will")), said(LONG.format("will not")), False),
        (said("Approved"), said("Denied"), False),
        (said("👍"), said("👎"), False),
        (called(("a", '{"x": 1, "y": 2}'), ("b", "{}")), called(("b", "{}"), ("a", '{"y":2,"x":1}')), True),
        (called(("a", '{"x": 1}')), called(("a", '{"x": 2}')), False),
        (called(("a", "{}")), said("a"), False),
        (Sample(error="Down"), said(""), False),
    ],
)
def test_which_replies_are_alike(first, second, alike):
    assert len(SampleGroups([first, second]).groups) == (1 if alike else 2)


def test_the_largest_group_comes_first():
    groups = SampleGroups(map(said, ["No", "Yes", "yes."])).groups
    assert [[sample.reply.text for sample in group] for group in groups] == [["Yes", "yes."], ["No"]]
