"""Masks a long text or JSON piece by piece, with the result that masking it whole would give.

Each piece is masked, and all but its end is given out. The end goes in front of the next piece, since a secret may
begin there. It starts at a place where it is masked alone just as it was within its piece, so no secret is parted from
its own start or from the name before it.
"""

from collections.abc import Iterable, Iterator

from studio.secrets.keys import Secrets
from studio.secrets.short_passwords import LONGEST_LEAD

_LONGEST_ESCAPE = len(r"\u0000")


class _Text:
    """Text, which can be cut anywhere."""

    def __init__(self, text: str, secrets: Secrets) -> None:
        self.text = text
        self._secrets = secrets

    def can_cut_at(self, place: int) -> bool:
        return True

    def masked(self, start: int, end: int) -> str:
        return self._secrets.mask(self.text[start:end])

    def continued(self, start: int, more: str) -> "_Text":
        """Give what is left from `start` on, with more after it."""
        return _Text(self.text[start:] + more, self._secrets)


class _Json(_Text):
    """A stretch of JSON, which may begin and end inside a string."""

    def __init__(self, text: str, secrets: Secrets, starts_in_string: bool = False) -> None:
        super().__init__(text, secrets)
        self._starts_in_string = starts_in_string
        # Here each backslash starts an escape, and each quote starts or ends a string.
        self._outline = text.replace("\\\\", "\\_").replace('\\"', "\\_")

    def can_cut_at(self, place: int) -> bool:
        before = self._outline[max(0, place - _LONGEST_ESCAPE + 1) : place]
        return not (before.endswith("\\") or "\\u" in before)

    def masked(self, start: int, end: int) -> str:
        opening = '"' if self._is_in_string(start) else ""
        closing = '"' if self._is_in_string(end) else ""
        masked = self._secrets.mask_json(f"{opening}{self.text[start:end]}{closing}".encode()).decode()
        return masked[len(opening) : len(masked) - len(closing)]

    def continued(self, start: int, more: str) -> "_Json":
        return _Json(self.text[start:] + more, self._secrets, self._is_in_string(start))

    def _is_in_string(self, place: int) -> bool:
        return self._starts_in_string != (self._outline.count('"', 0, place) % 2 == 1)


def mask_pieces(pieces: Iterable[str], secrets: Secrets, is_text: bool) -> Iterator[str]:
    """Mask the pieces of a text, or else of JSON. Those that come out are cut at other places."""
    longest = max(map(len, (*secrets.hidden, *secrets.short_passwords.forms)), default=0)
    reach = 2 * (longest + LONGEST_LEAD)  # escaping it once more at most doubles it
    held = _Text("", secrets) if is_text else _Json("", secrets)
    given = 0
    for piece in pieces:
        held = held.continued(given, piece)
        given, masked = _masked_start(held, reach)
        yield masked
    yield held.masked(given, len(held.text))


def _masked_start(held: _Text, reach: int) -> tuple[int, str]:
    """Mask all but at least `reach` characters at the end. Gives how many were taken, and what became of them."""
    end = len(held.text)
    while not held.can_cut_at(end):
        end -= 1
    masked = held.masked(0, end)
    for place in filter(held.can_cut_at, range(end - reach, 0, -1)):
        rest = held.masked(place, end)
        if masked.endswith(rest):
            return place, masked[: len(masked) - len(rest)]
    return 0, ""
