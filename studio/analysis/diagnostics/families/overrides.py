"""Interfaces of studio.local.yaml or `--config` that were meant to replace one, and do not."""

from collections.abc import Iterator
from typing import NamedTuple

from studio.analysis.diagnostics.quick_fixes import use_suggestion
from studio.analysis.diagnostics.registry import fix, project_check
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import INTERFACE_SECTIONS, ConfigSource
from studio.project.problems import Problem, UnknownName, define_code
from studio.project.snapshot import ProjectSnapshot
from studio.util.spelling import fold, is_typo

IDLE_INTERFACE = define_code(
    "idle-interface", "warning", "An interface in `studio.local.yaml` or `--config` replaces none and has no user."
)

fix(IDLE_INTERFACE)(use_suggestion)

_SECTION_OF_KIND: dict[str, str] = {kind: section for section, kind in INTERFACE_SECTIONS.items()}


class _Interface(NamedTuple):
    section: str
    name: str


@project_check
def check_overrides(project: ProjectSnapshot) -> Iterator[Problem]:
    sources = project.config_sources
    for index in range(1, len(sources)):
        if not any(source.problems for source in sources[: index + 1]):
            yield from _check_override(project, sources[index], sources[:index])


def _check_override(project: ProjectSnapshot, source: ConfigSource, earlier: list[ConfigSource]) -> Iterator[Problem]:
    """Report the file's interfaces that replace none and have no user.

    A file may well bring spare interfaces. So the name must be a typo, or the file a `--config` that does nothing.
    """
    own = _interfaces_in([source])
    replaceable = _interfaces_in(earlier)
    idle = [interface for interface in own if interface not in replaceable]
    if not idle:
        return
    used = _interfaces_in_use(project)
    idle = [interface for interface in idle if interface not in used]
    is_config_option = source.path not in project.layout.config_files
    has_spawners = any(agent.spawners for agent in project.team.agents.values())  # their calls may choose any model
    does_nothing = idle == own and is_config_option and not has_spawners
    for section, name in idle:
        others = [other.name for other in replaceable if other.section == section and other not in own]
        meant = [other for other in others if fold(other) == fold(name) or is_typo(fold(name), fold(other))]
        if not (meant or does_nothing):
            continue
        unknown = UnknownName.among(name, meant or others)
        message = f"`{name[:80]}` replaces no interface and nothing uses it, so it has no effect."
        if others:
            listed = ", ".join(f"`{other}`" for other in dict.fromkeys(others))
            message += unknown.hint or f" It could replace {listed}."
        yield source.document.key_problem([section, name], IDLE_INTERFACE, message).with_data(unknown)


def _interfaces_in(sources: list[ConfigSource]) -> list[_Interface]:
    interfaces = []
    for source in sources:
        for section in INTERFACE_SECTIONS:
            interfaces += [_Interface(section, name) for name in source.values.get(section, ())]
    return interfaces


def _interfaces_in_use(project: ProjectSnapshot) -> set[_Interface]:
    from studio.project.eval_cases import cases_of

    models = [name for case in cases_of(project) for name in (case.judge_model, *case.models)]
    for interface in project.team.config.llm_interfaces.values():
        models += interface.fallback
    used = {_Interface("llm_interfaces", name) for name in models}
    for node in project.nodes.values():
        used.update(node.cached(_interfaces_named, project))
    return used


def _interfaces_named(node: AgentNode, project: ProjectSnapshot) -> list[_Interface]:
    return [_Interface(_SECTION_OF_KIND[kind], name) for kind, _, name in node.uses if kind in _SECTION_OF_KIND]
