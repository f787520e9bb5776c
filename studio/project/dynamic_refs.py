"""The names in scripted models and tests. They are matched while a turn runs, so each can stand for several things."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from studio.errors import StudioError
from studio.project.definitions import AgentDef, SkillDef
from studio.project.eval_cases import Case, cases_of, is_named
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import Project
from studio.project.uses import agents_reached
from studio.project.yaml.tree import Document, KeyPath, Mapping, Node, Scalar, Sequence, follow, is_unset, parse_yaml

_Kind = Literal["agent", "address", "product", "tool", "skill"]
_HAND_OFFS = ("task", "delegate", "run_subtask", "delegate_task")
Arguments = list[tuple[SpannedStr, SpannedStr | None]]  # each name, with its value where that is one scalar


class LooseName(Struct, frozen=True):
    kind: _Kind  # an `address` must fit one agent of the project; a `product` is the `lu` of a hand-off
    path: str
    word: SpannedStr
    agents: list[AgentDef]  # those among which it chooses; for a tool or skill, those that may have it
    chooser: KeyPath = ()  # set for the `agent` of a rule or starter, which may list several

    def fits(self, name: str, full_id: str) -> bool:
        """`full_id` starts with the Data Product."""
        if self.kind == "address":
            return self.word.text in (full_id, full_id.partition("/")[2])
        return is_named(self.word.text, name, full_id)

    def meant(self) -> list[AgentDef]:
        """The agents that it names, or whose Data Product, tool or skill it names."""
        text = self.word.text
        match self.kind:
            case "product":
                return [agent for agent in self.agents if agent.product == text]
            case "skill":
                return [agent for agent in self.agents if skill_named(agent, text)]
            case "tool":
                return [agent for agent in self.agents if text in tool_names(agent)]
        return [agent for agent in self.agents if self.fits(agent.name, full_id(agent))]


def full_id(agent: AgentDef) -> str:
    return f"{agent.product}/{agent.address}"


def skill_named(agent: AgentDef, name: str) -> SkillDef | None:
    return next((skill for skill in agent.skills if skill.name == name), None)


def tool_names(agent: AgentDef) -> list[str]:
    """Those that the author chose: of listed tools, spawners, and sub-agents that are offered as tools."""
    names = [tool.name for tool in agent.listed_tools] + [spawner.tool_name for spawner in agent.spawners]
    return names + [entry.name for entry in agent.sub_agents if entry.as_tool]


def script_paths(project: Project) -> list[str]:
    scripts = (found.target[2] for found in project.non_agent_references if found.refers == "script" and found.target)
    return list(dict.fromkeys(scripts))


def loose_names(project: Project, *holding: str, only: str | None = None) -> Iterator[LooseName]:
    """Those of the files that hold any of these texts; with `only`, of that file alone."""
    for path in script_paths(project):
        if only in (None, path) and any(text in project.sources[path].text for text in holding):
            yield from _Script(project, path).names()
    everyone = list(project.team.agents.values())
    for case in cases_of(project):
        if only in (None, case.path) and any(text in case.source.text for text in holding):
            yield from _case_names(project, case, everyone)


@lru_cache(maxsize=16)
def script_choosers(text: str) -> list[tuple[str, SpannedStr]]:
    """Each name under the `agent` of a script's starter or rule, with its section."""
    root = parse_yaml("", text).root
    entries = ((section, entry) for section in ("starters", "rules") for entry in _items(_at(root, section)))
    return [(section, word) for section, entry in entries for word in _words(_at(entry, "agent"))]


def script_rules(
    document: Document,
) -> Iterator[tuple[tuple[str, ...], list[SpannedStr], list[tuple[SpannedStr, Arguments]]]]:
    """The `agent`, `after` and `calls` of each."""
    for rule in document.items(["rules"]):
        calls = [(tool, _arguments(given)) for tool, given in _calls(rule)]
        yield tuple(word.text for word in _words(_at(rule, "agent"))), _words(_at(rule, "after")), calls


def _calls(rule: Node) -> Iterator[tuple[SpannedStr, Node | None]]:
    for call in map(follow, _items(_at(rule, "calls"))):
        written = call.merged().values() if isinstance(call, Mapping) else [(call, None)]
        yield from ((word, given) for tool, given in written if not is_unset(tool) for word in _words(tool))


def _arguments(given: Node | None) -> Arguments:
    mapping = follow(given) if given else None
    return [
        (_words(key)[0], _words(value)[0] if isinstance(follow(value), Scalar) and not is_unset(value) else None)
        for key, value in (mapping.merged().values() if isinstance(mapping, Mapping) else ())
    ]


