"""Setups that are well formed and cannot work, and the advice that each gets."""

import sqlite3
from contextlib import closing

import pytest

from studio.analysis.diagnostics import blocking, check, fixes_for
from studio.analysis.edits.changes import apply_change
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files
from tests.support.projects import AGENT, SUB, found, shop

DESK = f"=== {AGENT}\ndescription: Front desk\n"
REFUNDS = f"=== {SUB}/refunds.yaml\ndescription: Refunds\n"
CONFIG = "=== studio.yaml\nllm_interfaces:\n  default: "
FLOW = "=== shop/Flows/act.py\n"
GUARDED = "tools: [refund: {before: G}]\n"
REFERENCES = "=== shop/AI/Agents/desk/References"
GUIDE = f"{REFERENCES}/guide.md\n---\ntitle: a\ndescription: b\n---\n"
SERVER = "api_base: 'http://127.0.0.1:1/v1'"
SKILL = "=== shop/AI/Skills/returns.md\n---\ndescription: a\ntables: [Orders, hold]\n---\n"
READER = f"{SKILL}{DESK}skills: [returns]\nsettings: {{database: a.db}}\n"
UNREACHABLE = "unreachable-import"


@pytest.mark.parametrize(
    ("files", "code", "marked", "words"),
    [
        (f"{FLOW}from Flows.orders import refund", UNREACHABLE, "Flows", "`orders` for `Flows.orders`"),
        (f"{FLOW}import shop.Flows.orders", UNREACHABLE, "shop", "`orders` for `shop.Flows.orders`"),
        (f"{FLOW}from Flows import orders", UNREACHABLE, "Flows", "`import name`"),
        (f"{FLOW}import util\n=== SharedObjects/Flows/util.py\n", UNREACHABLE, "util", "`SharedObjects/Flows/util.py`"),
        (f"{FLOW}import crm.Flows.util\n=== crm/Flows/util.py\n", UNREACHABLE, "crm", "`crm/Flows/util.py`"),
        (f"{FLOW}import util\n=== util/__init__.py\n", UNREACHABLE, "util", "`util/__init__.py`"),
        (f"{FLOW}import util\n=== shop/Flows/lib/util.py\n", UNREACHABLE, "util", "`lib.util`"),
        (f"{FLOW}import crm", "missing-import", "crm", "-m venv .venv"),
        (
            f"{FLOW}import acme\n=== .venv/Lib/site-packages/a.py\n",
            "missing-import",
            "acme",
            "in the project's `.venv`",
        ),
        (f"{DESK}tools: [act]\n=== shop/Flows/apt/a.py\ndef act(): ...", "missing-flow", "act", "`shop/Flows/apt/`"),
        ("=== crm/AI/Agents/support/agent.yaml\ntools: [refund]", "missing-flow", "refund", "`LU__shop__refund`"),
        (f"{REFUNDS}{GUARDED}{FLOW}def G(order): ...", "guard-takes-argument", "G", 'arguments["order"]'),
        (f"{REFUNDS}{GUARDED}{FLOW}def G(order=''): ...", "guard-hides-argument", "G", "cannot set"),
        (f"{DESK}{GUARDED}{FLOW}def G(order): ...", "guard-hides-argument", "G", "`refund`"),
        (f"{DESK}hooks: {{post_tool_call: G}}\n{FLOW}def G(sql): ...", "guard-hides-argument", "G", "`query`"),
        (f"{DESK}hooks: {{step_start: LoadScope}}\n{REFUNDS}tools: [query]", "no-database", "query", "of its own"),
        (f"{DESK}search_reference: true", "no-references", "search_reference", "desk/References/"),
        (f"{GUIDE}{REFERENCES}/Pack/faq.ODT\n", "unread-reference", "faq.ODT", "Convert"),
        (f"{CONFIG}{{model: mock, {SERVER}}}", "no-provider", "mock", "mean `openai/mock`"),
        (f"{CONFIG}{{model: our-own-7b}}", "no-provider", "our-own-7b", "`provider/model`"),
    ],
)
def test_a_mistake_in_the_setup_is_marked(tmp_path, files, code, marked, words):
    project = shop(tmp_path, files).load()
    assert found(project) == [(code, marked)]
    assert words in check(project)[0].message


@pytest.mark.parametrize(
    "files",
    [
        f"{FLOW}def main(): ...\n=== shop/Flows/b.py\ndef main(): ...",
        f"{DESK}inputs: [order]\n{REFUNDS}{GUARDED}{FLOW}def G(order): ...",
        f"{DESK}inputs: [order]\n{GUARDED}{FLOW}def G(order): ...",
        f"{DESK}hooks: {{step_start: G}}\n{GUARDED}{FLOW}def G(order): ...",
        f"{DESK}{GUARDED}{FLOW}def G(arguments, order): ...",
        f"{DESK}tools: [query]\nhooks: {{step_start: LoadScope}}",
        f"{DESK}tools: [query: {{enabled: no}}]",
        f"{DESK}settings: {{database: a.db}}\n{REFUNDS}tools: [query]\n=== shop/a.db\n",
        f"{REFUNDS}search_reference: true\n{GUIDE}{REFERENCES}/guide.odt\n{REFERENCES}/a.png\n",
        f"{REFERENCES}/LICENSE.txt\nMIT",
        f"{CONFIG}{{model: gpt-4o, {SERVER}}}",
        f"{CONFIG}{{model: claude-sonnet-9, {SERVER}}}",
        f"{CONFIG}{{model: mock, {SERVER}, transport: direct}}",
        f"{READER}=== shop/a.db\nno database",
    ],
)
def test_a_valid_setup_has_no_problem(tmp_path, files):
    assert found(shop(tmp_path, files).load()) == []


