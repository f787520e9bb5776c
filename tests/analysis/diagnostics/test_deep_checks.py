import subprocess
import sys

import pytest

from studio.analysis.diagnostics import blocking, check
from tests.support.projects import AGENT, SUB, found, shop

DESK = f"=== {AGENT}\ndescription: Front desk\n"
REFUNDS = f"=== {SUB}/refunds.yaml\ndescription: Refunds\n"
SUPPORT = "=== crm/AI/Agents/support/agent.yaml\ndescription: Tickets\n"
MODELS = "=== studio.yaml\nllm_interfaces:\n  default: "
TOOL = f"{DESK}tools: [act]\n=== shop/Flows/act.py\n"
GUIDE = "=== shop/AI/Agents/desk/References/guide.md\n"
DEEP = "".join(f"=== {SUB}/refunds{'/Subagents/a' * depth}.yaml\ndescription: a\n" for depth in (1, 2))


def act(parameters, above=""):
    return f'{TOOL}{above}\ndef act({parameters}):\n    """Acts."""\n'


@pytest.mark.parametrize(
    ("files", "code", "marked"),
    [
        (
            f"{DESK}sub_agents: [support: {{lu: crm}}]\n{SUPPORT}sub_agents: [desk: {{lu: shop}}]",
            "link-cycle",
            "support",
        ),
        (f"{REFUNDS}sub_agents: [desk: {{lu: shop}}]", "link-cycle", "desk"),
        (f"{REFUNDS}sub_agents: [refunds: {{sibling: yes}}]", "link-cycle", "refunds"),
        (f"{DEEP}=== {SUB}/refunds{'/Subagents/a' * 2}/Subagents/z.yaml\ndescription: z", "out-of-reach", "z.yaml"),
        (f"{DEEP}{SUPPORT}sub_agents: [desk: {{lu: shop}}]", "out-of-reach", "a.yaml"),
        (f"{DESK}sub_agents: [refunds: {{invoke: delegate}}]", "delegate-off", "invoke"),
        (f"{DESK}sub_agents:\n- refunds:\n  invoke: delegate", "delegate-off", "invoke"),
        (f"{DESK}delegate: true\nsub_agents: [refunds: {{invoke: task}}]", "no-delegate-taker", "delegate"),
        (f"=== {SUB}/refunds.yaml\ndescription: ' '", "no-description", "description"),
        (f"=== {SUB}/returns.yaml\ndescription: refunds.", "same-description", "description"),
        (
            f"{DESK}sub_agents: [support: {{lu: crm}}]\n=== {SUB}/Support.yaml\ndescription: a",
            "name-collision",
            "support",
        ),
        (
            f"{DESK}sub_agents: [support: {{lu: crm}}]\n=== {SUB}/support.yaml\ndescription: a",
            "name-collision",
            "support",
        ),
        ("=== old/CRM/AI/Agents/a/agent.yaml\n", "name-collision", "agent.yaml"),
        (f"{DESK}spawners: {{a: {{tool_name: task}}}}", "tool-collision", "tool_name"),
        (
            f"{DESK}allow_sub_agents: yes\nspawners: {{worker: }}\nsettings: {{secondary_model: default}}",
            "tool-collision",
            "worker",
        ),
        (
            f"{DESK}tools: [refund]\nsub_agents: [refund: {{as_tool: yes}}]\n=== {SUB}/refund.yaml\ndescription: a",
            "tool-collision",
            "as_tool",
        ),
        (f"{DESK}tools: [task]\n=== shop/Flows/t.py\ndef task():\n  'Ours.'", "tool-collision", "task"),
        (f"{REFUNDS}response_prompt: Be brief", "idle-response-prompt", "response_prompt"),
        (
            f"{DESK}system_prompt: |\n  a\n  Ask `refunds`.\nsub_agents: [refunds: {{enabled: no}}]",
            "prompt-names-muted",
            "`refunds`",
        ),
        (f"{DESK}system_prompt: Delegate all questions on points to `loyalty`.", "prompt-names-missing", "`loyalty`"),
        (f"{DESK}constraints: [Ask the `loyalty` sub-agent first]", "prompt-names-missing", "`loyalty`"),
        (
            f"{DESK}system_prompt_file: p.md\n=== shop/AI/Agents/desk/p.md\nHand off to `zz`",
            "prompt-names-missing",
            "system_prompt_file",
        ),
        (f"{TOOL}def act(): ...", "no-docstring", "act"),
        (act("é: str, amount"), "untyped-parameter", "amount"),
        (act("db: sqlite3.Connection | None", "import sqlite3"), "no-schema", "db"),
        (act("then: list[Callable[[], int]]", "from typing import Callable"), "no-schema", "then"),
        (act("cart: 'Cart'", "class Cart: ..."), "no-schema", "cart"),
        (act("ctx: Context", "from studio import Context"), "no-schema", "ctx"),
        (act("day: date", "import typing\nif typing.TYPE_CHECKING:\n  from datetime import date"), "no-schema", "day"),
        (f"{DESK}hooks: {{step_end: H}}\n=== shop/Flows/h.py\ndef H(query, result): ...", "foreign-hook-field", "H"),
        (f"{DESK}tools: [refund: {{before: H}}]\n=== shop/Flows/h.py\ndef H(result): ...", "foreign-hook-field", "H"),
        (f"{REFUNDS}inputs: [order]", "undeclared-input", "inputs"),
        (f"{DESK}sub_agents: [support: {{lu: crm}}]\n{SUPPORT}inputs: [a]", "undeclared-input", "support"),
        (
            MODELS
            + "{model: ollama_chat/b, fallback: [b]}\n  b: {model: ollama_chat/c, fallback: [ollama_chat/d, default]}",
            "fallback-cycle",
            "default",
        ),
        (MODELS + "{model: openai/text-embedding-3-small}", "model-lacks-tools", "openai/text-embedding-3-small"),
        (MODELS + "{model: ollama_chat/b, fallback: [ollama/q]}", "ollama-tools", "ollama/q"),
        (f"{DESK}settings: {{llm_interface: ollama/q}}", "ollama-tools", "ollama/q"),
        (f"{DESK}settings: {{thinking: low}}", "model-lacks-reasoning", "thinking"),
        (
            f"{DESK}settings: {{max_cost: 1}}\n{REFUNDS}settings: {{llm_interface: ollama_chat/b}}",
            "unknown-price",
            "max_cost",
        ),
        (MODELS + "{model: ollama_chat/b, api_key_env: SHOP_API_KEY}", "unset-key", "api_key_env"),
        ("=== .env\n", "unset-key", "model"),
        (MODELS + "{model: ollama_chat/b}\nmcp_interfaces: {crm: {url: '${SHOP_CRM}'}}", "unset-key", "crm"),
        (f"{DESK}# studio: ignore link-cycel", "unknown-code", "link-cycel"),
        (f"{DESK}# studio: ignore", "unknown-code", "# studio: ignore"),
        (MODELS + "{model: ollama_chat/b}\nignore_problems: [zzz]", "unknown-code", "zzz"),
        (MODELS + "{model: ollama_chat/b}\nignore_problems: [missing-flow]", "cannot-silence", "missing-flow"),
        (
            f"{REFUNDS}response_prompt: |\n  # studio: ignore idle-response-prompt",
            "idle-response-prompt",
            "response_prompt",
        ),
        (
            f"{REFUNDS}copies: no # studio: ignore idle-response-prompt\nresponse_prompt: a",
            "idle-response-prompt",
            "response_prompt",
        ),
        (f"{TOOL}def act(a: str = '# studio: ignore no-docstring'): ...", "no-docstring", "act"),
    ],
)
def test_a_mistake_across_files_is_marked(tmp_path, files, code, marked):
    project = shop(tmp_path, files).load()
    assert found(project) == [(code, marked)]
    assert bool(blocking(project, "shop/desk")) == (code in ("tool-collision", "no-schema"))


