import pytest

from studio.errors import StudioError
from studio.traces.debugging import read_arguments


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "é": 1\n  "b": 2\n}', "Line 3, column 3: Expecting ',' delimiter"),
        ('{"a": "open}', "Line 1, column 7: Unterminated string starting\\."),
        ('{"a": 1\n', "ends too early"),
        ("[1]", "got `array`"),
    ],
)
def test_an_error_in_json_arguments_says_where_it_is(text, message):
    with pytest.raises(StudioError, match=message):
        read_arguments(text)
