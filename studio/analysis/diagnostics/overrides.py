"""Interfaces of studio.local.yaml or `--config` that were meant to replace one, and do not."""

from collections.abc import Iterator
from itertools import chain

from studio.project.eval_cases import cases_of
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import INTERFACE_SECTIONS, ConfigSource
from studio.project.problems import Problem
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean, fold, is_slip


def check_overrides(project: Project) -> Iterator[Problem]:
    sources = project.config_sources
    for at, source in enumerate(sources):
        if (earlier := sources[:at]) and not any(one.problems for one in (*earlier, source)):
            yield from _idle(project, source, earlier)


def _idle(project: Project, source: ConfigSource, earlier: list[ConfigSource]) -> Iterator[Problem]:
    """A file may well bring spare interfaces. So a name must be a slip, or a `--config` must do nothing at all."""
    own = [(section, name) for section in INTERFACE_SECTIONS for name in source.values.get(section, ())]
    before = {
        section: [name for one in earlier for name in one.values.get(section, ())] for section in INTERFACE_SECTIONS
    }
    idle = [(section, name) for section, name in own if name not in before[section]]
    if idle:
        used = _names_in_use(project)
        idle = [(section, name) for section, name in idle if (INTERFACE_SECTIONS[section], name) not in used]
    # A spawner's call may choose any model.
    is_void = idle == own and source.path not in project.layout.config_files
    is_void = is_void and not any(agent.spawners for agent in project.team.agents.values())
    for section, name in idle:
        others = [other for other in before[section] if (section, other) not in own]
        meant = [other for other in others if fold(other) == fold(name) or is_slip(fold(name), fold(other))]
        if meant or is_void:
            listed = ", ".join(f"`{other}`" for other in dict.fromkeys(others))
            advice = did_you_mean(name, meant or others) or f" It could replace {listed}." * bool(listed)
            message = f"`{name[:80]}` replaces no interface and nothing uses it, so it has no effect.{advice}"
            yield source.document.key_problem([section, name], "idle-interface", message)


def _names_in_use(project: Project) -> set[tuple[str, str]]:
    named = (node.cached(_interfaces_named, project) for node in project.nodes.values())
    fallbacks = (name for one in project.team.config.llm_interfaces.values() for name in one.fallback)
    judges = (case.judge_model for case in cases_of(project))
    return {*chain.from_iterable(named), *(("model", name) for name in chain(fallbacks, judges))}


def _interfaces_named(node: AgentNode, project: Project) -> tuple[tuple[str, str], ...]:
    return tuple((key[0], key[2]) for key in node.uses if key[0] in INTERFACE_SECTIONS.values())
