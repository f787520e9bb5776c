"""Prompts that send the model to a sub-agent that it cannot call, and documents without front matter."""

import re
from collections.abc import Iterator

from studio.project.definitions import OFFERED_BY
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import MarkdownSource, Source
from studio.project.problems import Problem, path_problem, problem_at
from studio.project.schema.fields import REFERENCE
from studio.project.schema.file_types import record_of
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean

_QUOTED = re.compile(r"(?<!`)`([A-Za-z][\w-]{0,99})`(?!`)")
# Backticks also hold tables, columns and values. Only these words around them say that an agent is meant.
_BEFORE = re.compile(
    r"(?i)\b(sub-?agent( named| called)?|(delegate|hand[ -]?(off|over)|hand( [\w']+){1,3} (off|over))"
    r"`?( [\w',]+){0,5} to( the)?) \Z"
)
_AFTER = re.compile(r"(?i)\s(sub-?agent)\b")
_REACH = 80


def check_mentions(node: AgentNode, project: Project) -> Iterator[Problem]:
    agent = node.definition
    texts = {"system_prompt": agent.system_prompt, "constraints": "\n".join(agent.constraints)}
    if not any("`" in text for text in texts.values()):
        return
    enabled = [entry.name for entry in agent.sub_agents if entry.enabled]
    muted, missing = {entry.name for entry in agent.sub_agents}, {entry.name for entry in node.missing}
    known = {*enabled, *OFFERED_BY, *agent.address.split("/"), "worker", "lu", "agent"}
    known.update(one.name for group in (agent.tools, agent.skills, agent.spawners, agent.inputs) for one in group)
    known.update(spawner.tool_name for spawner in agent.spawners)
    for key, text in texts.items():
        for found in _QUOTED.finditer(text):
            name = found[1]
            if name in known:
                continue
            if name in muted:
                code, message = "prompt-names-muted", f"The prompt names `{name}`, which is muted."
                advice = " Enable it, or reword the prompt."
            elif name in missing or _means_an_agent(text, found):
                code, message = "prompt-names-missing", f"The prompt names `{name}`, which is no sub-agent here."
                advice = did_you_mean(name, enabled) or " Add it, or reword the prompt."
            else:
                continue
            known.add(name)
            yield _at_mention(node, key, found[0], code, message + advice)


def _means_an_agent(text: str, found: re.Match[str]) -> bool:
    before = text[max(0, found.start() - _REACH) : found.start()].replace("\n", " ")
    return bool(_AFTER.match(text, found.end()) or _BEFORE.search(before))


def _at_mention(node: AgentNode, key: str, mention: str, code: str, message: str) -> Problem:
    source = node.source
    if key == "system_prompt" and "system_prompt_file" in source.values:
        key = "system_prompt_file"
    value = source.document.find([key])
    if value and (start := source.text.find(mention, value.start, value.end)) >= 0:
        return problem_at(source.path, source.text, start, start + len(mention), code, message)
    return source.document.key_problem([key], code, message)


def check_reference(source: Source) -> Iterator[Problem]:
    if not isinstance(source, MarkdownSource) or record_of(source.path) is not REFERENCE or source.problems:
        return
    if lacking := [f"`{name}`" for name in REFERENCE.keys if not source.values.get(name, "").strip()]:
        message = f"This reference has no {' or '.join(lacking)} to be found by. Add that as front matter."
        yield path_problem(source.path, "reference-front-matter", message)
