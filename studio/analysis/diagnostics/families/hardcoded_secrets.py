"""API keys written into files that are meant for git."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from studio.analysis.diagnostics.key_shapes import FLAG, KEY_PARTS, names_a_key
from studio.analysis.diagnostics.registry import file_check
from studio.project.loading.sources import INTERFACE_SECTIONS, ConfigSource, Source
from studio.project.problems import Problem, define_code, problem_at
from studio.project.yaml.tree import Mapping, Node, Scalar, follow
from studio.util.lazy import lazy_pattern

KEY_IN_FILE = define_code(
    "key-in-file", "error", "An API key is written into a project file. Keep it in `.env` or the keyring."
)
POSSIBLE_KEY = define_code(
    "possible-key", "warning", "A setting in `studio.yaml` is named like a key, and its value may be one."
)

_PREFIXES = (
    "sk-",
    "sk_live_",
    "rk_live_",
    "xoxb-",
    "glpat-",
    "gsk_",
    "xai-",
    "hf_",
    "AIza",
    "AKIA",
    "ghp_",
    "github_pat_",
)
# A key has a long unbroken run that mixes letters and digits, which words joined by hyphens do not.
_KEY = lazy_pattern(
    rf"(?<![\w-])(?:{'|'.join(_PREFIXES)})(?=[\w-]{{0,200}}?[A-Za-z0-9]{{16}})(?=[\w-]{{0,200}}?\d)[\w-]{{16,}}",
    re.ASCII,
)
# A table for `bytes.translate` that turns letters and digits into `a`, and all else into spaces.
_RUNS = bytes(ord("a" if bytes([code]).isalnum() else " ") for code in range(256))
_SECRET_FIELD = lazy_pattern(r"(?i)(.*[_-])?(api[_-]?key|access[_-]key|secret([_-]key)?|token|password|authorization)")
_SHORTEST_KEY = 8  # local servers take placeholders such as `none` and `ollama`
_LONGEST_SETTING = 4000
_NO_SECRET = lazy_pattern(r"(?i)public|publishable|(?:sort|partition|primary|cache)[_-]?key|[_-](?:env|id|ur[il])$")
_RANDOM = lazy_pattern(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z0-9]{12}")
# Words, numbers, flags, paths, file names, addresses and placeholders.
_ORDINARY = lazy_pattern(r"[A-Za-z_.,/-]+|[\d.]+|(?:[-~./<${%]|\w:[/\\]|\w+://|arn:).*|.*\.[A-Za-z]{2,4}", re.DOTALL)
_PLACEHOLDER = lazy_pattern(r"[a-z_-]{1,15}|[A-Z_]+|[<${%*].*")  # such as `postgres` or `<password>`


class _Candidate(NamedTuple):
    """A part of a setting that may be a key."""

    text: str
    is_certain: bool


@file_check
def check_file(source: Source) -> Iterator[Problem]:
    """Report text with the shape of a provider's key in any file, and likely keys in an interface's settings."""
    text = source.text
    shaped = [found.span() for found in _KEY.finditer(text)] if _may_hold_a_key(text) else []
    certainty = dict.fromkeys(shaped, True)  # by span
    advice = "Move it to `.env`, and replace the key if this file was ever shared."
    if isinstance(source, ConfigSource):
        advice = f"{advice} Name its variable in `api_key_env`, or as `${{NAME}}` for an MCP server or an API."
        for name, value in _interface_settings(source):
            if any(value.start <= start < value.end for start, _ in shaped):
                continue
            likeliest = max(_candidates(name, value.value), key=lambda one: one.is_certain, default=None)
            if likeliest:
                certainty[_span_of(likeliest.text, value, text)] = likeliest.is_certain
    for (start, end), is_certain in certainty.items():
        if is_certain:
            yield problem_at(source.path, text, start, end, KEY_IN_FILE, f"This looks like a key. {advice}")
        else:
            yield problem_at(source.path, text, start, end, POSSIBLE_KEY, f"This may be a key. {advice}")


def with_masked_message(problem: Problem) -> Problem:
    """Hide any key that the Problem's message quotes from the file."""
    message = mask_keys(problem.message)
    return problem if message == problem.message else replace(problem, message=message)


def mask_keys(text: str) -> str:
    return _KEY.sub("[hidden]", text)


def _may_hold_a_key(text: str) -> bool:
    """Rule out most texts, many times faster than the pattern can."""
    has_run = b"a" * 16 in text.encode(errors="replace").translate(_RUNS)
    return has_run and any(prefix in text for prefix in _PREFIXES)


def _span_of(part: str, value: Scalar, text: str) -> tuple[int, int]:
    """Find a part of a value in the file. If it is the whole, or is written with escapes, give the whole value."""
    start = text.find(part, value.start, value.end)
    if part == value.value or start < 0:
        return value.start, value.end
    return start, start + len(part)


def _interface_settings(source: ConfigSource) -> Iterator[tuple[str, Scalar]]:
    for section in INTERFACE_SECTIONS:
        for _, _, interface in source.entries(section):
            yield from _settings(interface)


def _settings(node: Node, name: str = "") -> Iterator[tuple[str, Scalar]]:
    """Give each text below the node, with its key or the flag before it."""
    value = follow(node)
    if isinstance(value, Scalar):
        yield name, value
    elif isinstance(value, Mapping):
        for key, (_, inner) in value.merged().items():
            yield from _settings(inner, key)
    else:
        flag = ""
        for item in map(follow, value.items):
            yield from _settings(item, flag)
            flag = item.value if isinstance(item, Scalar) and FLAG.fullmatch(item.value) else ""


def _candidates(name: str, value: str) -> Iterator[_Candidate]:
    """Find what may be a key in one setting.

    `token: abcd1234` is one for its name. In `url: https://x.test/?api_key=a1b2c3d4e5f6`, the part after `=` is.
    """
    last_word = value.rpartition(" ")[2]
    if _SECRET_FIELD.fullmatch(name) and not name.startswith("-") and _is_literal(value):
        yield _Candidate(value, is_certain=True)
    elif names_a_key(name) and not _NO_SECRET.search(name) and _is_suspect(last_word):
        yield _Candidate(value, is_certain=bool(_RANDOM.search(value)))
    for found in KEY_PARTS.finditer(value[:_LONGEST_SETTING]):
        part = found[found.lastgroup or 0]
        text_before = value[max(found.start() - 20, 0) : found.start()]
        parameter_start = text_before.rpartition("&")[2]
        if found.lastgroup == "password":
            if _is_literal(part) and not _PLACEHOLDER.fullmatch(part):
                yield _Candidate(part, is_certain=True)
        elif found.lastgroup != "random" and _is_suspect(part) and not _NO_SECRET.search(parameter_start):
            yield _Candidate(part, is_certain=bool(_RANDOM.search(part)))


def _is_literal(value: str) -> bool:
    return "${" not in value and len(value.removeprefix("Bearer ")) >= _SHORTEST_KEY


def _is_suspect(value: str) -> bool:
    return _is_literal(value) and not _ORDINARY.fullmatch(value)
