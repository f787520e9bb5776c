"""Where a key can sit in a setting. The checks report these places, and the importers empty them."""

from studio.util.lazy import lazy_pattern

_WORDS = r"(?:keys?|token|secrets?|passw(?:or)?d|pwd|pass|pat|credentials?|auth|authorization|cookie|sig|signature)"
_SECRET_NAME = lazy_pattern(rf"(?i)(?:(?<![a-z])|api|access|private|auth|client|pg){_WORDS}(?![a-z])")
_HARMLESS_NAME = lazy_pattern(r"(?i)[_-](?:file|path|dir|url|host|port|name|type|mode|limit)$|APPLICATION_CREDENTIALS")
FLAG = lazy_pattern(r"--?[\w-]+")  # in a command, it names the word after it
# The one group that matches holds the key, and its name tells the form.
KEY_PARTS = lazy_pattern(
    rf"""(?ix)
      \b(?:Bearer|Basic)\ +(?P<bearer>[^\s"']+)
    | ://[^/\s:@]*:(?P<password>[^/\s]+)@
    | (?:(?<![a-z])|api|access){_WORDS}["']?\ ?[=:]\ ?["']?(?!Bearer\ |Basic\ )(?:Token\ )?(?P<assigned>[^\s"'&,;]+)
    | (?<![a-z0-9])(?<!sha256:)(?=[a-z]*\d)(?=\d*[a-z])(?P<random>[a-z0-9]{{24,}})
    """
)


def names_a_key(name: str) -> bool:
    """Whether a setting of this name is likely to hold a key, as `api_token` is and `token_file` is not."""
    return bool(_SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name))
