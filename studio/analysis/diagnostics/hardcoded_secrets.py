"""API keys written into files that are meant for git."""

import re
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from studio.analysis.diagnostics.key_shapes import FLAG, KEY_PARTS, names_a_key
from studio.project.loading.sources import INTERFACE_SECTIONS, ConfigSource, Source
from studio.project.problems import Problem, problem_at
from studio.project.yaml.tree import Mapping, Node, Scalar, follow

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
_KEY = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_PREFIXES)})(?=[\w-]{{0,200}}?[A-Za-z0-9]{{16}})(?=[\w-]{{0,200}}?\d)[\w-]{{16,}}",
    re.ASCII,
)
_RUNS = bytes(ord("a" if bytes([code]).isalnum() else " ") for code in range(256))
_SECRET_FIELD = re.compile(r"(?i)(.*[_-])?(api[_-]?key|access[_-]key|secret([_-]key)?|token|password|authorization)")
_SHORTEST_KEY = 8  # local servers take stand-ins such as `none` and `ollama`
_LONGEST_SETTING = 4000
_NO_SECRET = re.compile(r"(?i)public|publishable|(?:sort|partition|primary|cache)[_-]?key|[_-](?:env|id|ur[il])$")
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z0-9]{12}")
# Words, numbers, flags, paths, file names, addresses and placeholders.
_ORDINARY = re.compile(r"[A-Za-z_.,/-]+|[\d.]+|(?:[-~./<${%]|\w:[/\\]|\w+://|arn:).*|.*\.[A-Za-z]{2,4}", re.DOTALL)
_STAND_IN = re.compile(r"[a-z_-]{1,15}|[A-Z_]+|[<${%*].*")  # such as `postgres` or `<password>`


def check_file(source: Source) -> Iterator[Problem]:
    text = source.text
    spans = [found.span() for found in _KEY.finditer(text)] if _may_hold_a_key(text) else []
    sure = dict.fromkeys(spans, True)
    advice = "Move it to `.env`, and replace the key if this file was ever shared."
    if isinstance(source, ConfigSource):
        advice = f"{advice} Name its variable in `api_key_env`, or as `${{NAME}}` for an MCP server."
        interfaces = (entry[2] for section in INTERFACE_SECTIONS for entry in source.entries(section))
        for name, value in chain.from_iterable(map(_settings, interfaces)):
            if not any(value.start <= start < value.end for start, _ in spans):
                for key, is_sure in sorted(_keys_in(name, value.value), key=lambda found: not found[1])[:1]:
                    start = text.find(key, value.start, value.end) if key != value.value else -1
                    sure[(start, start + len(key)) if start >= 0 else (value.start, value.end)] = is_sure
    for (start, end), is_sure in sure.items():
        code, verdict = ("key-in-file", "looks like") if is_sure else ("possible-key", "may be")
        yield problem_at(source.path, text, start, end, code, f"This {verdict} a key. {advice}")


def masked(problem: Problem) -> Problem:
    """A message may quote the file, but never a key in it."""
    message = mask_keys(problem.message)
    return problem if message == problem.message else replace(problem, message=message)


def mask_keys(text: str) -> str:
    return _KEY.sub("[hidden]", text)


def _may_hold_a_key(text: str) -> bool:
    """Many times faster than the pattern."""
    has_run = b"a" * 16 in text.encode(errors="replace").translate(_RUNS)
    return has_run and any(prefix in text for prefix in _PREFIXES)


def _settings(node: Node, name: str = "") -> Iterator[tuple[str, Scalar]]:
    """Each text below the node, with its key or the flag before it."""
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


def _keys_in(name: str, value: str) -> Iterator[tuple[str, bool]]:
    """Each part of a setting that may be a key, and whether it surely is one."""
    if _SECRET_FIELD.fullmatch(name) and not name.startswith("-") and _is_literal(value):
        yield value, True
    elif names_a_key(name) and not _NO_SECRET.search(name) and _is_suspect(value.rpartition(" ")[2]):
        yield value, bool(_RANDOM.search(value))
    for found in KEY_PARTS.finditer(value[:_LONGEST_SETTING]):
        part, before = found[found.lastgroup or 0], value[max(found.start() - 20, 0) : found.start()]
        if found.lastgroup == "password":
            if _is_literal(part) and not _STAND_IN.fullmatch(part):
                yield part, True
        elif found.lastgroup != "random" and _is_suspect(part) and not _NO_SECRET.search(before.rpartition("&")[2]):
            yield part, bool(_RANDOM.search(part))


def _is_literal(value: str) -> bool:
    return "${" not in value and len(value.removeprefix("Bearer ")) >= _SHORTEST_KEY


def _is_suspect(value: str) -> bool:
    return _is_literal(value) and not _ORDINARY.fullmatch(value)
