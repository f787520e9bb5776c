import pytest

from studio.hosts.http.server import address_of, listen, serving
from tests.hosts.serving import TOKEN, Caller


@pytest.fixture
async def caller(lab):
    """Of a server on the lab's runtime."""
    lab.agents(main="tools: []")
    with listen("127.0.0.1", 0) as listener:
        async with serving(lab.runtime, listener, TOKEN, grace=0), Caller(address_of(listener)) as caller:
            yield caller
