"""A model that follows a script. It answers in chunks, as the transports do."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from studio.agents.tool_names import wire_names
from studio.core.messages import Message
from studio.models.base import ModelRequest
from studio.models.chunks import CallPiece, Choice, Chunk, Delta, Function
from studio.models.transports.script_templates import Batch, Unfilled, fill, fill_text, items_of
from studio.project.model_script import Rule, Script

_WORDS_A_CHUNK = 3
_Call = tuple[str, dict[str, Any]]


class _Situation:
    """The latest thing that the user said, and the tool results since."""

    def __init__(self, messages: list[Message]) -> None:
        start = next((index for index in reversed(range(len(messages))) if _is_users(messages[index])), -1)
        self.message: str = messages[start].text if start >= 0 else ""
        self.by_tool: dict[str, str] = {}
        self.latest_tools: set[str] = set()
        self.latest = Batch()
        names: dict[str, str] = {}
        for message in messages[start + 1 :]:
            if calls := message.tool_calls:
                names = {call.id: call.name for call in calls}
                self.latest_tools, self.latest = set(names.values()), Batch()
            elif result := message.tool_result:
                self.latest.append(result.text)
                self.by_tool[names.get(result.call_id, "")] = result.text

    def values_for(self, rule: Rule, agent: str) -> dict[str, Any] | None:
        """What the rule's placeholders can name, or None when its conditions do not hold."""
        if rule.agents and agent not in rule.agents:
            return None
        if rule.after and self.latest_tools.isdisjoint(wire_names(rule.after).values()):
            return None
        if rule.results and not self.latest:
            return None
        if rule.calls and self.latest and not (rule.after or rule.results):
            return None  # it would make the same calls for ever
        values = {**self.by_tool, "message": self.message, "agent": agent, "results": self.latest or None}
        for pattern, text in ((rule.when, [self.message]), (rule.results, self.latest)):
            if pattern:
                if not (found := pattern.search("\n\n".join(text))):
                    return None
                values |= found.groupdict()
        return values


def _is_users(message: Message) -> bool:
    return message.role == "user" and message.origin == "user"


def _calls(rule: Rule, values: dict[str, Any], request: ModelRequest) -> list[_Call]:
    names = wire_names(name for name, _ in rule.calls)
    offered = () if request.must_answer else {tool.name for tool in request.tools}
    for name, on_wire in names.items():
        if on_wire not in offered:
            raise Unfilled(f"`{name}` is not offered")
    rounds = [{**values, "item": item} for item in items_of(rule.each, values)] if rule.each else [values]
    return [(names[name], fill(arguments, round)) for round in rounds for name, arguments in rule.calls]


def _decide(script: Script, request: ModelRequest) -> tuple[str, list[_Call], list[str]]:
    """The text, the calls, and how they were chosen."""
    situation = _Situation(request.messages)
    reasons: list[str] = []
    for rule in script.rules:
        if (values := situation.values_for(rule, request.agent)) is not None:
            try:
                text, calls = fill_text(rule.reply, values), _calls(rule, values, request)
                return text, calls, [*reasons, f"Used the rule at {script.path}:{rule.line}."]
            except Unfilled as unfilled:
                reasons.append(f"Passed over the rule at {script.path}:{rule.line}: {unfilled}.")
    what = "these tool results" if situation.latest else "this message"
    text = f"This is a scripted model, and no rule in `{script.path}` matches {what} for `{request.agent}`."
    advice = "Add a rule there, or connect a real model."
    known = [starter.message for starter in script.starters if request.agent in (starter.agents or [request.agent])]
    if known and not situation.latest:
        advice += " It can answer these:\n" + "".join(f"\n- {message}" for message in known)
    return "\n\n".join([f"{text} {advice}", *reasons, *situation.latest]), [], reasons


async def stream(script: Script, request: ModelRequest, receive: Callable[[list[Chunk]], None]) -> None:
    text, calls, reasons = _decide(script, request)
    words = re.findall(r"\s*\S+|\s+", text)
    deltas = [Delta("".join(words[start : start + _WORDS_A_CHUNK])) for start in range(0, len(words), _WORDS_A_CHUNK)]
    deltas += [Delta(tool_calls=[CallPiece(index, None, Function(*call))]) for index, call in enumerate(calls)]
    receive([Chunk([Choice(delta=Delta(reasoning="\n".join(reasons)))])])
    for delta in deltas:
        await asyncio.sleep(_WORDS_A_CHUNK / script.words_per_second if script.words_per_second else 0)
        receive([Chunk([Choice(delta=delta)])])
    receive([Chunk([Choice(finish_reason="tool_calls" if calls else "stop")])])
