import pytest

from studio.analysis.diagnostics import check
from studio.models.client import Models, warm_up
from studio.models.transports import litellm_chat
from studio.project.loading.loader import ProjectLoader
from studio.project.model_script import starters
from studio.secrets.keys import Secrets
from tests.support.files import write_files

FILES = """
    === studio.yaml
    llm_interfaces:
      default: {script: script.yaml}
      real: {model: openai/gpt-4o}
    === script.yaml
    starters:
      - For everyone
      - {message: For the desk, agent: desk, inputs: {id: 007}}
      - {message: For the clerk, agent: [desk/clerk]}
    rules:
      - reply: Hello
    === AI/Agents/desk/agent.yaml
    description: A desk
    === AI/Agents/desk/Subagents/clerk.yaml
    description: A clerk
"""


@pytest.fixture
def load(tmp_path):
    return lambda old="", new="": ProjectLoader(write_files(tmp_path, FILES.replace(old, new))).load()


def messages(project, agent):
    return [starter.message for starter in starters(project.team, project.find_agent(agent))]


def test_a_script_gives_its_starters(load):
    project = load()
    assert messages(project, "desk") == ["For everyone", "For the desk"]
    assert starters(project.team, project.team.agents["desk"])[1].inputs == {"id": "007"}
    assert messages(project, "desk/clerk") == ["For the clerk"]


def test_an_agent_on_a_real_model_keeps_the_starters_that_name_it(load):
    assert messages(load("A desk", "A desk\n    settings: {llm_interface: real}"), "desk") == ["For the desk"]


def test_a_broken_script_is_a_problem(load):
    [problem] = check(load("reply: Hello", "{when: '(', reply: Hello}"))
    assert problem.path == "script.yaml"
    assert problem.line == 6
    assert problem.column == 12
    assert problem.severity == "error"


def test_the_context_window_comes_from_the_table(load):
    models = Models(load().team, Secrets(None))
    assert [models.context_window(name) for name in ("real", "default", "nothing")] == [128_000, None, None]


def test_litellm_is_warmed_up_only_when_an_agent_can_reach_it(load, monkeypatch):
    loads = []
    monkeypatch.setattr(litellm_chat, "load", lambda: loads.append("litellm"))
    warm_up(load().team)
    assert loads == []
    warm_up(load("script.yaml}", "script.yaml, fallback: [real]}").team)
    assert loads == ["litellm"]
