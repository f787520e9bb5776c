import os

import pytest

from studio.analysis.diagnostics import blocking, check
from studio.util.text_files import MAX_FILE_BYTES
from tests.support.projects import AGENT, SUB, found, shop

KEY = "sk-" + "a1B2" * 8
MODELS = "=== studio.yaml\nllm_interfaces:\n  default: "


@pytest.mark.parametrize(
    ("text", "code", "marked", "words"),
    [
        ("descripton: a", "unknown-key", "descripton", "mean `description`"),
        ("thinking: low", "unknown-key", "thinking", "under `settings`"),
        ("settings:\n  delegate: true", "unknown-key", "delegate", "indent it less"),
        ("copies: true\ncopies: false", "duplicate-key", "copies", "twice"),
        ("delegate: maybe", "wrong-type", "maybe", "`true` or `false`"),
        ("tools: query", "wrong-type", "query", "a list"),
        ("settings:\n  timeout:\xa05", "wrong-type", "timeout:\xa05", "no-break space"),
        ("- a", "wrong-type", "- a", "must hold a mapping"),
        ("settings: {thinking: hihg}", "invalid-value", "hihg", "mean `high`"),
        ("settings: {max_iterations: 0}", "invalid-value", "0", "above 0"),
        ("settings:\n  max_cost: 1,500", "invalid-value", "1,500", "two ways"),
        ("sub_agents: [refund]", "missing-sub-agent", "refund", "mean `refunds`"),
        ("sub_agents: [{lu: crm}]", "missing-key", "{lu: crm}", "`name`"),
        ("sub_agents: [{name: support, lu: crn}]", "missing-data-product", "crn", "Data Product"),
        ("sub_agents: [{name: suport, lu: crm}]", "missing-linked-agent", "suport", "mean `support`"),
        ("tools: [refnd]", "missing-flow", "refnd", "mean `refund`"),
        ("tools: [delegate]", "missing-flow", "delegate", "`delegate: true`"),
        ("tools: [LU__crm__refund]", "missing-flow", "LU__crm__refund", "in crm"),
        ("tools: [refund, refund]", "duplicate-name", "refund", "twice"),
        ("hooks: {step_start: loadScope}", "missing-hook", "loadScope", "mean `LoadScope`"),
        ("tools: [refund: {before: Nope}]", "missing-hook", "Nope", "def Nope"),
        ("skills: [zzz]", "missing-skill", "zzz", "shop/AI/Skills/zzz.md"),
        ("system_prompt_file: p.md", "missing-prompt-file", "p.md", "desk/p.md"),
        ("system_prompt_file: ../../../../../p.md", "outside-project", "../../../../../p.md", "outside"),
        (
            "system_prompt_file: ../../../../.env\n=== .env\nOPENAI_API_KEY=b",
            "invalid-value",
            "../../../../.env",
            "keys",
        ),
        (
            "system_prompt: a\nsystem_prompt_file: p\n=== shop/AI/Agents/desk/p\n",
            "conflicting-keys",
            "system_prompt_file",
            "one",
        ),
        ("settings: {database: a.db}", "missing-database", "a.db", "shop/a.db"),
        ("settings: {llm_interface: defalt}", "missing-interface", "defalt", "mean `default`"),
        ("spawners: {a: {model_role: openai/x}}", "missing-interface", "openai/x", "studio.yaml"),
        ("mcp_interfaces: [file]", "missing-mcp-interface", "file", "mean `files`"),
        ("tools: [MCP__web__*]", "missing-mcp-interface", "MCP__web__*", "`web`"),
        ("allow_sub_agents: true", "no-secondary-model", "allow_sub_agents", "`default`"),
        ("snap_x: 1", "no-effect", "snap_x", "no effect"),
        ("observability: No", "always-recorded", "observability", "recorded"),
        ("output_schema: {properties: {a: {type: text}}}", "invalid-output-schema", "type", "string"),
        ("output_schema: {$ref: '#/$defs/a'}", "invalid-output-schema", "$ref", "point into"),
        (f"# {KEY}", "key-in-file", KEY, ".env"),
    ],
)
def test_a_mistake_in_an_agents_file_is_marked(tmp_path, text, code, marked, words):
    project = shop(tmp_path, f"=== {AGENT}\n{text}").load()
    assert found(project) == [(code, marked)]
    assert words in check(project)[0].message
    assert bool(blocking(project, "shop/desk")) == (check(project)[0].severity == "error")
    assert blocking(project, "crm/support") == []


