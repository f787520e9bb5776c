import json

from studio.util.diffs import difference, laid_out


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
