"""The URL of a history in PostgreSQL, and how to name it without its password."""

import os

from studio.errors import StudioError
from studio.util.lazy import lazy_pattern

HISTORY_VARIABLE = "STUDIO_HISTORY"
_SCHEMES = ("postgresql://", "postgres://")
_HOST = r"(\[[^\]]*\]|[^:/?,]*)(:\d*)?"
_HOSTS = lazy_pattern(rf"{_HOST}(,{_HOST})*($|[/?])")


def chosen_url(given: str | None) -> str | None:
    """Give the URL that an option gave, or else the variable's. An empty one means the project's own history.

    The variable is taken out of the environment, so that no flow or MCP server inherits the password.
    """
    from_variable = os.environ.pop(HISTORY_VARIABLE, None)
    url = (from_variable if given is None else given) or ""
    return check_url(url.strip()) if url.strip() else None


def is_url(text: str) -> bool:
    return text.startswith(_SCHEMES)


def check_url(url: str) -> str:
    """Give the URL, or raise StudioError. The message never quotes it, since any part of it may be the password."""
    if not is_url(url):
        raise bad_url("It must begin with postgresql://")
    login, at_sign, place = url.partition("://")[2].rpartition("@")
    # PostgreSQL would read the rest of such a password as the host or the database, and name it in its errors.
    if at_sign and any(character in login for character in "@/?"):
        raise bad_url("In a name or a password, write @ as %40, / as %2F and ? as %3F")
    if not _HOSTS.match(place):  # most likely `user:password`, without the host
        raise bad_url("What follows a host and a colon must be the number of a port")
    if not url.isprintable():
        raise bad_url("It holds a line break or another control character")
    return url


def bad_url(advice: str) -> StudioError:
    example = "postgresql://user:password@host/database"
    return StudioError(f"The history's URL is not valid. {advice}. An example: {example}", code="invalid_history_url")


def shown(url: str) -> str:
    """Give a checked URL without its password, and without its options, which may hold one."""
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    user = login.partition(":")[0]
    place = place.partition("?")[0]
    return f"{scheme}://{user}@{place}" if user else f"{scheme}://{place}"
