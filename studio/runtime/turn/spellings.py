"""Refusing a chat whose caller spells an input otherwise than the agents do, before anything runs."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from studio.agents.listed_tools import ListedTools, bound_by
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.project.loading.tool_entries import bindable_parameters
from studio.runtime.tools.binding import spelling_advice
from studio.util.spelling import fold


class Spelling(Struct, frozen=True):
    """A name that an input would have to have, to reach an agent or a flow."""

    name: str
    receiver: str  # the agent or tool that takes it
    is_tool: bool


Spellings = Mapping[str, Mapping[str, Spelling]]  # by folded name, then by name


def spellings_of(agents: Iterable[AgentDef]) -> Spellings:
    """Collect the input names that the agents, their flows and their APIs accept."""
    found: dict[str, dict[str, Spelling]] = {}
    for agent in agents:
        for spelling in _accepted_by(agent):
            found.setdefault(fold(spelling.name), {}).setdefault(spelling.name, spelling)
    return found


def check_spellings(given: Collection[str], spellings: Spellings) -> None:
    """Raise StudioError for an input that differs from a known name only in letter case, `_` or `-`."""
    for name in given:
        for known in spellings.get(fold(name), {}).values():
            if known.name in given:
                continue
            if known.is_tool:
                raise StudioError(spelling_advice(name, known.name, known.receiver))
            raise StudioError(
                f"The input is spelled “{name}”, but {known.receiver} takes “{known.name}”. Use one spelling."
            )


def _accepted_by(agent: AgentDef) -> Iterator[Spelling]:
    for declared in agent.inputs:
        yield Spelling(declared.name, agent.name, is_tool=False)
    listed = ListedTools(agent, skills_read=[skill.name for skill in agent.skills])
    for entry, rules in listed.offered():
        bound = bound_by(rules)
        for parameter in bindable_parameters(entry):
            if parameter not in bound:
                yield Spelling(parameter, entry.name, is_tool=True)
