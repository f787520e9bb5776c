import os
import random
import sys
from difflib import get_close_matches

import pytest

from studio.analysis.diagnostics import blocking, check
from studio.errors import StudioError
from studio.project.definitions import FlowDef, InputDef, Parameter, Price, SubAgentDef
from studio.project.loading.from_values import agent_from_values
from studio.project.loading.loader import ProjectLoader
from studio.util import user_state
from studio.util.spelling import nearest
from studio.util.text_files import MAX_FILE_BYTES, MAX_RECORDING_BYTES
from tests.support.files import write_files
from tests.support.projects import AGENT, SUB, found, shop

TEAM = f"""
=== {AGENT}
system_prompt_file: ./prompt.md
inputs: [channel]
hooks: {{step_start: LoadScope}}
tools: [query, {{refund: {{before: Guard, approve: yes}}}}, LU__crm__ticket, shared, MCP__files__*]
mcp_interfaces: [files]
skills: [returns, common]
sub_agents:
  - {{name: support, lu: crm}}
  - {{name: refunds, invoke: task, enabled: no}}
  - {{name: aide, sibling: true}}
spawners: true
planning: {{approve: false}}
settings: {{thinking: high, max_iterations: 5, overridable_inputs: all}}
=== shop/AI/Agents/desk/prompt.md
Be kind.
=== shop/AI/Agents/desk/aide.yaml
=== shop/AI/Agents/desk/Skills/tone/SKILL.md
---
description: Tone
---
=== shop/AI/Agents/desk/References/Policies/faq.md
Ask.
=== shop/AI/Agents/desk/Evals/one.yaml
message: Hello
expect: {{status: failed}}
=== {SUB}/refunds/Subagents/fraud.yml
settings: {{max_iterations: 2}}
=== crm/Flows/a.py
async def ticket(): ...
=== deep/SharedObjects/Flows/a.py
def shared(): ...
def refund(): ...
=== deep/SharedObjects/AI/Skills/common.md
---
description: Common
tools: [refund]
---
=== node_modules/x/AI/Agents/no/agent.yaml
=== studio.ollama.yaml
=== dist/shop-served/studio-build.json
=== dist/shop-served/AI/Agents/no/agent.yaml
=== env/pyvenv.cfg
=== env/x/AI/Agents/no/agent.yaml
"""


def test_a_team_that_uses_every_kind_of_name_loads(tmp_path):
    project = shop(tmp_path, TEAM).load()
    desk, fraud = project.find_agent("desk"), project.find_agent("shop/desk/refunds/fraud")
    assert {problem.code for problem in check(project)} == {"no-description", "no-docstring", "model-lacks-reasoning"}
    assert [product.name for product in project.products] == ["crm", "shop", "SharedObjects"]
    assert desk.system_prompt == "Be kind.\n"
    assert [tool.flow and tool.flow.folder for tool in desk.tools] == [
        None, "shop/Flows", "crm/Flows", "deep/SharedObjects/Flows", None,
    ]  # fmt: skip
    assert desk.inputs == (
        InputDef("channel", True, ""),
        InputDef("customerId", True, "str"),
        InputDef("region", False, "str"),
        InputDef("clerk", True, "int"),
    )
    assert desk.sub_agents == (
        SubAgentDef("aide", "shop/desk/aide"),
        SubAgentDef("refunds", "shop/desk/refunds", enabled=False, invoke="task"),
        SubAgentDef("support", "crm/support", "crm"),
    )
    assert [skill.name for skill in desk.skills] == ["returns", "common", "tone"] and fraud.skills == ()
    assert desk.skills[1].tools[0].flow.folder == "shop/Flows"
    assert desk.spawners[0].tool_name == "spawn_subagent"
    assert desk.spawners[0].max_iterations == 10
    assert desk.planning.approve is False
    assert fraud.settings.thinking == "high"
    assert fraud.settings.max_iterations == 2
    assert fraud.settings.overridable_inputs == ()
    assert [tool.name for tool in fraud.tools] == ["query", "current_datetime"]
    assert [(page.pack, page.title) for page in fraud.references] == [("Policies", "faq")]
    assert project.find_agent("support").settings.thinking == "off"
    assert project.nodes[desk.id].place.evals == ("shop/AI/Agents/desk/Evals/one.yaml",)
    (use,) = (reference for reference in project.references() if reference.name == "Guard")
    assert project.sources[use.path].text[use.start : use.end] == "Guard" and project.symbols[use.target].line == 4


