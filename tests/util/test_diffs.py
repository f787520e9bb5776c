import json
from difflib import unified_diff

from hypothesis import given
from hypothesis import strategies as st

from studio.util.diffs import diff_blocks, difference, laid_out


def test_a_last_line_end_is_a_difference():
    assert difference("a\n", "a").split("\n")[-2:] == [" a", "-"]
    assert difference({"a": 1}, {"a": 1}) == ""


def test_only_the_changed_piece_of_a_long_line_is_shown():
    shown = difference("x" * 10**6 + "old", "x" * 10**6 + "new")
    assert shown.endswith("-old\n+new") and len(shown) < 1000


def test_many_changes_are_counted():
    assert difference("a\n" * 500, "b\n" * 500).endswith("… and 962 more lines")


def test_a_large_value_has_a_line_for_each_member():
    value = {"rows": [{"name": "é" * 80}] * 2, "count": 2}
    assert json.loads(laid_out(value)) == value and len(laid_out(value).split("\n")) == 7


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abc")))
def test_blocks_cover_both_lists_in_order(old, new):
    old_so_far, new_so_far = [], []
    for block in diff_blocks(old, new):
        assert block.old_start == len(old_so_far)
        assert block.new_start == len(new_so_far)
        assert block.changed == (block.old != block.new)
        old_so_far += block.old
        new_so_far += block.new
    assert old_so_far == old
    assert new_so_far == new


@given(st.sets(st.integers(0, 17), max_size=4), st.sets(st.integers(0, 17), max_size=4))
def test_the_text_is_a_standard_unified_diff(only_new, only_old):
    old = [str(number) for number in range(18) if number not in only_new]
    new = [str(number) for number in range(18) if number not in only_old]
    expected = "\n".join(unified_diff(old, new, "recorded", "today", lineterm="", n=2))
    assert difference("\n".join(old), "\n".join(new)) == expected
