"""Params that a model refuses, and models that are retired."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import refused_params as script
from studio.analysis.diagnostics import blocking, check, fixes_for
from studio.analysis.diagnostics.refused_params import listed_refusals, refused_params
from studio.models.base import ModelError
from studio.models.prices import model_facts
from studio.ui.chat.connect import PROVIDERS
from tests.models.asking import Asker
from tests.support.projects import AGENT, found, shop

REPOSITORY = Path(__file__).parents[3]
SUGGESTED = [provider.prefix + model for provider in PROVIDERS for model in provider.models]
KEYS = "=== .env\nOPENAI_API_KEY=none\nANTHROPIC_API_KEY=none\nDEEPSEEK_API_KEY=none\nGEMINI_API_KEY=none"


def loaded(root, interface, settings="{}"):
    files = f"{KEYS}\n=== studio.yaml\nllm_interfaces:\n  default: {interface}\n"
    return shop(root, f"{files}=== {AGENT}\ndescription: Desk\nsettings: {settings}").load()


def fixed_text(project):
    (problem,) = check(project)
    (fix,) = fixes_for(project, problem)
    assert not fix.unambiguous
    text = project.sources[problem.path].text
    for edit in sorted(fix.change.edits, key=lambda edit: -edit.start):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5-5", "claude-sonnet-5-5", "openai/gpt-6.2-sol"])
def test_a_refused_temperature_is_a_problem_whose_fix_removes_it(tmp_path, model):
    project = loaded(tmp_path, f"{{model: {model}, params: {{temperature: 0, max_tokens: 9}}}}")
    assert found(project) == [("refused-param", "temperature")]
    assert "params: {max_tokens: 9}" in fixed_text(project)


@pytest.mark.parametrize(
    "interface",
    [
        "{model: anthropic/claude-sonnet-5-5, params: {temperature: 1}}",
        "{model: anthropic/claude-sonnet-5-5, params: {temperature: null}}",
        "{model: anthropic/claude-sonnet-5-5, params: {temperature: 0, drop_params: true}}",
        "{model: openai/gpt-6-luna, params: {temperature: 0, reasoning_effort: none}}",
        "{model: openai/gpt-6-luna, api_base: 'http://127.0.0.1:1/v1', params: {temperature: 0}}",
        "{model: openai/gpt-5.4, params: {temperature: 0}}",
    ],
)
def test_a_temperature_that_works_is_no_problem(tmp_path, interface):
    assert found(loaded(tmp_path, interface)) == []


@pytest.mark.parametrize("model", ["openai/gpt-5.4", "anthropic/claude-haiku-4-5"])
def test_a_param_that_is_refused_only_with_thinking_names_the_agent(tmp_path, model):
    (problem,) = check(loaded(tmp_path, f"{{model: {model}, params: {{temperature: 0}}}}", "{thinking: low}"))
    assert problem.code == "refused-param"
    assert "`desk`" in problem.message


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("thinking", ["off", "high"])
@pytest.mark.parametrize("model", [model for model in SUGGESTED if model.startswith(("anthropic/", "openai/"))])
async def test_the_problem_appears_exactly_where_the_request_is_never_sent(tmp_path, provider, model, thinking):
    no_such_route = f"{provider.url}/none"  # whatever is sent there gets a 404
    for params in ({"temperature": 0}, {"temperature": 1}, {"top_p": 0.5}, {"seed": 1}):
        ask = Asker(tmp_path, model=model, api_base=no_such_route, transport="litellm", params=params)
        with pytest.raises(ModelError) as error:
            await ask(thinking=thinking)
        was_sent = "404" in str(error.value)
        assert bool(refused_params(ask.interfaces["default"], thinking != "off")) != was_sent, (params, error.value)


def test_the_listed_refusals_are_those_of_the_installed_litellm():
    models = script.chat_models()
    for model in [*SUGGESTED, *list(models)[::20]]:
        now = script.refusals_of(model, models[model])
        expected = now if now.by_default or now.while_thinking or now.with_effort_none else None
        assert listed_refusals().get(model) == expected, f"{model}: run scripts/refused_params.py"


def test_validating_finds_both_problems_without_importing_litellm(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDIO_TODAY", "2027-01-04")
    root = loaded(tmp_path, "{model: openai/gpt-5, params: {temperature: 0}}").root
    command = [sys.executable, "-X", "importtime", "-m", "studio", "validate", str(root)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "refused-param" in result.stdout
    assert "retired-model" in result.stdout
    assert not re.search(r"\| +(litellm|genai_prices)\b", result.stderr)


@pytest.mark.parametrize(
    ("today", "said"),
    [
        ("2026-10-15", None),
        ("2026-10-16", "will be retired on 2027-01-14"),
        ("2027-01-14", "was retired on 2027-01-14"),
    ],
)
def test_a_model_is_reported_from_90_days_before_its_end(tmp_path, monkeypatch, today, said):
    monkeypatch.setenv("STUDIO_TODAY", today)
    messages = [problem.message for problem in check(loaded(tmp_path, "{model: openai/gpt-4o}"))]
    assert messages == ([f"`openai/gpt-4o` {said}. Its successor is `openai/gpt-6-luna`."] if said else [])


def test_the_fix_skips_a_successor_that_is_retired_too(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDIO_TODAY", "2027-01-04")
    assert "{model: deepseek/deepseek-flash}" in fixed_text(loaded(tmp_path, "{model: deepseek/deepseek-chat}"))


def test_a_retired_model_in_an_agents_settings_is_fixed_there(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDIO_TODAY", "2027-01-04")
    project = loaded(tmp_path, "{model: openai/gpt-6-luna}", "{llm_interface: anthropic/claude-sonnet-4-5}")
    assert "{llm_interface: anthropic/claude-sonnet-5-5}" in fixed_text(project)


def test_no_date_stops_a_project_from_running(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDIO_TODAY", "2099-01-01")
    project = loaded(tmp_path, "{model: openai/gpt-4o}")
    assert found(project) == [("retired-model", "openai/gpt-4o")]
    assert not any(blocking(project, agent_id) for agent_id in project.team.agents)


def test_a_name_on_ones_own_server_is_never_retired(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDIO_TODAY", "2099-01-01")
    assert found(loaded(tmp_path, "{model: openai/gpt-4o, api_base: 'http://127.0.0.1:1/v1'}")) == []


@pytest.mark.parametrize("model", SUGGESTED)
def test_a_suggested_model_calls_tools_and_has_no_announced_end(model):
    facts = model_facts(model)
    assert facts.tools
    assert facts.retires_on is None


def test_no_page_template_or_message_names_a_model_with_an_announced_end():
    name = re.compile(r"\b(?:anthropic|openai|gemini|deepseek|mistral|groq|xai)/[\w./-]*\w")
    files = [REPOSITORY / "README.md"]
    for folder in ("docs", "resources", "studio"):
        files += [path for path in (REPOSITORY / folder).rglob("*") if path.suffix in (".md", ".yaml", ".py")]
    ending = {
        (path.name, model)
        for path in files
        for model in name.findall(path.read_text("utf-8"))
        if (facts := model_facts(model)) and facts.retires_on
    }
    assert not ending


@pytest.mark.parametrize(
    ("model", "choice", "problems"),
    [
        ("anthropic/claude-sonnet-5-5", "required", 1),
        ("anthropic/claude-sonnet-5-5", "auto", 0),
        ("openai/gpt-6.2-sol", "required", 0),
    ],
)
def test_a_forced_call_is_a_problem_for_a_model_that_refuses_it(tmp_path, model, choice, problems):
    project = loaded(tmp_path, f"{{model: {model}, params: {{tool_choice: {choice}}}}}")
    assert found(project) == [("refused-param", "tool_choice")] * problems
