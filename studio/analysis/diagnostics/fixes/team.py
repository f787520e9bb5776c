"""Fixes for routes, inputs and prompts that do not fit the team."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.analysis.diagnostics.fixes.keys import remove_key
from studio.analysis.diagnostics.inputs import undeclared_inputs
from studio.analysis.edits.changes import TextEdit, edited
from studio.analysis.edits.create import new_sub_agent
from studio.analysis.edits.structure import set_muted
from studio.analysis.edits.values import append_item, edits_between, remove_value, set_value
from studio.errors import StudioError
from studio.util.spelling import suggested


def mend_route(spot: FixContext) -> Iterator[Fix]:
    yield spot.setting("Turn on delegate", ["delegate"], True)
    yield spot.setting("Call it by task", spot.steps, "task")


def mend_response_prompt(spot: FixContext) -> Iterator[Fix]:
    values = spot.source.values
    style, rules = values["response_prompt"], values.get("constraints")

    def editing(text: str) -> list[TextEdit]:
        if isinstance(rules, list):
            added = append_item(text, ["constraints"], style.strip(), spot.path)
        else:
            added = set_value(text, ["constraints"], f"{rules.rstrip()}\n{style}" if rules else style, spot.path)
        between = edited(text, added)
        return edits_between(spot.path, text, edited(between, remove_value(between, ["response_prompt"], spot.path)))

    yield spot.fix("Move to constraints", editing)
    yield from remove_key(spot)


def declare_inputs(spot: FixContext) -> Iterator[Fix]:
    project = spot.project
    found = project.cached(declare_inputs, lambda: {one.problem: one for one in undeclared_inputs(project)})
    if spot.problem in found:
        top, needs, _ = found[spot.problem]
        # What `inputs` lists is required, so optional inputs get a fix of their own, whose title says so.
        required = [need.name for need in needs if need.required]
        title = f"{'Declare' if required else 'Require'} it in {top.place.name}"
        inputs = [*top.source.values.get("inputs", ()), *(required or (need.name for need in needs))]
        yield FixContext(project, spot.problem, top.source).setting(title, ["inputs"], inputs)


def unmute(spot: FixContext) -> Iterator[Fix]:
    name, _ = suggested(spot.problem.message)
    if node := spot.node:
        for entry in node.definition.sub_agents:
            if entry.name == name:
                yield Fix(f"Unmute {name}", partial(set_muted, spot.project, node.place.id, entry.agent_id, False))
                return


def create_mentioned(spot: FixContext) -> Iterator[Fix]:
    name, _ = suggested(spot.problem.message)
    # A `sub_agents` entry of that name has a Problem of its own, whose fix knows where the file belongs.
    if (node := spot.node) and all(entry.name != name for entry in node.missing):
        with suppress(StudioError):  # nothing can have that name
            yield Fix.of(new_sub_agent(spot.project, node.place.id, name), "Create it")