def test_a_repeated_flow_is_an_error_once_something_names_it(tmp_path):
    loader = shop(tmp_path, f"{FLOW}def main(): ...\n=== shop/Flows/b.py\ndef main(): ...")
    assert not check(loader.load())
    project = loader.load({AGENT: "hooks: {on_error: main}"})
    assert found(project) == [("duplicate-flow", "main")] and blocking(project, "shop/desk")


@pytest.mark.parametrize(
    "files",
    [
        f"{DESK}search_reference: true\n{GUIDE.replace('.md', '.md.txt')}",
        f"{CONFIG}{{model: mock, {SERVER}}}",
        f"=== studio.local.yaml\nllm_interfaces: {{defualt: {{model: openai/mock, {SERVER}}}}}",
    ],
)
def test_the_offered_fix_removes_the_problem(tmp_path, files):
    loader = shop(tmp_path, files)
    project = loader.load()
    apply_change(tmp_path, fixes_for(project, check(project)[0])[0].change)
    assert found(loader.load()) == []


@pytest.mark.parametrize(
    ("files", "names", "marked"),
    [
        ("", ["defualt"], ["defualt"]),
        ("", ["production"], ["production"]),
        ("", ["default", "spare", "defualt"], []),
        (f"{DESK}spawners: true", ["spare", "Default"], ["Default"]),
        (f"{REFUNDS}settings: {{llm_interface: fast}}", ["fast"], []),
        ("=== shop/AI/Agents/desk/Evals/a.yaml\nmessage: a\njudge_model: strict", ["strict"], []),
    ],
)
def test_a_config_that_replaces_nothing_is_reported(tmp_path, files, names, marked):
    shop(tmp_path / "project", files)
    (config := tmp_path / "c.yaml").write_text(
        "llm_interfaces:\n" + "".join(f"  {name}: {{model: ollama_chat/b}}\n" for name in names)
    )
    project = ProjectLoader(tmp_path / "project", config).load()
    assert found(project) == [("idle-interface", name) for name in marked]
    assert all("`default`" in problem.message for problem in check(project))


def test_a_spare_local_interface_passes(tmp_path):
    assert not check(shop(tmp_path, "=== studio.local.yaml\nllm_interfaces: {default2: {model: ollama_chat/b}}").load())


def execute(root, sql):
    with closing(sqlite3.connect(root / "shop/a.db")) as connection:
        connection.executescript(sql)


def test_a_skills_tables_are_checked_against_the_database(tmp_path):
    loader = shop(tmp_path, READER)
    execute(tmp_path, "PRAGMA journal_mode=WAL; CREATE TABLE orders (a); CREATE TABLE holds (a)")
    files = set(tmp_path.rglob("*"))
    assert found(loader.load()) == [("missing-table", "hold")]
    assert "mean `holds`" in check(loader.load())[0].message
    assert set(tmp_path.rglob("*")) == files
    execute(tmp_path, "CREATE VIEW hold AS SELECT 1")
    assert found(loader.load()) == []


@pytest.mark.parametrize(
    "files",
    [
        f"{FLOW}SQL = 'create table if not exists hold (a)'",
        f"hooks: {{step_start: Open}}\n{FLOW}def Open(context): context.use_database('b.db')",
    ],
)
def test_a_table_that_a_run_may_create_is_not_reported(tmp_path, files):
    loader = shop(tmp_path, READER + files)
    execute(tmp_path, "CREATE TABLE orders (a)")
    assert found(loader.load()) == []


@pytest.mark.parametrize("folder", ["shop/Flows", "shop/AI", "shop/AI/Agents/desk", "SharedObjects"])
def test_a_sub_folder_names_the_project_above(tmp_path, folder):
    shop(root := tmp_path / "store")
    write_files(root, "=== shop/AI/Agents/desk/Evals/a.yaml\nmessage: a\n=== SharedObjects/AI/Skills/README.md\n")
    (problem,) = check(ProjectLoader(root / folder).load())
    assert problem.code == "no-data-product" and "project `store`" in problem.message
    assert (root / folder / problem.message.split("`")[3]).resolve() == root.resolve()


def test_a_data_product_alone_names_the_project_that_has_its_interfaces(tmp_path):
    shop(tmp_path / "store")
    (problem,) = check(ProjectLoader(tmp_path / "store/shop").load())
    assert problem.code == "missing-interface" and "project `store`" in problem.message
