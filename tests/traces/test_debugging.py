import pytest

from studio.errors import StudioError
from studio.traces.debugging import read_arguments


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{\n  "é": 1\n  "b": 2\n}', "Line 3, column 3: Expecting ',' delimiter"),
        ('{"a": "open}', "Line 1, column 7: Unterminated string starting\\."),
        ('{"a": 1\n', "ends too early"),
        ("[1]", "got `array`"),
    ],
)
def test_bad_arguments_are_refused_with_the_place(text, fault):
    with pytest.raises(StudioError, match=fault):
        read_arguments(text)
