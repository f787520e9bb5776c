"""Mistakes that would otherwise show only in a run, or never."""

import subprocess
import sys
from pathlib import Path

import pytest

from studio.analysis.diagnostics import blocking, check
from studio.analysis.diagnostics.reports import as_text
from tests.support.projects import AGENT, found, shop

RANDOM = "h7Gq92LmZx01Pw55"
CONFIG = "=== studio.yaml\nllm_interfaces:\n  default: {model: openai/gpt-4o}\n"
DESK = f"=== {AGENT}\ndescription: Front desk\n"
TEST = "message: Hello\nexpect: {contains: a}\n"


def server(options):
    return f"{CONFIG}mcp_interfaces:\n  files: {{{options}}}\n{DESK}mcp_interfaces: [files]\n"


def stopped(project):
    return [name for name in ("shop/desk", "crm/support") if blocking(project, name)]


@pytest.mark.parametrize(
    ("files", "code", "marked"),
    [
        (server(f"command: [x], env: {{STRIPE_KEY: {RANDOM}}}"), "key-in-file", RANDOM),
        (server(f"command: [x, sk_live_{RANDOM}]"), "key-in-file", f"sk_live_{RANDOM}"),
        (server("command: [x], env: {DATABASE_URL: 'postgres://app:s3cret-pw@db/x'}"), "key-in-file", "s3cret-pw"),
        (server(f"url: 'https://app:{RANDOM}@crm.example/mcp'"), "key-in-file", RANDOM),
        (server(f"url: 'https://crm.example/mcp?a=1&key={RANDOM}'"), "key-in-file", RANDOM),
        (server(f"command: [x, --token, {RANDOM}]"), "key-in-file", RANDOM),
        (server(f"command: [x, --api-key={RANDOM}]"), "key-in-file", RANDOM),
        (server(f"command: [x, --header, 'Authorization: Bearer {RANDOM}']"), "key-in-file", RANDOM),
        (f"{CONFIG}  b: {{model: openai/b, api_base: 'http://a:{RANDOM}@127.0.0.1/v1'}}", "key-in-file", RANDOM),
        (server("command: [x, --password, winter-2030]"), "possible-key", "winter-2030"),
    ],
)
def test_a_key_in_an_interface_is_found_and_never_shown(tmp_path, files, code, marked):
    project = shop(tmp_path, files).load()
    assert found(project) == [(code, marked)]
    assert marked not in as_text(project, check(project))


@pytest.mark.parametrize(
    "options",
    [
        "command: [x], env: {DATABASE_URL: 'postgres://postgres:postgres@localhost/x', SORT_KEY: created_at_2}",
        "command: [x], env: {DATABASE_URL: 'postgres://app:${OPENAI_API_KEY}@db/x', SSH_KEY: ~/.ssh/id_ed25519}",
        f"command: [x], env: {{PUBLIC_KEY: {RANDOM}, KEY_ID: {RANDOM}, TEAM: {RANDOM}{RANDOM}, AUTH: disabled}}",
        "command: [x, --no-token, --port=80808080, --key, certs/tls2.pem, --token, '${OPENAI_API_KEY}']",
        f"url: 'https://crm.example:8443/a@b?public_key={RANDOM}'",
        "command: [docker, run, image, python, server.py]",
        "command: [uv, run, --directory, elsewhere, server.py]",
        "command: [python, -m, server, out.py]",
        "command: [python, ../server.py]",
        "command: [node, node_modules/server/index.js]",
        "command: [server.py]",
    ],
)
def test_an_ordinary_server_raises_nothing(tmp_path, options):
    assert found(shop(tmp_path, server(options)).load()) == []


def test_a_variable_in_a_command_must_be_set(tmp_path):
    assert found(shop(tmp_path, server("command: [x, '${NOT_SET_HERE}']")).load()) == [("unset-key", "files")]


@pytest.mark.parametrize("command", ["python, -u, ./depot.py", "node, depot.js", "uv, run, depot.py", "./depot.sh"])
def test_a_missing_script_stops_the_servers_users(tmp_path, command):
    loader, script = shop(tmp_path, server(f"command: [{command}]")), command.split()[-1]
    assert found(loader.load()) == [("missing-mcp-script", script)]
    assert stopped(loader.load()) == ["shop/desk"]
    (tmp_path / script).write_text("")
    assert found(loader.load()) == []


