"""Recognising a reply that writes a tool call as text, as small models do and servers without a tool parser pass on.

These are calls, where `pay` is offered:

    <tool_call>{"name": "pay", "arguments": {"amount": 5}}</tool_call>
    {"name": "pay", "parameters": {"amount": 5}}
    I will pay it now.
    pay(amount=5)

These are answers:

    A call looks like `<tool_call>{"name": "pay", "arguments": {}}</tool_call>`.
    To pay, a program sends this:
    {"name": "pay", "arguments": {"amount": 5}}
"""

import ast
import re
from collections.abc import Collection
from typing import Any

from msgspec import DecodeError, json

from studio.util.lazy import lazy_pattern

# The tokens with which model families open a call, and the name of the tool soon after.
_MARKUP = lazy_pattern(
    r"(?:<tool_call>|<function_call>|<function=|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\w*\|>"
    r"|<tools>(?=\s*\{(?!\s*\"type\"))|<\|channel\|>\w+ to="
    r"|<\uff5ctool\u2581call\u2581begin\uff5c>)(?:function<[^<>]{1,20}>|functions\.|name=\"|\s)*"
    r"(?:[\[{].{0,2000}?\"name\"\s*:\s*\")?(?P<name>[\w-]+)",
    re.DOTALL,
)
_BRACKET = lazy_pattern(r"[<\[{(]")  # every form of a call has one
_CODE = lazy_pattern(r"```.*?```|`[^`\n]*`", re.DOTALL)
_FENCED = lazy_pattern(r"```\w*(?P<code>.*)```", re.DOTALL)
_START_OF_CODE = lazy_pattern(r"^(?:```|[\[{]|[\w-]+\()", re.MULTILINE)
_ANNOUNCEMENT = lazy_pattern(
    r"\b(?:let me|i['\u2019]ll|i will|i need to|i(?: am|['\u2019]m) going to)\b", re.IGNORECASE
)
_EXPLANATION = lazy_pattern(
    r"\b(?:example|explain|show you|would(?! be (?:glad|happy)| like)|looks? like|format|syntax|the code)\b",
    re.IGNORECASE,
)
_NAMESPACE = lazy_pattern(r"(?:functions|default_api)\.")  # as OpenAI's and Google's models know their tools
_PRINTED = lazy_pattern(r"print\((?P<call>default_api\..*)\)", re.DOTALL)
_NAME_AND_JSON = lazy_pattern(r"(?P<name>[\w-]+)\s*\(?\s*\{\s*\".*\}\s*\)?", re.DOTALL)
_NAME_AND_PARENTHESES = lazy_pattern(r"\[?(?P<name>[\w-]+)(?P<rest>\(.*\))\]?", re.DOTALL)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input", "action_input"}
_LONGEST_ANNOUNCEMENT = 400


def written_call(text: str, tools: Collection[str]) -> str | None:
    """Give the name of the tool that the reply tries to call in its text. None for an answer."""
    if not _BRACKET.search(text):
        return None
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    if fenced and "```" not in fenced["code"]:
        text = fenced["code"].strip()
    for name in (_marked_call(text), _bare_call(text), _announced_call(text)):
        if name in tools:
            return name
    return None


def _marked_call(text: str) -> str | None:
    """Find a call in a model's own markup.

    It is only quoted if it is in backticks, a block quote or a sentence, or between a colon and further words.
    """
    if "<" not in text and "[TOOL_CALLS]" not in text:
        return None
    unquoted = _CODE.sub("``", text)
    match = _MARKUP.search(unquoted)
    if match is None:
        return None
    before = unquoted[: match.start()]
    line_so_far = before.rpartition("\n")[2].strip()
    starts_a_line = not line_so_far
    ends_the_reply = unquoted.endswith((">", "}", "]"))
    if not (starts_a_line or ends_the_reply) or line_so_far.startswith(">"):
        return None
    lead = before[-_LONGEST_ANNOUNCEMENT:].rstrip()
    is_shown = lead.endswith(":") and not _ANNOUNCEMENT.search(lead) and not (starts_a_line and ends_the_reply)
    return None if is_shown or _EXPLANATION.search(lead) else match["name"]


def _announced_call(text: str) -> str | None:
    """Find a call that ends the reply, after a few words in which the model says that it will make it."""
    start = _START_OF_CODE.search(text, 0, _LONGEST_ANNOUNCEMENT)
    if start is None:
        return None
    before = text[: start.start()]
    if not _ANNOUNCEMENT.search(before) or _EXPLANATION.search(before):
        return None
    code = text[start.start() :]
    fenced = _FENCED.fullmatch(code)
    return _bare_call(fenced["code"].strip() if fenced else code)


def _bare_call(text: str) -> str | None:
    """Read a text that is a call and nothing else, in JSON or as in Python."""
    if not text.endswith((")", "}", "]")):
        return None
    if printed := _PRINTED.fullmatch(text):
        text = printed["call"]
    if namespace := _NAMESPACE.match(text):
        text = text[namespace.end() :]
    if match := _NAME_AND_JSON.fullmatch(text):
        return match["name"]
    if match := _NAME_AND_PARENTHESES.fullmatch(text):
        return match["name"] if _is_argument_list(match["rest"]) else None
    for candidate in (text, text.partition("\n")[0]):  # several calls may come one to a line
        try:
            return _name_in(json.decode(candidate))
        except (DecodeError, RecursionError):
            continue
    return None


def _is_argument_list(text: str) -> bool:
    """Whether the text is a call's parentheses. A bare word in them is prose or a signature, as in `task(s)`."""
    try:
        body = ast.parse(f"tool{text}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    if isinstance(body, ast.Call):
        return not any(isinstance(argument, ast.Name) for argument in body.args)
    return isinstance(body, ast.Tuple)


def _name_in(value: Any) -> str | None:
    """Give the name in a JSON value that has the shape of a call, or of a list of calls."""
    if isinstance(value, list):
        return _name_in(value[0]) if value else None
    if not isinstance(value, dict) or "description" in value:  # that is a tool's definition
        return None
    for key in ("function", "function_call", "tool_call", "tool_calls"):
        if isinstance(value.get(key), dict | list):
            return _name_in(value[key])
    name = next((value[key] for key in _NAME_KEYS if key in value), None)
    return name if isinstance(name, str) and not _ARGUMENT_KEYS.isdisjoint(value) else None