@pytest.mark.parametrize(
    "files",
    [
        DEEP,
        f"{REFUNDS}sub_agents: [desk: {{lu: shop, enabled: no}}]",
        f"{DESK}sub_agents: [support: {{lu: crm}}]\n{REFUNDS}sub_agents: [support: {{lu: crm}}]",
        f"{DESK}system_prompt: Move money to `savings`, read `refund_log`, and delegate to `refunds`.",
        f"{DESK}tools: [todo_read]\n=== shop/Flows/t.py\ndef todo_read():\n  'Ours, as planning is off.'",
        act(
            "a: Literal['x'], b: Annotated[int, 'c'], c: Cart, context",
            "from typing import *\nclass Cart(TypedDict): ...",
        ),
        act("a: Day", "try:\n  from datetime import date as Day\nexcept ImportError:\n  Day = str"),
        act("customerId").replace("tools:", "hooks: {step_start: LoadScope}\ntools:"),
        f"{DESK}inputs: [db]\n{REFUNDS}tools: [a]\n=== shop/Flows/a.py\nclass Db: ...\ndef a(db: Db):\n  'A.'",
        f"{DESK}hooks: {{step_start: H, step_end: H}}\n=== shop/Flows/h.py\ndef H(query, final_answer=''): ...",
        f"{DESK}inputs: [a]\n=== {SUB}/refunds/Subagents/z.yaml\ndescription: z\ninputs: [a]",
        f"{DESK}settings: {{llm_interface: ollama_chat/new, thinking: max}}",
        f"{DESK}settings: {{max_cost: 1}}\n{MODELS}{{model: ollama_chat/b, price: {{input: 0, output: 0}}}}",
        MODELS + "{model: ollama_chat/b}\n  unused: {model: ollama/q, api_key_env: SHOP_API_KEY}",
        f"{REFUNDS}response_prompt: a  # studio: ignore idle-response-prompt -- it also runs alone",
        f"{REFUNDS}# studio: ignore link-cycle, idle-response-prompt\n\nresponse_prompt: a",
        f"{DESK}system_prompt: |  # studio: ignore prompt-names-missing\n  a\n  The `zz` sub-agent.",
        f"=== {SUB}/refunds.yaml\n---\n# studio: ignore no-description\ncopies: no",
        f"{TOOL}def act(): ...  # studio: ignore no-docstring",
        f"{TOOL}import functools\n# studio: ignore no-docstring\n@functools.cache\ndef act(): ...",
        f"{GUIDE}<!-- studio: ignore reference-front-matter-->\nText",
        f"{GUIDE}---\ntitle: A\n---\n<!-- studio: ignore reference-front-matter -->\nText",
        f"{GUIDE}Text\n{MODELS}{{model: ollama_chat/b}}\nignore_problems: [reference-front-matter]",
    ],
)
def test_a_valid_project_has_no_problem(tmp_path, files):
    assert found(shop(tmp_path, files).load()) == []


def test_an_error_cannot_be_silenced(tmp_path):
    project = shop(tmp_path, f"{DESK}tools: [zzz]  # studio: ignore missing-flow").load()
    assert [problem.code for problem in check(project)] == ["missing-flow", "cannot-silence"]
    assert blocking(project, "shop/desk")


def test_findings_follow_edits_to_other_files(tmp_path):
    loader = shop(tmp_path, f"{DESK}settings: {{thinking: low}}\n=== .env\n")
    assert [problem.code for problem in check(loader.load())] == ["model-lacks-reasoning", "unset-key"]
    (tmp_path / ".env").write_text("OPENAI_API_KEY=none")
    assert [problem.code for problem in check(loader.load())] == ["model-lacks-reasoning"]
    assert check(loader.load({"studio.yaml": "llm_interfaces: {default: {model: openai/o3}}"})) == []


def test_nothing_is_imported_or_run(tmp_path):
    shop(tmp_path, act("a: int", "import litellm\nraise SystemExit(9)"))
    code = (
        "import sys, studio.cli; studio.cli.main(['validate', '.']); print({'litellm', 'keyring'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "set()\n"
