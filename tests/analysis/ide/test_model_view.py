import pytest

from studio.analysis.ide.model_view import model_view, routes_of
from studio.project.loading.loader import ProjectLoader
from studio.util.json_refs import inline_refs
from tests.support.harness import task
from tests.support.provider import call

FLOWS = '''
import datetime, enum
from typing import Annotated, Literal, Optional
class Colour(enum.Enum):
    RED = "red"
def find(customer: str, words: list[str], context, how: Literal["a", "b"] | None = None, other=1):
    """Find things."""
def book(day: datetime.date, seats: Annotated[int, "How many"], note: "Optional[dict[str, float]]" = None): ...
def paint(colour: Colour): ...
'''


@pytest.mark.parametrize("route", ["task", "delegate"])
async def test_it_is_what_the_runtime_sends(harness, route):
    harness.flows(FLOWS)
    harness.write("=== AI/Skills/a.md\n---\ndescription: A\ntools: [book]\n---\nBody\n")
    harness.agents(
        main="delegate: true\ninputs: [customer]\nresponse_prompt: Short\nconstraints: [Rule]\nplanning: true",
        main__mid="delegate: true\nskills: [a]\nsubagent_questions: none\nallow_sub_agents: true\nwidget: true",
        main__mid__leaf="tools: [find, query, current_datetime: {enabled: false}]\nskills: [a: {auto_load: true}]",
    )
    go = task if route == "task" else lambda agent: call("delegate", agent=agent, goal="Go")
    harness.respond(main=[go("mid"), "Done"], mid=[go("leaf"), "Done"], leaf="Done")
    assert (await harness.run(inputs={"customer": "1"})).status == "done"
    project = ProjectLoader(harness.root).load()
    for address, how in [("main", "owner"), ("main/mid", route), ("main/mid/leaf", route)]:
        view, sent = model_view(project, address, how), harness.requests(address.rpartition("/")[2])[0]
        assert view.prompt == sent.system
        shown = [
            {"name": tool.name, "description": tool.description, "parameters": inline_refs(tool.parameters)}
            for tool in view.tools
        ]
        assert shown == [tool["function"] for tool in sent.body["tools"]]
        assert view.tokens > view.prompt_tokens > 0
    assert view.tools[0].filled == ("customer",)


async def test_it_says_what_only_a_run_can_know(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [paint]\nhooks: {step_start: find}", main__leaf="")
    project = ProjectLoader(harness.root).load()
    hook, colour = model_view(project, "main").unknown
    assert "Additional Context" in hook
    assert "`Colour`" in colour
    assert (routes_of(project, "main"), routes_of(project, "main/leaf")) == (["owner"], ["owner", "task"])