def test_bom_and_crlf_make_no_difference(tmp_path):
    clean = shop(tmp_path, TEAM).load()
    for path in map(tmp_path.joinpath, clean.files):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert ProjectLoader(tmp_path).load().team == clean.team


def test_later_config_files_replace_interfaces_whole(tmp_path):
    local = """
        === studio.local.yaml
        llm_interfaces: {default: {model: openai/q, api_base: 'http://127.0.0.1:9'}, b: {model: a/b}}
    """
    shop(tmp_path / "p", local)
    (extra := tmp_path / "production.yaml").write_text(
        "llm_interfaces: {b: {model: a/c, price: {input: 0, output: 1}}}"
    )
    models = ProjectLoader(tmp_path / "p", extra).load().team.config.llm_interfaces
    assert models["default"].model == "openai/q"
    assert models["default"].transport == "direct"
    assert models["b"].model == "a/c"
    assert models["b"].transport == "litellm"
    assert models["b"].price == Price(0, 1)


def test_only_what_changed_is_rebuilt(tmp_path):
    loader = shop(tmp_path)
    first = loader.load()
    (tmp_path / "notes.txt").write_text("no part of it")
    assert loader.load() is first
    typed = loader.load({AGENT: "settings: {thinking: low}"}, rescan=False)
    assert typed.find_agent("desk/refunds").settings.thinking == "low"
    assert typed.find_agent("support") is first.find_agent("support")
    assert loader.load().team == first.team


@pytest.mark.parametrize("typed", ["\n\n", "x = (\n"])
def test_moved_flows_rebuild_no_agent_and_have_their_new_lines(tmp_path, typed):
    loader = shop(tmp_path, TEAM)
    first = loader.load()
    paths = "shop/Flows/orders.py", "deep/SharedObjects/Flows/a.py"
    for count in (1, 2):
        buffers = {path: typed * count + first.sources[path].text for path in paths}
        moved = loader.load(buffers, rescan=False)
        assert moved.nodes["shop/desk"].references is first.nodes["shop/desk"].references
        assert moved.team == ProjectLoader(tmp_path).load(buffers).team != first.team


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize("link", ["shop/AI/Agents/desk/prompt.md", "shop/AI/Agents/desk/References/Policies/faq.md"])
@pytest.mark.parametrize("keys", [".env", "shop/keys.txt"])
def test_no_link_leads_keys_into_a_prompt(tmp_path, link, keys):
    loader = shop(tmp_path, TEAM)
    loader.load()
    (tmp_path / ".env").unlink()
    (tmp_path / keys).write_text("PASSWORD=plainly-private")
    if keys != ".env":
        (tmp_path / ".env").symlink_to(tmp_path / keys)
    (tmp_path / link).unlink()
    (tmp_path / link).symlink_to(tmp_path / keys)
    project = loader.load()
    assert "plainly-private" not in str(project.team) + "".join(source.text for source in project.sources.values())
    assert [problem.path for problem in check(project) if problem.severity == "error"] == [link]


def test_quick_saves_of_the_same_size_and_time_are_seen(tmp_path):
    loader = shop(tmp_path)
    for number in range(10):
        (tmp_path / AGENT).write_text(f"description: v{number}")
        os.utime(tmp_path / AGENT, (1e9, 1e9))
        assert loader.load().find_agent("desk").description == f"v{number}"


