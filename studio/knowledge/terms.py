"""From text to the terms that keyword search matches."""

import unicodedata

import Stemmer

from studio.util.lazy import lazy_pattern

# Chinese, Japanese, Korean and Thai, in which spaces do not mark the words.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = lazy_pattern(f"[{_UNSPACED}]+")
_WORD = lazy_pattern(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])+")  # the vowel signs of Indic scripts are not `\w`
_ASCII_WORD = lazy_pattern(r"[A-Za-z0-9]+")
_IGNORED = lazy_pattern("[\u0300-\u036f\u00ad\u2060]")  # accents, soft hyphens and word joiners
# English words that say how a sentence is built, and not what it is about.
_STOP_WORDS = frozenset(
    """
    a an the this that these those some any each such there here
    i me my mine myself we us our ours you your yours he him his she her it its itself they them their theirs
    am is are was were be been being do does did doing have has had having
    can could may might must shall should will would
    what which who whom whose when where why how
    and or but if so than then as because also just very too please
    of in on at to for from by with about into
    s t d m ll re ve don doesn didn isn aren wasn weren
    """.split()  # noqa: SIM905 (a list would take a line for each word)
)


def terms_of(text: str) -> list[str]:
    """Give a text's terms: the stems of its words, in lower case and without accents."""
    return _stems(_words(text))


def query_terms(query: str) -> list[str]:
    """Give the distinct terms of a query. Words such as "is" count only where it has no others.

    One in capitals, such as "IT" or "WHO", is taken for a name.
    """
    words = _words(query)
    is_shouted = query.isupper()
    telling = []
    for word in words:
        is_name = len(word) > 1 and word.isupper() and not is_shouted
        if is_name or word.lower() not in _STOP_WORDS:
            telling.append(word)
    return list(dict.fromkeys(_stems(telling or words)))


def _words(text: str) -> list[str]:
    """Split a text into words. Where spaces do not, each character and each pair of neighbours stands for a word."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    text = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text)))
    words = _WORD.findall(_UNSPACED_RUN.sub(" ", text))
    for run in _UNSPACED_RUN.findall(text):
        words += run
        words += (run[start : start + 2] for start in range(len(run) - 1))
    return words


def _stems(words: list[str]) -> list[str]:
    stemmer = Stemmer.Stemmer("english", 0)  # one must not be shared among threads
    stems: list[str] = stemmer.stemWords([word.casefold() for word in words])
    return stems
