"""Runs a project's tests on a Studio of the future, which words everything otherwise and offers other tools.

`python reworded.py PROJECT` reads a list of edits as JSON. It prints the result of the tests with no edit and with each
one alone, and all that the models would have been sent.
"""

import ast
import asyncio
import json
import re
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

SPEAKERS = re.compile(
    r"studio\.(runtime\.(?!debug\.replay).*|agents\.(prompt|built_in_tools|arguments)|store\.(finalize|history)"
    r"|core\.(failures|messages))"
)
# SQL, regular expressions, and the names of facts on record.
NOT_PROSE = re.compile(r"SELECT \W|SELECT \w+,? \w+ |CREATE |INSERT|UNION|^ OR $|\\|\(\?|^(tools|schema) of ")
WORDS = re.compile(r"[A-Za-z][,.:`]* +\S|\S +[A-Za-z]|^ [a-z]+|[a-z]+:? $|^\[Runtime\]$")
TITLES = {"Planning", "Constraints", "Procedures", "Error", "Blocked", "Denied", "Stopped", "Interrupted"}


class Rewording(ast.NodeTransformer):
    def visit_Constant(self, node):
        text = node.value
        if isinstance(text, str) and (WORDS.search(text) or text in TITLES) and not NOT_PROSE.search(text):
            return ast.copy_location(ast.Constant(f"{text.swapcase()} (in other words)"), node)
        return node

    def visit_arg(self, node):
        return node  # an annotation may be text

    def visit_AnnAssign(self, node):
        node.value = node.value and self.visit(node.value)
        return node


def reword_on_import():
    get_code = SourceFileLoader.get_code

    def reworded_code(loader, name):
        if not SPEAKERS.fullmatch(name):
            return get_code(loader, name)
        return compile(Rewording().visit(ast.parse(loader.get_source(name))), loader.path, "exec")

    SourceFileLoader.get_code = reworded_code


def change_the_tools():
    from msgspec.structs import replace

    from studio.agents import arguments, built_in_tools

    schema_of, hand_offs, own_tools = arguments.schema_of, built_in_tools.hand_offs, built_in_tools.own_tools

    def with_fewer_parameters(*given):
        for offer in hand_offs(*given):
            yield replace(offer, fields=tuple(one for one in offer.fields if one.name not in ("lu", "args", "task_id")))

    arguments.schema_of = lambda fields: schema_of(fields[::-1]) | {"additionalProperties": False}
    built_in_tools.schema_of = arguments.schema_of
    built_in_tools.hand_offs = with_fewer_parameters
    built_in_tools.own_tools = lambda agent, role: [
        built_in_tools.ToolDefinition("hand_back", "Give the chat back."),
        *own_tools(agent, role),
    ]

    from studio.runtime.tools import offered, references

    offered._WORK["hand_back"] = None
    for_model = references._for_model
    references._for_model = lambda hits: f"<hits>{for_model(hits[::-1])}</hits>"


async def main(root, edits):
    from studio.evals.runner import run_tests
    from studio.store.history import sent_request
    from studio.store.opening import journal_of

    results = await run_tests(root)
    journal = journal_of(root)
    steps = [step for result in results for trace in result.trace_ids for step in journal.steps(trace).values()]
    requests = [sent_request(journal, step).as_json() for step in steps if step.span.kind == "model"]
    report = {
        "unedited": {result.name: [result.status, *result.failures] for result in results},
        "sent": json.dumps([[request["messages"], request["tools"]] for request in requests]),
        "edited": [],
    }
    for case, path, old, new in edits:
        before = (root / path).read_text("utf-8") if old else None
        assert before is None or old in before, old
        (root / path).write_text(before.replace(old, new) if old else new, "utf-8")
        (result,) = await run_tests(root, names=[case])
        report["edited"].append([result.status, "\n".join(result.failures)])
        if old:
            (root / path).write_text(before, "utf-8")
        else:
            (root / path).unlink()
    print(json.dumps(report))


if __name__ == "__main__":
    reword_on_import()
    change_the_tools()
    asyncio.run(main(Path(sys.argv[1]), json.load(sys.stdin)))
