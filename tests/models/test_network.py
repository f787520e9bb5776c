"""Every transport takes the same proxy and trusts the same certificates."""

import asyncio
import datetime
import ipaddress
import os
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from studio.models.base import ModelError
from studio.models.transports import sessions
from studio.util.network import proxy_for
from tests.models.asking import Asker
from tests.support.provider import Provider

ROUTES = [
    ("openai/fake", "direct"),
    ("openai/fake", "litellm"),
    ("anthropic/claude-sonnet-5-5", "native"),
    ("anthropic/claude-sonnet-5-5", "litellm"),
]


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.endswith(("_CA_BUNDLE", "SSL_CERT_FILE")):
            monkeypatch.delenv(name)
    sessions._settings_for.cache_clear()


def asker(root, model, transport, origin):
    address = origin if model.startswith("anthropic/") else f"{origin}/v1"
    return Asker(root, model=model, api_base=address, transport=transport)


@pytest.mark.parametrize("host", ["localhost", "app.localhost", "127.0.0.2", "[::1]", "0.0.0.0", "wiki.corp.test"])
def test_loopback_and_no_proxy_have_no_proxy(monkeypatch, host):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "corp.test")
    assert proxy_for(f"https://{host}:8000/v1") is None
    assert proxy_for("https://model.test/v1") == "http://proxy.test:3128"


@pytest.mark.parametrize(("model", "transport"), ROUTES)
async def test_only_another_host_is_reached_through_the_proxy(provider, tmp_path, monkeypatch, model, transport):
    with Provider() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        await asker(tmp_path, model, transport, "http://model.test")()
        await asker(tmp_path, model, transport, provider.url.removesuffix("/v1"))()
    assert [request.headers["Host"] for request in proxy.requests] == ["model.test"]
    assert len(provider.requests) == 1


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=Company")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


@pytest.fixture
async def secure_origin(provider, tmp_path):
    """An https address in front of the fake provider. Its certificate is `company.pem`."""
    write_certificate(tmp_path / "company.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "company.pem")
    writers = []

    async def copy(reader, writer):
        writers.append(writer)
        while data := await reader.read(65536):
            writer.write(data)

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", provider.port)
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
        yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for writer in writers:
            writer.transport.abort()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
@pytest.mark.parametrize(("model", "transport"), ROUTES)
async def test_a_certificate_is_trusted_once_it_is_named(
    secure_origin, tmp_path, monkeypatch, model, transport, variable
):
    ask = asker(tmp_path, model, transport, secure_origin)
    with pytest.raises(ModelError, match=r"No secure connection.*SSL_CERT_FILE"):
        await ask()
    monkeypatch.setenv(variable, str(tmp_path / "company.pem"))
    sessions._settings_for.cache_clear()
    assert (await ask()).message.text == "OK"


async def test_a_missing_file_of_certificates_is_named(secure_origin, tmp_path, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "gone.pem"))
    with pytest.raises(ModelError, match=r"CURL_CA_BUNDLE names .*gone.pem"):
        await asker(tmp_path, *ROUTES[0], secure_origin)()
