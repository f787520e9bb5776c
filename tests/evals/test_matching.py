from hypothesis import given
from hypothesis import strategies as st

from studio.evals.matching import holds, marks_of

VALUES = [None, True, "True", "true", 1, 1.0, "1", "01", " 1", "1e0", 1e23, int(1e23), "inf", "nan", "x", "X", [1], {}]
ARGUMENTS = st.dictionaries(st.sampled_from("ab"), st.sampled_from(VALUES))


def test_values_that_are_the_same_have_one_mark():
    pairs = [({"a": one}, {"a": other}) for one in VALUES for other in VALUES if holds(one, other)]
    assert len(pairs) > 2 * len(VALUES)
    assert [pair for pair in pairs if marks_of(pair[0]) != marks_of(pair[1])] == []


@given(ARGUMENTS, ARGUMENTS)
def test_no_call_that_fits_is_missed_by_its_marks(actual, wanted):
    assert marks_of(wanted) <= marks_of(actual) or not holds(actual, wanted)
