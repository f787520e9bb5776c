"""Which proxy a request goes through, and which certificates it trusts. Every HTTP client of ours asks here."""

import os
import ssl
import sys
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from studio.errors import StudioError

CERTIFICATE_ADVICE = "To trust a company's certificate, add it to the system's store or name its file in SSL_CERT_FILE."
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: str) -> str | None:
    """Give the proxy for an address, from the usual variables or the system's settings. Loopback never has one."""
    address = urlsplit(url)
    host = address.hostname or ""
    if _is_this_machine(host):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{host}:{address.port}" if address.port else host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Give the context that trusts the system's store, Mozilla's list, and what the usual variables name.

    Raises StudioError if a variable names something that holds no certificates.
    """
    named = tuple((name, os.environ[name]) for name in _CERTIFICATE_VARIABLES if os.environ.get(name))
    return _context(named)


@cache
def _context(named: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    import certifi

    if sys.platform in ("darwin", "win32"):
        import truststore

        context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:  # truststore would read the same files, but again for each connection
        context = ssl.create_default_context()
        system_file = ssl.get_default_verify_paths().openssl_cafile  # which SSL_CERT_FILE would replace
        if os.environ.get("SSL_CERT_FILE") and Path(system_file).is_file():
            context.load_verify_locations(system_file)
    context.load_verify_locations(certifi.where())  # a small container has no store
    for variable, paths in named:
        try:
            for path in paths.split(os.pathsep):
                if Path(path).is_dir():
                    context.load_verify_locations(capath=path)
                elif variable != "SSL_CERT_DIR":  # OpenSSL skips a folder that is not there
                    context.load_verify_locations(cafile=path)
        except OSError as error:
            raise StudioError(f"{variable} names {paths}, where no certificates can be read: {error}") from None
    return context


def _is_this_machine(host: str) -> bool:
    name = host.removesuffix(".")
    if name == "localhost" or name.endswith(".localhost"):
        return True
    try:
        address = ip_address(name)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
