import pytest

from studio.server.app import address_of, listen, serving
from tests.support.serving import TOKEN, Caller


@pytest.fixture
async def caller(harness):
    """Of a server on the harness's runtime."""
    harness.agents(main="tools: []")
    with listen("127.0.0.1", 0) as listener:
        async with serving(harness.runtime, listener, TOKEN, grace=0), Caller(address_of(listener)) as caller:
            yield caller
