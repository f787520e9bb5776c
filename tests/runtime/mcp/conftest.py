import pytest

from tests.support.mcp_http import HttpServer


@pytest.fixture
def http(tmp_path):
    with HttpServer(tmp_path) as server:
        yield server
