"""Fixes for the checks of the tree, of models and of front matter."""

import posixpath
from collections.abc import Iterator

from studio.checks.fix import Fix
from studio.checks.fixes.keys import remove_key
from studio.checks.fixes.spelling import respelling
from studio.checks.fixes.spot import Spot
from studio.checks.inputs import undeclared_inputs
from studio.edits.changes import Change, TextEdit, edited
from studio.edits.values import append_item, edits_between, remove_value, set_value
from studio.edits.yaml_writing import quoted
from studio.project.sources import MarkdownSource, front_matter
from studio.project.yaml_tree import Scalar, follow


def remove_entry(spot: Spot) -> Iterator[Fix]:
    if spot.steps and isinstance(spot.entry[-1], int):
        yield spot.removing("Remove the entry", spot.entry)


def mend_route(spot: Spot) -> Iterator[Fix]:
    yield spot.setting("Turn on delegate", ["delegate"], True)
    yield spot.setting("Call it by task", spot.steps, "task")


def mend_response_prompt(spot: Spot) -> Iterator[Fix]:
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


def declare_inputs(spot: Spot) -> Iterator[Fix]:
    project = spot.project
    found = project.kept(declare_inputs, lambda: {one[2]: one[:2] for one in undeclared_inputs(project)})
    if spot.problem in found:
        parent, names = found[spot.problem]
        inputs = [*parent.source.values.get("inputs", ()), *names]
        yield Spot(project, spot.problem, parent.source).setting(
            f"Declare it in {parent.place.name}", ["inputs"], inputs
        )


def mend_ollama(spot: Spot) -> Iterator[Fix]:
    found = spot.document.find(spot.steps)
    if found and isinstance(word := follow(found), Scalar):
        model = word.value.strip()
        yield respelling(spot, word, model, model.replace("ollama/", "ollama_chat/", 1), True)


def turn_off_thinking(spot: Spot) -> Iterator[Fix]:
    key = "secondary_model_reasoning_effort" if str(spot.steps[-1]).startswith("secondary") else "thinking"
    yield spot.setting("Turn thinking off", ["settings", key], "off")


def add_front_matter(spot: Spot) -> Iterator[Fix]:
    """Proposes the first heading as the title, and the first line of text as the description."""
    source = spot.source
    if not isinstance(source, MarkdownSource) or (front_matter(source.text)[0] and not source.front_matter_end):
        return
    lines = [line.strip() for line in source.body.split("\n") if line.strip()]
    stem = posixpath.basename(source.path).rpartition(".")[0]
    title = next((line.lstrip("# ") for line in lines if line.startswith("#")), "") or stem
    fields = {"description": next((line[:200] for line in lines if not line.startswith(("#", "<!--"))), title)}
    if spot.problem.code == "reference-front-matter":
        fields = {"title": title, **fields}
    if source.front_matter_end:
        for name, value in fields.items():
            if not source.values.get(name, "").strip():
                yield spot.setting(f"Add a {name}", [name], value)
    else:
        written = "".join(f"{name}: {quoted(value)}\n" for name, value in fields.items())
        edit = TextEdit(source.path, 0, 0, f"---\n{written}---\n", source.text)
        yield Fix("Add front matter", lambda: Change("Add front matter", (edit,), source.path))
