"""Reading only the edited part of a long list gives the tree that the whole text gives."""

import random

import pytest

from studio.project.yaml.incremental import LONG, parsed, reparsed
from studio.project.yaml.tree import MAX_NODES, parse_yaml

ITEMS = [
    "- plain", "- name: a\n  invoke: task", "-   name: wide\n    lu: é😀", "- {name: b, enabled: false}", "-", "- ''",
    "- |\n  text\n\n", "- a: >+\n    folded\n", "-\n  late: 1", "- - inner\n  - list", "- two\n  lines", "- [a,\n  b]",
    "- a: # note\n# remark", "- !!str 1", '- "over\n  - lines"', "- ? key\n  : value", "- a:", "- R&D", "- ? key",
]  # fmt: skip
PIECES = [
    *"x -:\n\"'[]{}#|>?,\t\r\x85\u2028\ufeff", "  ", "- ", "\n- a\n", "\n  - a\n", "\nkey:\n", "\nkey: |\n", "\n---\n",
    "\n...\n", "&a ", "*a", ": ", "\n\n", "%TAG !! tag:other,2002:\n---\n", "",
]  # fmt: skip


def some_text(chance):
    text = chance.choice(["", "---\n", "# note\n"])
    for key in chance.sample(["one", "two", "three"], chance.randint(1, 3)):
        lines = "\n".join(chance.choices(ITEMS, k=chance.randint(1, 12))).split("\n")
        indent = chance.choice(["", "  "])
        text += f"{key}:\n" + "".join(f"{indent}{line}\n" for line in lines) + chance.choice(["", "other: a\n"])
    return text


def reused_in_random_edits(seed, rounds):
    chance, reused = random.Random(seed), 0
    for _ in range(rounds):
        earlier = parse_yaml("a.yaml", some_text(chance))
        for _ in range(10):
            text = earlier.text
            for _ in range(chance.choice([1, 1, 2])):
                start = chance.randint(0, len(text))
                text = text[:start] + chance.choice(PIECES) + text[start + chance.choice([0, 0, 1, 2, 20, 80]) :]
            whole, again = parse_yaml("a.yaml", text), reparsed(earlier, text)
            if again:
                reused += 1
                assert again.root == whole.root, (earlier.text, text)
                assert again.error == whole.error, (earlier.text, text)
                assert earlier.root == parse_yaml("a.yaml", earlier.text).root
            earlier = earlier if whole.error else again or whole
    return reused


def test_any_edit_gives_the_tree_of_the_whole_text():
    assert reused_in_random_edits(1, 300) > 500


LIST = "list:\n" + "".join(f"  - name: desk-{number}\n" for number in range(LONG))


def test_the_items_above_an_edit_are_not_read_again():
    before, after = (parsed("long.yaml", text).items(["list"]) for text in (LIST, LIST.replace("desk-40", "desk")))
    assert after[20] is before[20]
    assert after == parse_yaml("long.yaml", LIST.replace("desk-40", "desk")).items(["list"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a: &a 1\n" + LIST.replace("desk-9", "*a"), "a: 1\n" + LIST.replace("desk-9", "*a")),
        (LIST, LIST.replace("list:", "list: &a") + "b: *a\n"),
        (LIST, LIST.replace("list:", "list: |")),
        (LIST, LIST.replace("list:", "a:\n list:")),
        (LIST.replace("desk-9", "!!str a"), "%TAG !! tag:other,2002:\n---\n" + LIST.replace("desk-9", "!!str a")),
        (LIST, LIST + f"b: [{'a,' * (MAX_NODES - LONG)}]\n"),
    ],
    ids=["anchor lost", "list shared", "list became text", "list went deeper", "tags redefined", "too many values"],
)
def test_an_edit_that_changes_distant_items_gives_the_tree_of_the_whole_text(old, new):
    parsed("distant.yaml", old)
    again, whole = parsed("distant.yaml", new), parse_yaml("distant.yaml", new)
    assert again.root == whole.root
    assert again.error == whole.error
