from hypothesis import given
from hypothesis import strategies as st

from studio.evals.matching import holds, lookup_keys

VALUES = [None, True, "True", "true", 1, 1.0, "1", "01", " 1", "1e0", 1e23, int(1e23), "inf", "nan", "x", "X", [1], {}]
ARGUMENTS = st.dictionaries(st.sampled_from("ab"), st.sampled_from(VALUES))


def test_equal_values_have_the_same_lookup_key():
    pairs = [({"a": one}, {"a": other}) for one in VALUES for other in VALUES if holds(one, other)]
    assert len(pairs) > 2 * len(VALUES)
    assert [pair for pair in pairs if lookup_keys(pair[0]) != lookup_keys(pair[1])] == []


@given(ARGUMENTS, ARGUMENTS)
def test_lookup_keys_never_hide_a_matching_call(actual, wanted):
    assert lookup_keys(wanted) <= lookup_keys(actual) or not holds(actual, wanted)
