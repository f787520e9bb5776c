"""Prompts that send the model to a sub-agent that it cannot call."""

import logging
import re
from collections.abc import Iterator
from functools import partial

from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, use_suggestion
from studio.analysis.diagnostics.registry import agent_check, fix, yaml_fix
from studio.errors import StudioError
from studio.project.definitions import OFFERED_BY, AgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem, ProblemData, UnknownName, define_code, problem_at
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern

logger = logging.getLogger(__name__)

PROMPT_NAMES_MUTED = define_code(
    "prompt-names-muted", "warning", "A prompt names, in backticks, a sub-agent that is muted."
)
PROMPT_NAMES_MISSING = define_code(
    "prompt-names-missing", "warning", "A prompt names, in backticks, a sub-agent that the agent does not have."
)

fix(PROMPT_NAMES_MISSING)(use_suggestion)

_QUOTED = lazy_pattern(r"(?<!`)`([A-Za-z][\w-]{0,99})`(?!`)")
# Backticks also hold tables, columns and values. Only these words around them say that an agent is meant, as in
# "hand the question over to `billing`" and "the `billing` sub-agent".
_WORDS_BEFORE = lazy_pattern(
    r"(?i)\b(sub-?agent( named| called)?|(delegate|hand[ -]?(off|over)|hand( [\w']+){1,3} (off|over))"
    r"`?( [\w',]+){0,5} to( the)?) \Z"
)
_WORDS_AFTER = lazy_pattern(r"(?i)\s(sub-?agent)\b")
_LOOK_BEHIND = 80  # characters


class MutedSubAgent(ProblemData, frozen=True):
    """The muted sub-agent that a prompt names."""

    name: str


@agent_check
def check_mentions(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report the first mention, in backticks, of each sub-agent that is muted or missing."""
    agent = node.definition
    texts = {"system_prompt": agent.system_prompt, "constraints": "\n".join(agent.constraints)}
    if not any("`" in text for text in texts.values()):
        return
    enabled = [entry.name for entry in agent.sub_agents if entry.enabled]
    muted = {entry.name for entry in agent.sub_agents if not entry.enabled}
    missing = {entry.name for entry in node.missing}
    skipped = _other_names(agent).union(enabled)
    for key, text in texts.items():
        for mention in _QUOTED.finditer(text):
            name = mention[1]
            if name in skipped:
                continue
            if name in muted:
                skipped.add(name)
                message = f"The prompt names `{name}`, which is muted. Enable it, or reword the prompt."
                yield _mention_problem(node, key, name, PROMPT_NAMES_MUTED, message).with_data(MutedSubAgent(name))
            elif name in missing or _means_an_agent(text, mention):
                skipped.add(name)
                unknown = UnknownName.among(name, enabled)
                advice = unknown.hint or " Add it, or reword the prompt."
                message = f"The prompt names `{name}`, which is no sub-agent here.{advice}"
                yield _mention_problem(node, key, name, PROMPT_NAMES_MISSING, message).with_data(unknown)


@yaml_fix(PROMPT_NAMES_MUTED)
def unmute(context: FixContext) -> Iterator[Fix]:
    from studio.analysis.edits.structure import set_muted

    agent = context.agent
    muted = context.problem.data
    if agent is None or not isinstance(muted, MutedSubAgent):
        return
    for entry in agent.definition.sub_agents:
        if entry.name == muted.name:
            yield Fix(
                f"Unmute {entry.name}", partial(set_muted, context.project, agent.place.id, entry.agent_id, False)
            )
            return


@yaml_fix(PROMPT_NAMES_MISSING)
def create_mentioned(context: FixContext) -> Iterator[Fix]:
    from studio.analysis.edits.create import new_sub_agent

    agent = context.agent
    unknown = context.problem.data
    if agent is None or not isinstance(unknown, UnknownName):
        return
    if any(entry.name == unknown.name for entry in agent.missing):
        return  # that `sub_agents` entry has a Problem of its own, whose fix knows where the file belongs
    try:
        yield Fix.creating(new_sub_agent(context.project, agent.place.id, unknown.name))
    except StudioError:
        logger.debug("No sub-agent can have the name in %s, line %d", context.path, context.problem.line)


def _other_names(agent: AgentDef) -> set[str]:
    """Collect the names that a prompt may quote without meaning a sub-agent."""
    names = {*OFFERED_BY, *agent.address.split("/"), "worker", "lu", "agent"}
    for group in (agent.tools, agent.skills, agent.spawners, agent.inputs):
        names.update(one.name for one in group)
    names.update(spawner.tool_name for spawner in agent.spawners)
    return names


def _means_an_agent(text: str, mention: re.Match[str]) -> bool:
    before = text[max(0, mention.start() - _LOOK_BEHIND) : mention.start()].replace("\n", " ")
    return bool(_WORDS_AFTER.match(text, mention.end()) or _WORDS_BEFORE.search(before))


def _mention_problem(node: AgentNode, key: str, name: str, code: str, message: str) -> Problem:
    """Make a Problem on the mention, or on its key if the agent's file does not hold it as it reads."""
    source = node.source
    if key == "system_prompt" and "system_prompt_file" in source.values:
        key = "system_prompt_file"
    mention = f"`{name}`"
    value = source.document.find([key])
    start = source.text.find(mention, value.start, value.end) if value else -1
    if start < 0:
        return source.document.key_problem([key], code, message)
    return problem_at(source.path, source.text, start, start + len(mention), code, message)
