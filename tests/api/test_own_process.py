"""What calling agents from Python does to the calling program."""

import gc
import os
import sys
from contextvars import ContextVar
from pathlib import Path

import pydantic
import pytest

import studio
from tests.support.harness import echo, until
from tests.support.processes import has_ended, linux_only
from tests.support.provider import call

USER = ContextVar("user")


@pytest.fixture
def make_agent(harness, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("program"))
    model = {"model": "openai/main", "api_base": harness.provider.url}
    return lambda tool: studio.Agent(model=model, system_prompt="code", tools=[tool])


def global_state():
    return Path.cwd(), dict(os.environ), list(sys.path), sys.stdout, sys.stderr


@pytest.mark.parametrize("is_blocking", [True, False])
@pytest.mark.parametrize("is_async", [True, False])
async def test_a_function_sees_its_callers_context_and_nothing_else_changed(harness, make_agent, is_async, is_blocking):
    def plain():
        return [USER.get(), global_state() == before]

    async def awaited():
        return plain()

    tool = awaited if is_async else plain
    harness.respond(code=[call(tool.__name__), echo])
    agent = make_agent(tool)
    USER.set("ada")
    before = global_state()
    result = agent("Who?") if is_blocking else await agent.run("Who?")
    assert result.answer == '["ada",true]'


def test_a_function_may_call_a_projects_agent(harness, make_agent):
    harness.write("=== .env\nBRANCH=North\n")
    harness.flows("def branch():\n    return os.environ['BRANCH']")
    harness.agents(main="tools: [branch]")
    harness.respond(code=[call("ask"), echo], main=[call("branch"), echo])
    with studio.open_project(harness.root) as project:

        def ask():
            return [project.agent("main")("Where?").answer, os.environ.get("BRANCH")]

        assert make_agent(ask)("Go").answer == '["North",null]'


@linux_only
async def test_a_project_that_is_dropped_leaves_no_worker(harness):
    harness.flows("def pid():\n    return os.getpid()")
    harness.agents(main="tools: [pid]")
    harness.respond(main=[call("pid"), echo])
    pid = studio.open_project(harness.root).agent("main")("Go").answer
    await until(lambda: gc.collect() >= 0 and has_ended(pid))


def test_a_result_has_the_forms_that_web_frameworks_send(harness):
    harness.agents(main="")
    harness.respond(main="Hello")
    with studio.open_project(harness.root) as project:
        result = project.agent("main")("Hi")
    assert dict(result)["answer"] == "Hello"
    assert isinstance(dict(result)["usage"], dict)
    assert pydantic.TypeAdapter(studio.Result).dump_python(result, mode="json") == dict(result)