def test_a_scripts_syntax_is_an_error_only_where_this_python_runs_it(tmp_path):
    loader = shop(tmp_path, server("command: [python, depot.py]") + "=== depot.py\nx = 1\nreturn x")
    assert found(loader.load()) == [("mcp-script-syntax", "return x")]
    assert stopped(loader.load()) == ["shop/desk"]
    assert found(loader.load({"depot.py": "x = 1"})) == []
    (tmp_path / ".venv/lib/python3.99/site-packages").mkdir(parents=True)
    assert found(loader.load()) == [("mcp-script-version", "return x")]
    assert stopped(loader.load()) == []


@pytest.mark.parametrize(
    "files",
    [
        f"{CONFIG}  b: {{model: opnai/x}}\n{DESK}settings: {{llm_interface: b}}",
        f"{CONFIG}  b: {{model: ollama_chat/b, fallback: [opnai/x]}}\n{DESK}settings: {{llm_interface: b}}",
        f"{DESK}settings: {{llm_interface: opnai/x}}",
    ],
)
def test_a_misspelt_provider_stops_its_users(tmp_path, files):
    project = shop(tmp_path, files).load()
    assert found(project) == [("unknown-provider", "opnai/x")]
    assert "mean `openai`" in check(project)[0].message
    assert stopped(project) == ["shop/desk"]


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ("model: OpenAI/x", ["unknown-provider"]),
        ("model: our-own/x, api_base: 'http://127.0.0.1:1'", ["unlisted-provider"]),
        ("model: together_ai/unheard-of", []),
        ("model: publicai/x", []),
        ("model: opnai/x, params: {custom_llm_provider: openai}", []),
        ("model: opnai/x, api_base: 'http://127.0.0.1:1', transport: direct", []),
        ("model: mistralai/x, api_base: 'https://api.deepinfra.com/v1/openai'", []),
    ],
)
def test_a_provider_is_reported_only_when_litellm_cannot_route_the_model(tmp_path, options, codes):
    assert [code for code, _ in found(shop(tmp_path, f"{CONFIG}  b: {{{options}}}").load())] == codes


def test_the_list_of_providers_is_litellms_own():
    program = """
import json
from scripts.litellm_routes import ROUTES_FILE, current
assert json.loads(ROUTES_FILE.read_bytes()) == current(), "Run: python scripts/litellm_routes.py"
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[3])


def test_checking_loads_no_code_of_a_feature_that_the_project_lacks(tmp_path):
    (tmp_path / "AI/Agents/desk").mkdir(parents=True)
    (tmp_path / "AI/Agents/desk/agent.yaml").write_text("description: Desk\nsystem_prompt: Help.\n")
    program = """
