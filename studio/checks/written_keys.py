"""API keys written into files that are meant for git."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from studio.project.problems import Problem, problem_at
from studio.project.sources import INTERFACE_SECTIONS, ConfigSource, Source
from studio.project.yaml_tree import Mapping, Node, Scalar, follow

_PREFIXES = ("sk-", "gsk_", "xai-", "hf_", "AIza", "AKIA", "ghp_", "github_pat_")
# A key has a long unbroken run that mixes letters and digits, which words joined by hyphens do not.
_KEY = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_PREFIXES)})(?=[\w-]{{0,200}}?[A-Za-z0-9]{{16}})(?=[\w-]{{0,200}}?\d)[\w-]{{16,}}",
    re.ASCII,
)
_RUNS = bytes(ord("a" if bytes([code]).isalnum() else " ") for code in range(256))
_SECRET_FIELD = re.compile(r"(?i)(.*[_-])?(api[_-]?key|access[_-]key|secret([_-]key)?|token|password|authorization)")
_SHORTEST_KEY = 8  # local servers take stand-ins such as `none` and `ollama`


def check_file(source: Source) -> Iterator[Problem]:
    text = source.text
    spans = [found.span() for found in _KEY.finditer(text)] if _may_hold_a_key(text) else []
    advice = "Move it to `.env`, and replace the key if this file was ever shared."
    if isinstance(source, ConfigSource):
        advice = f"{advice} Name its variable in `api_key_env`, or as `${{NAME}}` for an MCP server."
        for section in INTERFACE_SECTIONS:
            for _, _, interface in source.entries(section):
                for value in _secret_values(interface):
                    if not any(value.start <= start < value.end for start, _ in spans):
                        spans.append((value.start, value.end))
    for start, end in spans:
        yield problem_at(source.path, text, start, end, "key-in-file", f"This looks like a key. {advice}")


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


def _secret_values(node: Node) -> Iterator[Scalar]:
    mapping = follow(node)
    for name, (_, written) in mapping.merged().items() if isinstance(mapping, Mapping) else ():
        value = follow(written)
        if not isinstance(value, Scalar):
            yield from _secret_values(value)
        elif _SECRET_FIELD.fullmatch(name) and _is_literal(value.value):
            yield value


def _is_literal(value: str) -> bool:
    return "${" not in value and len(value.removeprefix("Bearer ")) >= _SHORTEST_KEY
