import pytest

from studio.errors import StudioError
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.headers import fill_headers, header_values, mask_header_values
from studio.secrets.detection import is_credential_header
from studio.secrets.keys import Secrets

HEADERS = {"Authorization": "Bearer ${input.token}"}


@pytest.fixture
def secrets(tmp_path):
    (tmp_path / ".env").write_text('SHOP=north-4f9a81c2\nTWO_LINES="a\\nb"\n')
    return Secrets(tmp_path)


def test_variables_and_inputs_are_filled_in(secrets):
    headers = {"X-Who": "${SHOP}/${input.user}"}
    assert fill_headers(headers, header_values(headers, {"user": 7}), secrets) == {"X-Who": "north-4f9a81c2/7"}


def test_an_inputs_value_cannot_name_a_variable(secrets):
    values = header_values(HEADERS, {"token": "${SHOP}"})
    assert fill_headers(HEADERS, values, secrets) == {"Authorization": "Bearer ${SHOP}"}


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("a\r\nX-Role: admin", "invalid_input"),
        ("a\nb", "invalid_input"),
        ("a\0b", "invalid_input"),
        ("a\u2028b", "invalid_input"),
        ({"a": 1}, "invalid_input"),
        (None, "missing_input"),
        (" ", "missing_input"),
        ("[hidden]", "masked_input"),
    ],
)
def test_an_input_that_cannot_be_a_header_is_refused(value, code):
    with pytest.raises(StepFailed) as raised:
        header_values(HEADERS, {"token": value})
    assert raised.value.failure.code == code


def test_a_variable_of_two_lines_is_refused(secrets):
    with pytest.raises(StudioError, match="X-Note holds a line break"):
        fill_headers({"X-Note": "${TWO_LINES}"}, {}, secrets)


def test_a_variable_in_a_credential_header_is_masked_whatever_its_name(secrets):
    fill_headers({"X-Api-Key": "${SHOP}"}, {}, secrets)
    assert secrets.mask("north-4f9a81c2") == "[hidden]"


def test_only_secret_inputs_are_masked_in_a_result():
    values = {"token": "t0k-4f9a81c2", "tenant": "acme-north"}
    assert mask_header_values({"seen": ["t0k-4f9a81c2 acme-north"]}, values) == {"seen": ["[hidden] acme-north"]}


def test_credential_headers_are_told_from_others():
    credentials = ["authorization", "Cookie", "X-Api-Key", "X-Auth", "X-Access-Token", "Ocp-Apim-Subscription-Key"]
    others = ["X-Tenant", "X-Tenant-Key", "Idempotency-Key", "X-Api-Version", "X-Author"]
    assert [name for name in credentials + others if is_credential_header(name, "x")] == credentials
    assert is_credential_header("X-User", "Bearer x")