def test_removing_and_restoring_any_file_gives_what_a_fresh_load_does(tmp_path):
    loader = shop(tmp_path, TEAM)
    for path in map(tmp_path.joinpath, loader.load().files):
        data = path.read_bytes()
        for step in (
            path.unlink,
            lambda path=path: path.write_text("a: [b"),
            lambda path=path, data=data: path.write_bytes(data),
        ):
            step()
            reloaded, fresh = loader.load(), ProjectLoader(tmp_path).load()
            assert reloaded.team == fresh.team
            assert check(reloaded) == check(fresh)


TESTED = """
=== shop/AI/Agents/desk/Evals/a.yaml
message: Hello
inputs: {a: 1}
expect: {went_to: refunds, called: [refund: {with: {order: 1}}]}
"""


def test_a_test_is_judged_again_when_it_or_its_flow_changes(tmp_path):
    loader = shop(tmp_path, f"=== {AGENT}\ninputs: [a]\ntools: [refund]{TESTED}")
    assert check(loader.load()) == []
    for path in ("shop/Flows/orders.py", "shop/AI/Agents/desk/Evals/a.yaml"):
        typed = {path: loader.load().sources[path].text.replace("order:", "id:")}
        assert [problem.code for problem in check(loader.load(typed))] == ["test-unknown-argument"]
        assert check(loader.load()) == []


def test_typing_in_agent_files_gives_what_a_fresh_load_does(tmp_path):
    loader, chance, buffers = shop(tmp_path, TEAM + TESTED), random.Random(1), {}
    paths = [node.place.path for node in loader.load().nodes.values()]
    texts = [loader.load().sources[path].text for path in paths]
    texts += ["settings: {thinking: low}", "settings: {database: a.db}", "system_prompt_file: agent.yaml", "a: [b"]
    texts += ["sub_agents: [refunds: {sibling: true}]", "tools: [zzz]", "inputs: [a]", ""]
    for _ in range(150):
        buffers[path := chance.choice(paths)] = chance.choice(texts)
        if chance.random() < 0.2:
            del buffers[path]
        reloaded, fresh = loader.load(buffers, rescan=False), ProjectLoader(tmp_path).load(buffers)
        assert reloaded.team == fresh.team
        assert reloaded.files == fresh.files
        assert check(reloaded) == check(fresh)


def test_typing_in_flow_files_gives_what_a_fresh_load_does(tmp_path):
    loader, chance, buffers = shop(tmp_path, TEAM + TESTED), random.Random(1), {}
    first = loader.load()
    paths = [path for product in first.products for path in product.flow_files] + [AGENT]
    slips = [("", ""), ("def ", "\n\ndef "), ("(", "(more: int, "), ('"""', '"""More. '), (":", ""), ("def ", "def x")]
    for _ in range(150):
        path = chance.choice(paths)
        text = first.sources[path].text
        buffers[path] = text.replace(*chance.choice(slips), chance.randint(1, 2)) + text * (chance.random() < 0.1)
        reloaded, fresh = loader.load(buffers, rescan=False), ProjectLoader(tmp_path).load(buffers)
        assert reloaded.team == fresh.team
        assert reloaded.products == fresh.products
        assert reloaded.files == fresh.files
        assert [(key, it.path, it.line) for key, it in reloaded.symbols.items()] == [
            (key, it.path, it.line) for key, it in fresh.symbols.items()
        ]
        assert list(reloaded.references()) == list(fresh.references())
        assert check(reloaded) == check(fresh)


def test_a_rescan_of_some_paths_leaves_the_rest_to_the_next(tmp_path):
    loader, old, new = shop(tmp_path), "crm/AI/Agents/support", "crm/AI/Agents/help"
    loader.load()
    (tmp_path / old).rename(tmp_path / new)
    (tmp_path / AGENT).write_text("description: Later")
    agents = loader.load(rescan={old, new}).team.agents
    assert agents["crm/help"].description == "Tickets"
    assert agents["shop/desk"].description == "Front desk"
    assert loader.load().team == ProjectLoader(tmp_path).load().team


