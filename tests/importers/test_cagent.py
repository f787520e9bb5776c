import pytest

from studio.errors import StudioError
from tests.support.harness import echo, task
from tests.support.provider import call

TEAM = """
=== team.yaml
providers:
  gate: {base_url: "https://gate.example/v1", token_key: GATE_KEY, temperature: 0.5}
models:
  big: {provider: gate, model: large, max_tokens: 900, thinking_budget: 4000, cost: {input: 1, output: 2}}
  idle: {provider: openai, model: gpt-4o}
budget: {max_cost: 0.5, max_time: 1m30s}
permissions:
  allow: [refuse]
  deny: [die, "stall:for=ever"]
mcps:
  box: {command: PYTHON, args: [SERVER]}
agents:
  "2nd opinion":
    model: dmr/ai/small
    description: Checks
    instruction: second checks.
    sub_agents: [notes]
    handoffs: [root]
  root:
    model: big
    description: Leads
    instruction: root leads.
    max_iterations: 7
    fallback: {models: [google/gemini-2.5-flash], retries: -1}
    sub_agents: [2nd opinion, notes, catalogue/stranger]
    toolsets:
      - {type: mcp, ref: box}
      - {type: shell, sandbox: {paths: ["."]}}
  notes:
    model: big
    description: Notes
    instruction: notes writes.
    readonly: true
    structured_output: {schema: {type: object, required: [note]}}
    toolsets: [{type: mcp, ref: box}]
"""


def test_shared_and_cyclic_agents_models_and_limits_are_carried_over(run_import):
    new = run_import(TEAM)
    second = "root/agent-2nd-opinion"
    assert new.report.agents == ("root", second, "notes")
    assert new.routes(second) == {"notes": "task", "root": "delegate"}
    model, settings = new.model("root"), new["root"].settings
    assert model.model == "openai/large"
    assert model.api_base == "https://gate.example/v1"
    assert model.api_key_env == "GATE_KEY"
    assert model.params == {"temperature": 0.5, "max_tokens": 900}
    assert model.price.output == 2
    assert [new.config.llm_interfaces[name].model for name in model.fallback] == ["gemini/gemini-2.5-flash"]
    assert not new.model("notes").fallback
    assert settings.max_iterations == 7
    assert settings.max_retries == 0
    assert settings.max_cost == 0.5
    assert settings.timeout == 90
    assert settings.thinking == "medium"
    assert new[second].settings.thinking == "off"
    assert new[second].settings.max_retries == 3
    assert new["notes"].output_schema == {"type": "object", "required": ["note"]}
    assert new.noted("`2nd opinion` is not allowed") == ["team.yaml:13 approximated"]
    assert new.noted("catalogue/stranger") == ["team.yaml:25 left out"]
    assert new.noted("`shell` toolset") == ["team.yaml:28 left out"]
    assert new.noted("`idle`") == ["team.yaml:5 left out"]
    assert not new.noted("not a key")


async def test_an_imported_team_runs_with_its_denials_confirmations_and_read_only_agents(import_into_harness, harness):
    import_into_harness(TEAM.replace("max_cost: 0.5, ", ""))
    harness.respond(
        root=[[task("notes", lu="team")], [call("MCP__box__refuse"), call("MCP__box__about")], echo],
        notes='{"note": 1}',
    )
    done = await harness.run(agent="root")
    assert [(question.kind, question.tool) for question in done.questions] == [("approval", "MCP__box__about")]
    assert not {"MCP__box__die", "MCP__box__stall"} & set(harness.requests("root")[0].tools)
    assert harness.requests("notes")[0].tools == ["ask_user"]


def test_a_chain_past_the_depth_limit_is_reported(run_import):
    chain = "".join(f"  a{n}: {{model: openai/m, sub_agents: [a{min(n + 1, 4)}]}}\n" for n in range(5))
    new = run_import(f"=== t.yaml\nagents:\n{chain}")
    assert new.noted("from `a3` to `a4`") == ["t.yaml:5 approximated"]


def test_a_folder_of_teams_keeps_them_apart(run_import):
    team = "agents: {root: {model: openai/m, sub_agents: [aide]}, aide: {model: openai/m}}\n"
    new = run_import(f"=== a.yaml\n{team}=== b.yml\n{team}=== broken.yaml\na: [\n=== other.yaml\nservices: {{}}\n")
    assert new.report.agents == ("root", "root/aide", "root-2", "root-2/aide-2")
    assert new.noted("was skipped") == ["broken.yaml:1 left out"]
    assert new.noted("neither") == ["other.yaml:1 left out"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model: nameless", "`model` names `nameless`"),
        ("max_iterations: many", "`max_iterations` must be a number"),
        ("toolsets: [{type: mcp, command: x, tools: {a: b}}]", "`tools` must be text"),
    ],
)
def test_a_wrong_value_is_refused_with_its_line(run_import, tmp_path, line, message):
    with pytest.raises(StudioError, match=rf"t\.yaml:4: {message}"):
        run_import(f"=== t.yaml\nagents:\n  root:\n    instruction: x\n    {line}\n")
    assert not (tmp_path / "new").exists()


def test_a_denied_hand_off_is_not_offered(run_import):
    agents = "{root: {model: openai/m, sub_agents: [a], handoffs: [a]}, a: {model: openai/m}}"
    new = run_import(f"=== t.yaml\npermissions: {{deny: [transfer_*]}}\nagents: {agents}\n")
    assert new.routes("root") == {"a": "delegate"}


def test_env_as_a_list_and_a_script_that_is_not_copied(run_import):
    imported = run_import("""
        === team.yaml
        agents:
          root:
            model: openai/gpt-4o
            toolsets:
              - {type: mcp, command: python, args: [depot.py], env: ["A=b=c", "EMPTY=", HOME, "API_KEY=planted1"]}
    """)
    env = {"A": "b=c", "EMPTY": "", "HOME": "${HOME}", "API_KEY": "${DEPOT_API_KEY}"}
    assert imported.config.mcp_interfaces["depot"].env == env
    assert imported.noted("`depot.py` was not copied")
