import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from studio.edits.changes import edited
from studio.edits.values import set_value
from studio.errors import StudioError


def after(text, key, value):
    return edited(text, set_value(text, key.split("."), value))


@pytest.mark.parametrize(
    ("before", "key", "value", "expected"),
    [
        ("", "a.b", 1, "a:\n  b: 1\n"),
        ("# note", "a", "x", "# note\na: x\n"),
        ("a:  'x'  # why\nb: 1", "a", "it's", "a:  'it''s'  # why\nb: 1"),
        ("a: # why\nb: 1\n", "a", "off", 'a: "off" # why\nb: 1\n'),
        ("a: x # why\nb: 1\n", "a", "1\n2\n", "a: | # why\n  1\n  2\nb: 1\n"),
        ("a: | # why\n  x\n\nb: 1\n", "a", "y", "a: |- # why\n  y\n\nb: 1\n"),
        (
            "a:\n    b: 1 # one\n\n# next\nc: 2\n",
            "a.d.e",
            True,
            "a:\n    b: 1 # one\n    d:\n        e: true\n\n# next\nc: 2\n",
        ),
        ("a: {b: 1}\n", "a.c", "x, y", 'a: {b: 1, c: "x, y"}\n'),
        ("a:\n  b: # mine\n    c: 1\n  d: 2\n", "a.b", {"e": "f"}, "a:\n  b: # mine\n    e: f\n  d: 2\n"),
        ("a: &x {b: 1}\nc: *x\n", "a.b", 2, "a: &x {b: 2}\nc: {b: 1}\n"),
        ("a: &x {b: 1}\nc: *x\n", "c.b", 2, "a: &x {b: 1}\nc: {b: 2}\n"),
        ("a: &x {b: 1}\nc:\n  <<: *x\n", "c.b", 2, "a: &x {b: 1}\nc:\n  <<: *x\n  b: 2\n"),
        ("a:   x\n", "a", "x", "a:   x\n"),
    ],
)
def test_only_the_value_changes(before, key, value, expected):
    assert after(before, key, value) == expected


LAYOUTS = [
    "# top\n",
    "---\n# top\na:\n  b: old # tail\n    # deep\n\nz: 1",
    "# top\na: {b: 'old', c: [1, 2]}\nz: 1\n",
    "{a: {}, z: 1} # top",
    "# top\na:\n    c: |+\n        kept\n\nz: 1\n",
    "# top\na:\n  b: >\n    old\n\n  c:\n  - 1\n",
    "# top\nx: &x\n  b: &y old\na:\n  <<: *x\nz: *y\n",
    "# top\na: &x\n  b: &y old\nz: [*x, *y]\n",
    "# top\na:\nz:\n",
    "# top\na:\n  b:\n  - 1\n  - 2\n",
]


@settings(max_examples=400)
@given(
    st.sampled_from(LAYOUTS),
    st.text("a1 :#'\"\\\n\t-[{,&*é😀\x85\u2028") | st.sampled_from(["off", "0123", "12:30", "null"]),
)
def test_any_text_reads_back_and_nothing_else_changes(layout, text):
    result, old = after(layout, "a.b", text), yaml.safe_load(layout) or {}
    assert yaml.safe_load(result) == {**old, "a": {**(old.get("a") or {}), "b": text}}
    assert all(comment in result for comment in ("# top", "# tail", "# deep") if comment in layout)


@pytest.mark.parametrize(("text", "words"), [("a: [", "line 1"), ("a: text", "not a mapping")])
def test_a_text_that_cannot_take_it_is_refused(text, words):
    with pytest.raises(StudioError, match=words):
        after(text, "a.b", 1)
