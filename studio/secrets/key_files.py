"""Files whose names say that they hold keys."""

from studio.util.lazy import lazy_pattern

_KEY_FILE = lazy_pattern(
    r"(?i).*\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate|env)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|(credentials|secrets?|token|client_secret.*|service[-_]account.*)(\.(json|ya?ml|toml|ini|txt))"
)


def is_named_like_keys(name: str) -> bool:
    return bool(_KEY_FILE.fullmatch(name))