import pathlib, sys
from studio.analysis.diagnostics import check
from studio.project.loading.loader import ProjectLoader
check(ProjectLoader(pathlib.Path(sys.argv[1])).load())
unused = {f"studio.project.{name}" for name in ("openapi", "eval_cases", "data_sets", "model_script")} | {"pyflakes"}
assert not unused & sys.modules.keys(), unused & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_providers_are_checked_without_importing_litellm(tmp_path):
    shop(tmp_path, f"{CONFIG}  b: {{model: opnai/x}}\n  c: {{model: unheard-of}}")
    program = """
import pathlib, sys
from studio.analysis.diagnostics import check
from studio.project.loading.loader import ProjectLoader
problems = check(ProjectLoader(pathlib.Path(sys.argv[1])).load())
assert [problem.code for problem in problems] == ["unknown-provider", "no-provider"]
assert "litellm" not in sys.modules
assert "studio.analysis.edits.changes" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


@pytest.mark.parametrize(
    ("rules", "is_missing"),
    [
        ("LIMITS = 1\ndef _show(LIMIT): print(LIMIT)", True),
        ("def _f():\n    LIMIT = 1", True),
        ("try:\n    from os import sep as LIMIT\nexcept ImportError:\n    pass", False),
        ("def _f():\n    global LIMIT\n    LIMIT = 1", False),
        ("class LIMIT: ...", False),
        ("[LIMIT := n for n in (1, 2)]", False),
        ("from os import *", False),
        ("globals().update(LIMIT=1)", False),
        ("def __getattr__(name): ...", False),
        ("=== shop/Flows/rules/__init__.py\nLIMIT = 1", False),
        ("=== shop/Flows/setup.py\nimport rules\nrules.LIMIT = 1", False),
    ],
)
@pytest.mark.parametrize("module", ["rules", ".rules"])
def test_importing_a_name_that_the_file_lacks_stops_the_agent(tmp_path, rules, is_missing, module):
    flow = f'from {module} import (\n    LIMIT as most,\n)\ndef act():\n    """Acts."""'
    project = shop(
        tmp_path, f"{DESK}tools: [act]\n=== shop/Flows/act.py\n{flow}\n=== shop/Flows/rules.py\n{rules}"
    ).load()
    assert found(project) == [("missing-name", "LIMIT")] * is_missing
    assert stopped(project) == ["shop/desk"] * is_missing


@pytest.mark.parametrize(
    ("written", "marked"),
    [
        ("expect: {never_called: [refund: {with: {ordr: 3}}]}", "ordr"),
        ("expect: {called: [{name: ref*, with: {order: 1, ordr: 3}}]}", "ordr"),
        ("mocks: [refund: {with: {ordr: 3}}]", "ordr"),
        ("expect: {never_called: [task: {with: {agnt: refunds}}]}", "agnt"),
        ("expect: {called: [refund: {with: {order: 3}}, query: {with: {sql: a}}]}", None),
        ("expect: {called: [refund: {with: {ordr: 3}, status: failed}]}", None),
        ("expect: {called: [MCP__files__a: {with: {b: 3}}, '*': {with: {b: 3}}, wrapped: {with: {b: 3}}]}", None),
    ],
)
def test_a_tests_unknown_argument_is_reported(tmp_path, written, marked):
    flow = "=== shop/Flows/w.py\n@staticmethod\ndef wrapped():\n    'Wraps.'\ndef Open(context): ...\n"
    desk = f"{DESK}tools: [refund, query, wrapped]\nmcp_interfaces: [files]\nhooks: {{on_error: Open}}\n"
    project = shop(tmp_path, f"{flow}{desk}=== shop/AI/Agents/desk/Evals/a.yaml\nmessage: Hello\n{written}").load()
    assert found(project) == [("test-unknown-argument", marked)] * bool(marked)
    assert stopped(project) == []


@pytest.mark.parametrize(
    "folder",
    ["Evals", "tests/agents", "shop/Evals", "shop/AI/Evals", "shop/AI/Agents/desk/Tests", "shop/AI/Agents/desk/evals"],
)
def test_a_misplaced_test_is_reported_once(tmp_path, folder):
    assert found(shop(tmp_path, f"=== {folder}/a.yaml\n{TEST}").load()) == [("near-miss", "a.yaml")]


def test_other_tools_yaml_is_no_misplaced_test(tmp_path):
    other = f"=== Evals/a.yaml\nprompts: [a]\n{TEST}=== shop/tests/b.yaml\nmessage: Hello\n"
    loader = shop(tmp_path, f"{other}=== tests/AI/Agents/a/agent.yaml\n=== tests/AI/Agents/a/Evals/c.yaml\n{TEST}")
    assert found(loader.load()) == []
    (tmp_path / "Evals/a.yaml").write_text(TEST)
    assert found(loader.load()) == [("near-miss", "a.yaml")]
    assert stopped(loader.load()) == []


def test_a_script_names_only_agents_that_exist(tmp_path):
    files = """
        === studio.yaml
        llm_interfaces: {default: {script: script.yaml}}
        === script.yaml
        starters: [Hello, {agent: [desk/refunds, dsk], message: Hello}]
        rules:
          - {agent: [refunds, worker, judge, compaction], reply: a}
          - {agent: desk/refunds, reply: a}
    """
    project = shop(tmp_path, files).load()
    assert found(project) == [("script-unknown-agent", "dsk"), ("script-unknown-agent", "desk/refunds")]
    assert [problem.message.rpartition(" ")[2] for problem in check(project)] == ["`desk`?", "`refunds`?"]


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        ("log('é', log)", "log"),
        ("_log(size=size)", "size"),
        ("import os.path as p, json.tool\n    return p, json, len, __file__, [n for n in ()]", None),
        ("try: pass\n    except OSError as error: return error", None),
        ("match 1:\n        case {'a': one, **rest}: return one, rest", None),
        ("value: Later = 1", None),
        ("def inner(total): pass\n    return total", "total"),
        ("return " + " + ".join(["1"] * 400), None),
        ("globals()['made'] = 1\n    return made", None),
    ],
)
def test_an_undefined_name_in_a_flow_is_reported(tmp_path, body, marked):
    project = shop(tmp_path, f"=== shop/Flows/act.py\ndef _log(): pass\ndef act():\n    {body}\n").load()
    assert found(project) == [("undefined-name", marked)] * bool(marked)