@pytest.mark.parametrize(
    ("files", "code", "marked"),
    [
        (f"=== {SUB}/refunds.yaml\ndescription: a\nplanning: true", "planning-in-sub-agent", "planning"),
        (f"=== {SUB}/refunds.yml\n", "duplicate-name", "refunds.yml"),
        (f"=== {SUB}/a.yaml.txt\n", "near-miss", "a.yaml.txt"),
        (f"=== {SUB}/a/agent.yaml\n", "near-miss", "agent.yaml"),
        (f"=== {SUB}/refunds/fraud.yaml\n", "near-miss", "fraud.yaml"),
        (f"=== {SUB}/refunds/sub_agents/a.yaml\n", "near-miss", "a.yaml"),
        ("=== crm/AI/Agents/support/subagents/a.yaml\n", "near-miss", "a.yaml"),
        ("=== shop/AI/Agents/b/agents.yaml\n", "near-miss", "agents.yaml"),
        ("=== shop/AI/Agents/b.yaml\n", "near-miss", "b.yaml"),
        ("=== other/ai/Agents/b/agent.yaml\n", "near-miss", "agent.yaml"),
        ("=== crm/flows/a.py\n", "near-miss", "a.py"),
        ("=== studio-local.yaml\n", "near-miss", "studio-local.yaml"),
        ("=== old/crm/AI/Agents/b/agent.yaml\n", "duplicate-name", "agent.yaml"),
        ("=== shop/AI/Skills/a.md\nText", "front-matter", "a.md"),
        ("=== shop/AI/Skills/a.md\n---\ndescription: a\n", "front-matter", "a.md"),
        ("=== shop/AI/Skills/a.md\n---\n---\n", "missing-key", "a.md"),
        ("=== shop/AI/Skills/a.md\n\n---\ndescription: a\ntools: [zzz]\n---\n", "missing-flow", "zzz"),
        (f"=== shop/Flows/z.py\ndef refund(): ...\n=== {AGENT}\ntools: [refund]", "duplicate-flow", "refund"),
        ("=== shop/Flows/z.py\nx = 1\nreturn x", "flow-syntax", "return x"),
        pytest.param(f"=== shop/Flows/z.py\ndef z(a: {'a.' * 900}a): ...", "flow-syntax", "z.py", id="deep"),
        (MODELS + "{script: s.yaml}", "missing-script", "s.yaml"),
        (MODELS + "{script: s.yaml}\n=== s.yaml\nrulez: []", "unknown-key", "rulez"),
        (MODELS + "{model: ollama_chat/b, fallback: [zzz, ollama_chat/d]}", "missing-interface", "zzz"),
        (MODELS + "{model: ollama_chat/b, transport: direct}", "missing-key", "transport"),
        (MODELS + "{model: ollama_chat/b, price: {input: 1}}", "missing-key", "{input: 1}"),
        (MODELS + "{model: ollama_chat/b, params: {api_key: not-a-real-one}}", "key-in-file", "not-a-real-one"),
        (MODELS + "{model: ollama_chat/b, params: {temperature: '0.5'}}", "wrong-type", "temperature"),
        (MODELS + "{modle: a/b}", "unknown-key", "modle"),
    ],
)
def test_a_mistake_in_another_file_is_marked(tmp_path, files, code, marked):
    assert found(shop(tmp_path, files).load()) == [(code, marked)]


def test_a_message_never_repeats_a_key(tmp_path):
    problems = check(shop(tmp_path, f"=== {AGENT}\nsettings: {{llm_interface: {KEY}}}").load())
    assert len(problems) == 2 and KEY not in str(problems)


