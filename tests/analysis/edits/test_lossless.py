"""Random edits of random layouts, checked against another YAML reader."""

import copy
import random
import re

import pytest
import yaml

from studio.analysis.edits import values
from studio.analysis.edits.changes import edited

PATH = "AI/Agents/a/agent.yaml"
SIGNS = [*"ab 1:#'\"\\\n\t-[]{},&*|>!%?é😀\x85\u2028\xa0", "\n\n", ": ", " #", "---", "\n  ", "word " * 30]
WORDS = ["off", "0123", "1.10", "12:30", "null", "~", "", "<<", "- a", "a\n", "..."]


class Layout:
    """Writes one agent file, in a random style."""

    def __init__(self, rng):
        self.rng, self.step, self.dash = rng, rng.choice([2, 2, 3, 4]), rng.choice([0, 2, 4])
        self.anchors = {"text": [], "map": [], "list": []}
        self.count = 0

    def comment(self, odds=0.2):
        self.count += 1
        return f"  # note{self.count}." if self.rng.random() < odds else ""

    def between(self, indent):
        comment = self.comment(0.15).strip()
        return "\n" * (self.rng.random() < 0.2) + (f"{' ' * indent}{comment}\n" if comment else "")

    def value(self, shape, indent, flow=False):
        """What follows a colon or a dash, with the line end unless it is inside brackets."""
        rng, end = self.rng, "" if flow else f"{self.comment()}\n"
        family = {str: "text", dict: "map", list: "list"}[type(shape)]
        if self.anchors[family] and rng.random() < 0.2:
            return f" *{rng.choice(self.anchors[family])} {end}"
        self.count += 1
        anchor = f"a{self.count}" if rng.random() < 0.2 else ""
        lead = f" &{anchor}" if anchor else ""
        if family == "text":
            margin = " " * (indent + self.step)
            block = f"{rng.choice('|>')}{rng.choice(['', '-', '+'])}{end}{margin}one\n\n{margin}# two\n"
            forms = [f"old{end}", f"'o ld'{end}", f'"o#d"{end}', *([] if flow else [block, f"two\n{margin}lines{end}"])]
            text = f"{lead} {rng.choice(forms)}"
        elif flow or rng.random() < 0.3:
            gap = rng.choice([" ", " ", f"\n{' ' * (indent + 2)}"])
            pairs = shape.items() if family == "map" else ((None, item) for item in shape)
            inner = f",{gap}".join((f"{key}:" if key else "") + self.value(item, indent, True) for key, item in pairs)
            text = f"{lead} {{{inner}}}{end}" if family == "map" else f"{lead} [{inner}{rng.choice(['', ','])}]{end}"
        elif family == "map":
            text = lead + end + self.mapping(shape, indent + self.step)
        else:
            at = indent + self.dash
            text = lead + end + "".join(f"{self.between(at)}{' ' * at}-{self.item(item, at)}" for item in shape)
        self.anchors[family] += [anchor] if anchor else []
        return text

    def item(self, shape, indent):
        if isinstance(shape, dict) and self.rng.random() < 0.7:
            return " " + re.sub(r"\A(?:\s|#.*)*", "", self.mapping(shape, indent + 2))
        return self.value(shape, indent)

    def mapping(self, shape, indent):
        keys = self.rng.sample(list(shape), self.rng.randint(1, len(shape)))
        merges = self.anchors["map"] and self.rng.random() < 0.3
        text = f"{' ' * indent}<<: *{self.rng.choice(self.anchors['map'])}\n" if merges else ""
        return text + "".join(
            f"{self.between(indent)}{' ' * indent}{key}:{self.value(shape[key], indent)}" for key in keys
        )

    def file(self):
        pair = {"p": "", "q": ""}
        shape = {"description": "", "system_prompt": "", "inputs": ["", "", ""], "x-one": pair, "x-rows": [pair, pair]}
        text = self.rng.choice(["", "---\n", "# head\n\n"]) + self.mapping(
            {**shape, "output_schema": {"p": "", "r": pair}}, 0
        )
        return text + self.rng.choice(["", "", "# foot\n", "\n"]) if self.rng.random() < 0.8 else text[:-1]


def read(text):
    data = yaml.load(text, yaml.CSafeLoader)
    return unshared(data) or {}


def unshared(data):
    if isinstance(data, dict):
        return {key: unshared(item) for key, item in data.items() if item is not None}
    return [unshared(item) for item in data] if isinstance(data, list) else data


def places(data, steps=()):
    for step, item in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield (*steps, step), data
        yield from places(item, (*steps, step))


def random_edit(rng, data, merges=True):
    """Makes it in `data`, and gives the function and arguments that make it in the text."""
    word = rng.choice(WORDS) if rng.random() < 0.2 else "".join(rng.choices(SIGNS, k=rng.randint(1, 6)))
    steps, container = rng.choice(list(places(data)))
    last, action = steps[-1], rng.choice(["set", "set", "add", "remove", "move", "rename"])
    if action == "remove" and (len(container) > 1 or steps[0].startswith("x-")):
        del container[last]
        return values.remove_value, steps
    if isinstance(container, list) and action == "add":
        to = rng.randrange(len(container))
        container.insert(to, word)
        return lambda *given, path: values.append_item(*given, path, to), steps[:-1], word
    if action == "rename" and isinstance(container, dict) and not merges:  # it would uncover the merged key
        container["x-new"] = container.pop(last)
        return values.rename_key, steps, "x-new"
    if action == "move" and len(steps) == 1:
        data["x-new"] = {"moved": container.pop(last)}
        return values.move_key, steps, ["x-new", "moved"]
    if action == "add":
        steps = (*steps[:-1], "response_prompt")
    container[steps[-1]] = word
    return values.set_value, steps, word


def check_seed(seed):
    rng = random.Random(seed)
    text = Layout(rng).file()
    wanted = copy.deepcopy(read(text))
    function, *arguments = random_edit(rng, wanted, "<<" in text)
    failure_report = f"seed {seed}: {function.__name__} {arguments}\n{text}"
    result = edited(text, function(text, *arguments, path=PATH))
    assert read(result) == wanted, f"{failure_report}\n=>\n{result}"
    notes = re.findall(r"# (?:note\d+\.|head|foot)", text)
    if function is values.remove_value:  # a comment at the end of a removed line goes with it
        notes = re.findall(r"(?m)^ *(# (?:note\d+\.|head|foot))", text)
    assert [result.count(note) for note in notes] == [1] * len(notes), f"{failure_report}\n=>\n{result}"
    # A block of text that ends the file needs a `-` once anything follows it.
    if "*" not in text and not text.endswith("# two") and function is not values.move_key:
        for entry in re.findall(r"(?m)^[\w-]+:.*(?:\n[ -].*\S)*", text):
            assert entry.startswith(arguments[0][0]) or entry in result, f"{failure_report}\n=>\n{result}"


@pytest.mark.parametrize("batch", range(3))
def test_any_edit_reads_back_and_nothing_else_changes(batch):
    for seed in range(batch * 500, batch * 500 + 500):
        check_seed(seed)
