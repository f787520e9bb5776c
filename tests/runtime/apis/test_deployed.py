"""What an API needs in production: its key, and a secure connection."""

import ssl

from tests.models.test_network import write_certificate
from tests.support.provider import call
from tests.support.rest_api import ApiProject, RestApi

KEY = "shop-key-5f4e3d2c1b0a9876"
HEADERS = "{X-Api-Key: '${SHOP_KEY}'}"


def test_serve_does_not_start_without_the_key(api):
    api.configure(headers=HEADERS)
    refused = api.harness.cli("serve", "--check")
    assert refused.returncode == 1
    assert "SHOP_KEY is not set, and the API `shop` needs it" in refused.stderr
    api.harness.write(f"=== .env\nSHOP_KEY={KEY}\n")
    assert api.harness.cli("serve", "--check").returncode == 0
    assert api.server.requests == []


def test_a_build_needs_no_key_and_refuses_a_file_that_holds_it(api, tmp_path):
    api.configure(headers=HEADERS)
    words = ("build", "-o", str(tmp_path / "shop.zip"))
    assert api.harness.cli(*words).returncode == 0
    api.harness.write(f"=== .env\nSHOP_KEY={KEY}\n=== notes.txt\n{KEY}\n")
    refused = api.harness.cli(*words)
    assert refused.returncode == 1
    assert "SHOP_KEY" in refused.stderr
    assert KEY not in refused.stdout + refused.stderr


async def test_nothing_is_sent_over_https_until_the_certificate_is_trusted(harness, tmp_path, monkeypatch):
    certificate = tmp_path / "company.pem"
    write_certificate(certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = RestApi()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    with server:
        api = ApiProject(harness, server)
        refused = await api.run(call("API__shop__getOrder", id="7"))
        assert ("nothing was sent" in refused.answer, server.requests) == (True, [])
        assert "SSL_CERT_FILE" in harness.steps(refused, "API__shop__getOrder")[0].failure.full_text
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await api.run(call("API__shop__getOrder", id="7"))).answer == '{"ok":true}'