def _at(node: Node | None, key: str) -> Node | None:
    value = follow(node) if node else None
    return value.merged().get(key, (None, None))[1] if isinstance(value, Mapping) else None


def _items(node: Node | None) -> list[Node]:
    value = follow(node) if node else None
    return value.items if isinstance(value, Sequence) else [value] if value else []


def _words(node: Node | None) -> list[SpannedStr]:
    return [SpannedStr(at.value, at.start, at.end) for at in map(follow, _items(node)) if isinstance(at, Scalar)]


def _entry(node: Node) -> tuple[list[SpannedStr], Node | None]:
    """The name and options of `name`, `name: {options}` or `{name, options}`."""
    value = follow(node)
    if not isinstance(value, Mapping) or not value.items:
        return _words(value), None
    return (_words(name), value) if (name := _at(value, "name")) else (_words(value.items[0]), value.items[1])


def _call(
    project: Project, path: str, tool: SpannedStr, given: Node | None, callers: list[AgentDef]
) -> Iterator[LooseName]:
    yield LooseName("tool", path, tool, callers)
    if tool.text == "read_skill":
        yield from (LooseName("skill", path, word, callers) for word in _words(_at(given, "name")))
    if tool.text not in _HAND_OFFS:
        return
    products = _words(_at(given, "lu"))
    ids = dict.fromkeys(entry.agent_id for caller in callers for entry in caller.sub_agents)
    children = [project.team.agents[agent_id] for agent_id in ids]
    children = [child for child in children if all(child.product == word.text for word in products)]
    for word in _words(_at(given, "agent") or _at(given, "target_agent")):
        yield LooseName("agent", path, word, children)
        children = [child for child in children if child.name == word.text] or children
    yield from (LooseName("product", path, word, children) for word in products)


class _Script:
    def __init__(self, project: Project, path: str) -> None:
        self.project, self.path = project, path
        self.root = parse_yaml(path, project.sources[path].text).root
        team = project.team
        interfaces = {name for name, interface in team.config.llm_interfaces.items() if interface.script == path}
        users = [agent for agent in team.agents.values() if agent.settings.llm_interface in interfaces]
        # An agent that has moved to a real model keeps its rules, unless one of the script's users has its name.
        taken = {agent.name for agent in users}
        self.agents = users + [agent for agent in team.agents.values() if agent.name not in taken]

    def names(self) -> Iterator[LooseName]:
        for section in ("starters", "rules"):
            for index, rule in enumerate(_items(_at(self.root, section))):
                words = _words(_at(rule, "agent"))
                for word in words:
                    yield LooseName("agent", self.path, word, self.agents, (section, index, "agent"))
                named = {word.text for word in words}
                callers = [agent for agent in self.agents if agent.name in named] if named else self.agents
                yield from (LooseName("tool", self.path, word, callers) for word in _words(_at(rule, "after")))
                for tool, given in _calls(rule):
                    yield from _call(self.project, self.path, tool, given, callers)


def _case_names(project: Project, case: Case, everyone: list[AgentDef]) -> Iterator[LooseName]:
    root, path = case.source.document.root, case.path
    yield from (LooseName("address", path, word, everyone) for word in _words(_at(root, "agent")))
    try:
        agents = list(agents_reached(project.team, project.find_agent(case.agent).id, muted=True))
    except StudioError:
        return
    yield from (LooseName("tool", path, word, agents) for word in _words(_at(root, "real")))
    calls, visits = list(_items(_at(root, "mocks"))), []
    for turn in [root, *_items(_at(root, "turns"))]:
        expect = _at(turn, "expect")
        calls += [*_items(_at(expect, "called")), *_items(_at(expect, "never_called"))]
        visits += [*_items(_at(expect, "went_to")), *_items(_at(expect, "never_went_to"))]
        for answer in _items(_at(turn, "answers")):
            yield from (LooseName("agent", path, word, agents) for word in _words(_at(answer, "about")))
    for names, options in map(_entry, calls):
        by = [LooseName("agent", path, word, agents) for word in _words(_at(options, "by"))]
        yield from by
        for word in names:
            yield from _call(project, path, word, _at(options, "with"), by[0].meant() if by else agents)
    for names, options in map(_entry, visits):
        yield from (LooseName("agent", path, word, agents) for word in names + _words(_at(options, "from")))
        yield from (LooseName("tool", path, word, agents) for word in _words(_at(options, "route")))
