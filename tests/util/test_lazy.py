import re

import pytest

from studio.util.lazy import lazy_pattern


def test_a_lazy_pattern_works_as_a_compiled_one():
    word = lazy_pattern(r"(?P<word>ab+)", re.IGNORECASE)
    assert word.pattern == r"(?P<word>ab+)"
    assert word.search("xABB")["word"] == "ABB"
    assert word.sub("-", "ab, Ab") == "-, -"
    assert lazy_pattern(rb"\d").findall(b"1a2") == [b"1", b"2"]


def test_a_lazy_pattern_is_compiled_at_its_first_use():
    broken = lazy_pattern("(")
    with pytest.raises(re.error):
        broken.match("")
