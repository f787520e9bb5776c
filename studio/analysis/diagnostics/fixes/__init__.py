"""Quick fixes, by the code of the Problem that they mend."""

from collections.abc import Callable, Iterable, Iterator

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes import bindings, files, front_matter, keys, models, names, spelling, team
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.project.loading.sources import YamlSource
from studio.project.problems import Problem
from studio.project.snapshot import Project

__all__ = ["applying"]

_MISSING = (
    "sub-agent", "data-product", "linked-agent", "flow", "hook", "skill", "prompt-file", "script", "database",
    "interface", "mcp-interface",
)  # fmt: skip
_IDLE_KEYS = ("no-effect", "always-recorded", "planning-in-sub-agent", "no-delegate-taker", "no-references")
_MISSPELT = (
    "unknown-provider", "unknown-code", "prompt-names-missing", "script-unknown-agent", "undefined-name",
    "missing-name", "test-unknown-agent", "test-unknown-tool", "test-unknown-argument", "test-unknown-input",
    "script-unknown-tool", "script-wrong-argument", "missing-table", "no-provider", "idle-interface",
)  # fmt: skip

_OF_ANY_FILE: dict[str, Callable[[Project, Problem], Iterable[Fix]]] = {
    **dict.fromkeys(_MISSPELT, spelling.take_suggestion),
    **dict.fromkeys(("near-miss", "unread-reference"), files.move_into_place),
}
_OF_YAML: dict[str, Callable[[FixContext], Iterable[Fix]]] = {
    **{f"missing-{what}": names.mend_name for what in _MISSING},
    **dict.fromkeys(_IDLE_KEYS, keys.remove_key),
    **dict.fromkeys(("link-cycle", "fallback-cycle", "unknown-code", "cannot-silence"), keys.remove_entry),
    **dict.fromkeys(("front-matter", "reference-front-matter", "missing-key"), front_matter.add_front_matter),
    "unknown-key": keys.mend_unknown_key,
    "bind-unknown-parameter": bindings.mend_parameter,
    "bind-on-built-in": keys.remove_key,
    "conflicting-keys": keys.remove_either,
    "invalid-value": keys.mend_choice,
    "wrong-type": keys.mend_type,
    "duplicate-name": keys.remove_repeat,
    "delegate-off": team.mend_route,
    "idle-response-prompt": team.mend_response_prompt,
    "undeclared-input": team.declare_inputs,
    "prompt-names-muted": team.unmute,
    "prompt-names-missing": team.create_mentioned,
    "ollama-tools": models.mend_ollama,
    "model-lacks-reasoning": models.turn_off_thinking,
}


def mend(project: Project, problem: Problem) -> Iterator[Fix]:
    if of_file := _OF_ANY_FILE.get(problem.code):
        yield from of_file(project, problem)
    source = project.sources.get(problem.path)
    if (of_yaml := _OF_YAML.get(problem.code)) and isinstance(source, YamlSource) and not source.document.error:
        yield from of_yaml(FixContext(project, problem, source))