def test_broken_files_hide_nothing_and_blame_nobody(tmp_path):
    files = f"""
        === studio.yaml
        llm_interfaces: "open
        === shop/Flows/orders.py
        def refund(:
        === shop/AI/Skills/returns.md
        ---
        description: a: b
        ---
        === {SUB}/refunds.yaml
        tools: [a
        === {AGENT}
        tools: [refund, zzz]
        skills: [returns]
        mcp_interfaces: [files]
        sub_agents: [refunds, gone]
    """
    project = shop(tmp_path, files).load()
    codes = sorted(problem.code for problem in check(project))
    assert codes == ["flow-syntax", "missing-flow", "missing-sub-agent", "yaml-syntax", "yaml-syntax", "yaml-syntax"]
    assert blocking(project, "shop/desk") == check(project)
    assert [(entry.name, entry.line) for entry in project.nodes["shop/desk"].missing] == [("gone", 4)]


@pytest.mark.parametrize(
    ("data", "code", "line"),
    [(b"a: 1\nb: caf\xe9", "unreadable-file", 2), (b"#" * (MAX_FILE_BYTES + 1), "limit-exceeded", 1)],
    ids=["latin-1", "large"],
)
def test_an_unreadable_agent_is_still_in_the_team(tmp_path, data, code, line):
    loader = shop(tmp_path)
    (tmp_path / SUB / "refunds.yaml").write_bytes(data)
    assert [(problem.code, problem.line) for problem in blocking(loader.load(), "shop/desk")] == [(code, line)]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_links_cannot_leave_the_project_or_loop(tmp_path):
    root = tmp_path / "project"
    loader = shop(root, f"=== {AGENT}\nsystem_prompt_file: out/private.yaml\nsettings: {{database: a.db}}")
    (private := tmp_path / "private.yaml").write_text("description: private")
    (root / SUB / "a.yaml").symlink_to(private)
    (root / "shop/a.db").symlink_to(private)
    (root / AGENT).with_name("out").symlink_to(tmp_path)
    (root / AGENT).with_name("References").symlink_to(tmp_path)
    (root / "loop").symlink_to(root)
    project = loader.load()
    assert [problem.code for problem in blocking(project, "shop/desk")] == ["outside-project"] * 4
    assert not any("description: private" in source.text for source in project.sources.values())


@pytest.mark.parametrize(
    ("files", "blocked"),
    [
        (f"=== {SUB}/refunds.yaml\nzzz: 1", ["desk", "refunds"]),
        (f"=== {SUB}/refunds.yaml\nzzz: 1\n=== {AGENT}\nsub_agents: [refunds: {{enabled: no}}]", ["refunds"]),
        (f"=== {AGENT}\nsettings: {{timeout: soon}}", ["desk", "refunds"]),
        (f"=== {AGENT}\ntools: [zzz]", ["desk"]),
        (
            f"=== {AGENT}\ntools: [zzz]\n=== crm/AI/Agents/support/agent.yaml\nsub_agents: [desk: {{lu: shop}}]",
            ["support", "desk"],
        ),
        (f"=== {AGENT}\ntools: [a]\n=== shop/Flows/a.py\nimport b\ndef a(): ...\n=== shop/Flows/b.py\n(", ["desk"]),
        (f"=== {AGENT}\ntools: [refund]\n=== shop/Flows/z.py\ndef refund(): ...", ["desk"]),
        ("=== shop/Flows/z.py\n(", []),
        (MODELS + "{model: ollama_chat/b}\n  spare: {modle: a/b}", []),
        (MODELS + "{model: ollama_chat/b, fallback: [spare]}\n  spare: {modle: a/b}", ["support", "desk", "refunds"]),
        (MODELS + "{script: gone.yaml}\n=== studio.local.yaml\nllm_interfaces: {default: {model: ollama_chat/b}}", []),
        ("=== studio.yaml\n", ["support", "desk", "refunds"]),
    ],
)
def test_an_error_stops_only_the_agents_that_reach_it(tmp_path, files, blocked):
    project = shop(tmp_path, files).load()
    assert check(project)
    assert [agent.name for agent in project.team.agents.values() if blocking(project, agent.id)] == blocked
