import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from studio.analysis.edits.changes import edited
from studio.analysis.edits.values import append_item, move_key, remove_value, rename_key, set_value
from studio.errors import StudioError


def after(text, key, value):
    return edited(text, set_value(text, key.split("."), value))


@pytest.mark.parametrize(
    ("before", "key", "value", "expected"),
    [
        ("", "a.b", 1, "a:\n  b: 1\n"),
        ("# note", "a", "x", "# note\na: x"),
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
        ("a:\n  null: old\n", "a.null", "new", "a:\n  null: new\n"),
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
def test_an_edit_that_cannot_be_made_is_refused(text, words):
    with pytest.raises(StudioError, match=words):
        after(text, "a.b", 1)


AGENT = "AI/Agents/a/agent.yaml"


@pytest.mark.parametrize(
    ("before", "function", "arguments", "expected"),
    [
        ("description: x\n\ntools: []\n", set_value, (["system_prompt"], "a\nb\n"),
         "description: x\n\nsystem_prompt: |\n  a\n  b\n\ntools: []\n"),
        ("# mine\ntools: []\n", set_value, (["description"], "x"), "# mine\ndescription: x\ntools: []\n"),
        ("tools:\n- a\n", set_value, (["inputs"], ["b"]), "inputs:\n- b\ntools:\n- a\n"),
        ("system_prompt: >\n    old\n", set_value, (["system_prompt"], "a\nb\n"), "system_prompt: >\n    a\n\n    b\n"),
        ("", set_value, (["settings", "thinking"], "off"), "settings:\n  thinking: off\n"),
        ("tools:\n  - a # one\n  - b\n", set_value, (["tools"], ["a", "c", "b"]),
         "tools:\n  - a # one\n  - c\n  - b\n"),
        ("tools:\n  - a # one\n", set_value, (["tools", 0, "approve"], True), "tools:\n  - a: {approve: true} # one\n"),
        ("tools:\n  - a:\n      approve: true\n", remove_value, (["tools", "a", "approve"],), "tools:\n  - a\n"),
        ("tools: [{name: a, approve: true}]", remove_value, (["tools", 0, "approve"],), "tools: [a]"),
        ("tools:\n  - a\n", remove_value, (["tools", 0],), "tools: []\n"),
        ("", remove_value, (["tools", "query"],), "tools:\n  - current_datetime\n"),
        ("", append_item, (["tools"], "a"), "tools:\n  - query\n  - current_datetime\n  - a\n"),
        ("constraints: One\n", append_item, (["constraints"], "Two"), "constraints:\n  - One\n  - Two\n"),
        ("a: 1\n\nsettings:\n  timeout: 1\n\nb: 2\n", remove_value, (["settings", "timeout"],), "a: 1\n\nb: 2\n"),
        ("planning: {approve: no}\n", remove_value, (["planning", "approve"],), "planning: true\n"),
        ("planning: no\n", set_value, (["planning", "prompt"], "x"), "planning:\n  enabled: false\n  prompt: x\n"),
        ("x-a: &a {timeout: 1}\nsettings:\n  <<: *a\n", remove_value, (["settings", "timeout"],),
         "x-a: &a {timeout: 1}\nsettings:\n  <<: *a\n  timeout: null\n"),
        ("x-a: &a\n  timeout: 1\nsettings: *a\n", set_value, (["settings", "max_cost"], 2.0),
         "x-a: &a\n  timeout: 1\nsettings:\n  <<: *a\n  max_cost: 2\n"),
        ("output_schema: {const: 1}\n", set_value, (["output_schema", "const"], "1"), 'output_schema: {const: "1"}\n'),
        ("thinking: low # why\n", move_key, (["thinking"], ["settings", "thinking"]),
         "settings:\n  thinking: low # why\n"),
        ("descripton:  x\n", rename_key, (["descripton"], "description"), "description:  x\n"),
        # Blocks of text at the end of the file, or that keep their blank lines, and anchors that would double.
        ("description: |\n  a", set_value, (["copies"], False), "description: |-\n  a\ncopies: false\n"),
        ("description: |+\n  a\ncopies: no\n\nx-b: 1\n", remove_value, (["copies"],), "description: |+\n  a\nx-b: 1\n"),
        ("x-a: &a\n  r: &r\n    p: 1\n    q: 2\nx-b: *a\n", remove_value, (["x-b", "r", "p"],),
         "x-a: &a\n  r: &r\n    p: 1\n    q: 2\nx-b:\n  r:\n    q: 2\n"),
    ],
)  # fmt: skip
def test_an_edit_of_an_agent_file_keeps_its_style(before, function, arguments, expected):
    assert edited(before, function(before, *arguments, AGENT)) == expected


@pytest.mark.parametrize("front", ["", "---\n---\n", "---\ndescription: old\n---\n"])
def test_a_skill_keeps_its_body(front):
    text = f"{front}Body: [\n---\n"
    assert edited(text, set_value(text, ["description"], "x", "a.md")) == "---\ndescription: x\n---\nBody: [\n---\n"


def test_editing_a_pair_without_braces_adds_no_braces():
    text = "tools: [query, refund: {approve: true}]  # two\n"
    edits = set_value(text, ["tools", "refund", "approve"], False, "AI/Agents/desk/agent.yaml")
    assert edited(text, edits) == text.replace("true", "false")