@pytest.mark.parametrize(
    ("path", "most"), [(".env", MAX_FILE_BYTES), ("shop/AI/Agents/desk/Evals/a.recording.json", MAX_RECORDING_BYTES)]
)
def test_an_oversized_keys_file_or_recording_is_a_problem_that_stops_no_agent(tmp_path, path, most):
    loader = shop(tmp_path, "=== shop/AI/Agents/desk/Evals/a.yaml\nmessage: Hello\n")
    loader.load()
    with (tmp_path / path).open("ab") as file:
        file.truncate(most + 1)
    errors = [(one.path, one.code) for one in check(loader.load()) if one.severity == "error"]
    assert errors == [(path, "limit-exceeded")]
    assert blocking(loader.load(), "shop/desk") == []
    (tmp_path / path).write_text("OPENAI_API_KEY=none")
    assert check(loader.load()) == []


def test_a_keys_file_that_is_not_utf_8_is_a_problem(tmp_path):
    loader = shop(tmp_path)
    (tmp_path / ".env").write_text("OPENAI_API_KEY=none", "utf-16")
    assert (".env", "unreadable-file") in [(one.path, one.code) for one in check(loader.load())]


def test_the_nearest_names_are_those_that_difflib_finds():
    chance = random.Random(2)
    for count, cutoff in [(1, 0.7), (2, 0.7), (3, 0.85)] * 100:
        name, *names = ("".join(chance.choices("abc", k=chance.randint(0, 8))) for _ in range(30))
        assert nearest(name, names, count, cutoff) == get_close_matches(name, set(names), count, cutoff)


def test_a_new_venv_decides_what_can_be_imported(tmp_path):
    loader = shop(tmp_path, "=== shop/Flows/b.py\nimport json, orders, yaml, acme_sdk.api")
    assert found(loader.load()) == [("missing-import", "acme_sdk")]
    write_files(tmp_path, f"=== .venv/lib/python3.{sys.version_info.minor}/site-packages/acme_sdk/__init__.py\n")
    assert found(loader.load()) == [("missing-import", "yaml")]  # a .venv hides Studio's own packages


def test_an_agent_is_found_by_its_id_or_address(tmp_path):
    project = shop(tmp_path, "=== crm/AI/Agents/desk/agent.yaml\n").load()
    for address, words in [
        ("desk", "`crm/desk` or `shop/desk`"),
        ("suport", "mean `support`"),
        ("refunds", "desk/refunds"),
    ]:
        with pytest.raises(StudioError, match=words):
            project.find_agent(address)


def test_a_folder_that_is_no_project_is_explained(tmp_path):
    with pytest.raises(StudioError, match="does not exist"):
        ProjectLoader(tmp_path / "gone").load()
    assert found(ProjectLoader(tmp_path).load()) == [("no-data-product", ".")]


def test_an_agent_is_built_from_plain_values(tmp_path):
    flow = FlowDef("Load", "", 1, "", "", (Parameter("who", "str", True),))
    values = {
        "description": "null",
        "hooks": {"step_start": "Load"},
        "settings": {"llm_interface": "x", "max_cost": 1e-05},
    }
    agent = agent_from_values("a", values, {"Load": flow}, tmp_path)
    assert agent.description == "null"
    assert agent.inputs[0].name == "who"
    assert agent.settings.max_cost == 0.00001
    for wrong, words in [
        ({"delegat": True}, "mean `delegate`"),
        ({"tools": ["b"]}, "no flow"),
        ({"output_schema": {"type": 1}}, "Schema"),
    ]:
        with pytest.raises(ValueError, match=words):
            agent_from_values("a", wrong, {}, tmp_path)


def test_recent_and_trusted_projects_are_remembered(tmp_path):
    (other := tmp_path / "other").mkdir()
    (user_state.data_folder() / "recent.json").write_text("{damaged")
    for root in (tmp_path, other, tmp_path / "gone", tmp_path):
        user_state.remember_project(root)
    user_state.trust_project(tmp_path)
    assert user_state.recent_projects() == [tmp_path, other]
    assert user_state.is_trusted(tmp_path) and not user_state.is_trusted(other)
