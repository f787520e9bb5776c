import asyncio
import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from studio.build.archive import CHUNK_BYTES
from studio.build.builder import BuildProgress, build
from studio.build.preflight import NotReady
from studio.cli import main
from studio.errors import StudioError
from studio.evals.runner import run_tests
from studio.project.loading.disk import MANIFEST
from tests.support import mcp_server
from tests.support.environments import make_venv
from tests.support.files import write_files
from tests.support.processes import KILL_STUDIO
from tests.support.serving import serve_process

PROJECT = """
=== studio.yaml
llm_interfaces: {default: {script: script.yaml}}
=== script.yaml
rules: [{reply: Hello}]
=== AI/Agents/main/agent.yaml
system_prompt: Be kind.
=== Data/rates.csv
a,1
"""
SHIPPED = {"studio.yaml", "script.yaml", "AI/Agents/main/agent.yaml", "Data/rates.csv", "requirements.txt"}
CASE = "=== AI/Agents/main/Evals/greets.yaml\nturns: [{{message: Hi, expect: {{matches: {}}}}}]\n"
AGENT = "=== AI/Agents/main/agent.yaml\n"
PAYS = AGENT + 'tools: [pay]\n=== Flows/pay.py\n{}\ndef pay():\n    """Pay."""\n'
CRM = """=== studio.yaml
llm_interfaces: {default: {script: script.yaml}}
mcp_interfaces: {crm: {command: [python, crm.py]}}
=== AI/Agents/main/agent.yaml
mcp_interfaces: [crm]
"""
SITE = f".venv/lib/python3.{sys.version_info.minor}/site-packages"
KEY = "planted-4f9a-value"
LINKS = pytest.mark.skipif(os.name == "nt", reason="links need a privilege")


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "project", PROJECT)


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "app.zip"


async def names(root, output, **options):
    await build(root, output, **options)
    with zipfile.ZipFile(output) as archive:
        return set(archive.namelist()) - {MANIFEST}


async def refusal(root, output):
    """It leaves the earlier file whole, and no other."""
    output.write_bytes(b"earlier")
    with pytest.raises(NotReady) as raised:
        await build(root, output)
    assert list(output.parent.iterdir()) == [output]
    assert output.read_bytes() == b"earlier"
    return str(raised.value)


async def test_the_same_files_give_the_same_bytes(root, output, tmp_path):
    first = await build(root, output)
    copy = tmp_path / "another name"
    for path in sorted((path for path in root.rglob("*") if path.is_file()), reverse=True):
        (target := copy / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
        target.chmod(0o700)
        os.utime(target, (1e9, 1e9))
    await build(copy, copy / "earlier.zip")
    for _ in range(2):
        await build(copy, copy / "again.zip")
        assert (copy / "again.zip").read_bytes() == output.read_bytes()
    write_files(root, "=== Data/rates.csv\na,2\n")
    assert (await build(root, output)).id != first.id


async def test_what_is_private_stays_out(root, output, tmp_path):
    private = [".env", ".env.production", "deploy/prod.env", "studio.local.yaml", ".studio/old.db", ".git/config"]
    private += [".venv/x.py", "venv/pyvenv.cfg", "venv/x.py", ".npmrc", "Data/server.pem", "credentials.json"]
    private += ["Data/__pycache__/x.pyc", "dump.sql", "Data/local/x.csv", "Data/mine.csv", "notes/x.md", "big.bin"]
    write_files(root, "".join(f"=== {name}\n" for name in [*private, "Data/keep.sql", "Data/model.onnx"]))
    write_files(root, "=== .gitignore\n\ufeff*.sql\r\n*.onnx\r\n=== Data/.gitignore\n/local/\n!keep.sql\n")
    write_files(root, "=== .buildignore\nnotes/\n*.bin\n!model.onnx\n!.env*\n=== .git/info/exclude\nmine.csv\n")
    write_files(root, CASE.format("Hello"))
    assert await names(root, output) == SHIPPED | {"Data/keep.sql", "Data/model.onnx"}
    left_out = (await build(root, output)).left_out
    assert left_out.pop("Evals/").startswith("a server runs no tests")
    assert set(left_out) == {".npmrc", "Data/local", "Data/mine.csv", "Data/server.pem", "credentials.json", "dump.sql"}


@pytest.mark.parametrize(("ignored", "rule"), [("rates.csv", "Data/rates.csv"), ("Data/", "Data")])
async def test_an_ignored_file_that_a_flow_names_needs_a_decision(root, output, ignored, rule):
    write_files(root, f'=== .gitignore\n{ignored}\n=== Flows/x.py\nRATES = "Data/rates.csv"\n=== Data/server.pem\n')
    assert f"Flows/x.py names it. In .buildignore, add `!{rule}`" in await refusal(root, output)
    write_files(root, f"=== .buildignore\n!{rule}\n")
    assert await names(root, output) == SHIPPED | {"Flows/x.py"}
    write_files(root, f"=== .buildignore\n{rule}\n")
    assert "Data/rates.csv" not in await names(root, output)


@pytest.mark.parametrize(("pattern", "shipped"), [("*.csv", SHIPPED - {"Data/rates.csv"}), ("project/", SHIPPED)])
async def test_the_rules_of_an_enclosing_repository_count(root, output, pattern, shipped):
    write_files(root.parent, f"=== .git/HEAD\n=== .gitignore\n{pattern}\n")
    assert await names(root, output) == shipped


@pytest.mark.parametrize(
    "source",
    [f".env\nCRM_TOKEN={KEY}", f".env.production\nAPI_KEY='{KEY}'", f".env\nDATABASE=postgres://app:{KEY}@db/x", None],
)
async def test_a_keys_value_in_any_file_is_refused(root, output, monkeypatch, source):
    if source:
        write_files(root, f"=== {source}\n")
    else:
        monkeypatch.setenv("OTHER_API_KEY", KEY)
    write_files(root, "=== .buildignore\n!Data/cache.bin\n")
    (root / "Data/cache.bin").write_bytes(bytes(CHUNK_BYTES - 5) + KEY.encode())
    message = await refusal(root, output)
    assert "Data/cache.bin holds the value of a key" in message
    assert KEY not in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Data/notes.txt", "sk-" + "a1B2" * 8),
        ("Data/account.json", '"-----BEGIN PRIVATE KEY-----\\nAAAAAAAAAAAA"'),
        ("requirements.txt", "--extra-index-url https://me:letmein@packages.example/simple"),
    ],
)
async def test_what_looks_like_a_key_is_refused_until_buildignore_allows_it(root, output, name, text):
    write_files(root, f"=== {name}\n{text}\n")
    assert f"{name} holds what looks like a key" in await refusal(root, output)
    write_files(root, f"=== .buildignore\n!{name}\n")
    assert name in await names(root, output)


async def test_placeholders_are_not_keys(root, output):
    write_files(root, "=== .env\nDB_PASSWORD=postgres\n=== .env.example\nAPI_KEY=your-key-here\n")
    write_files(root, "=== README.md\nStart postgres, and set API_KEY=your-key-here.\n")
    assert await names(root, output) == SHIPPED | {"README.md"}


@LINKS
@pytest.mark.parametrize(
    ("target", "named"),
    [("../../other", "out of the project"), ("../.env", "left out"), ("..", "circle"), ("x", "nowhere")],
)
async def test_a_link_to_a_file_that_is_not_shipped_is_refused(root, output, target, named):
    write_files(root, "=== .env\n=== ../other\n")
    (root / "Data/link").symlink_to(target)
    assert named in await refusal(root, output)


@LINKS
async def test_a_link_within_the_project_becomes_a_copy(root, output):
    (root / "Latest").symlink_to("Data")
    assert await names(root, output) == SHIPPED | {"Latest/rates.csv"}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ("=== AI/Agents/main/agent.yaml\ntols: []\n", "unknown-key"),
        (CASE.format("Goodbye"), "greets: failed"),
        ("=== .gitignore\nFlows/\n=== Flows/x.py\n", "reads Flows/x.py. Add `!Flows`"),
        (AGENT + "settings: {database: x.db}\n=== x.db\n=== .buildignore\n*.db\n", "x.db is missing"),
        ("=== crm.py\n=== .gitignore\ncrm.py\n" + CRM, "crm.py"),
        ("=== crm.py\nimport gone\n" + CRM, "crm could not be started"),
        ("=== crm.py\nopen('Data/rates.csv')\n=== .buildignore\nData/\n" + CRM, "FileNotFoundError"),
        (PAYS.format("from os import nothing"), "pay.py cannot be imported. Flows/pay.py:1: ImportError"),
        (PAYS.format("import base") + "=== Flows/base.py\n\n{}['NOPE']\n", "Flows/base.py:2: KeyError: 'NOPE'"),
        ("=== crm.py\nimport mcp\n" + CRM, "crm.py imports `mcp`. Add `mcp=="),
        (PAYS.format("open('Data/rates.csv').close()") + "=== .buildignore\nData/\n", "FileNotFoundError"),
        (f"=== {MANIFEST.upper()}\n", "manifest"),
    ],
)
async def test_a_project_that_cannot_be_served_is_refused_with_the_reason(root, output, files, named):
    write_files(root, files)
    assert named in await refusal(root, output)


async def test_an_mcp_server_is_started_with_the_node_packages_that_are_not_shipped(root, output):
    write_files(root, f"{CRM}=== package.json\n{{}}\n=== node_modules/tool/index.js\n")
    text = Path(mcp_server.__file__).read_text("utf-8")
    (root / "crm.py").write_text(f"open('node_modules/tool/index.js').close()\n{text}", "utf-8")
    (root / "requirements.txt").write_text("mcp\n")
    reports = []
    assert await names(root, output, on_progress=reports.append) == SHIPPED | {"crm.py", "package.json"}
    assert BuildProgress("starting servers", name="crm") in reports


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ("[python, crm.py], env: {KEY: '${CRM_IN_PRODUCTION}'}", "CRM_IN_PRODUCTION is not set here"),
        ("[made-up-launcher, crm.py]", "made-up-launcher is not installed here"),
        ("[python, crm.py, 'ABSENT']", "there is no ABSENT here"),
    ],
)
def test_an_mcp_server_that_needs_another_machine_is_named_and_not_started(root, output, capsys, server, reason):
    server, reason = (text.replace("ABSENT", str(root.parent / "absent.db")) for text in (server, reason))
    write_files(root, "=== crm.py\nraise SystemExit(1)\n" + CRM.replace("[python, crm.py]", server))
    assert main(["build", str(root), "-o", str(output)]) == 0
    assert f"The MCP server `crm` was not started, because {reason}." in capsys.readouterr().err


async def test_an_mcp_tool_that_its_server_lacks_is_refused(root, output):
    write_files(root, f"{CRM}tools: [MCP__crm__about, MCP__crm__abuot, MCP__crm__m*]\n=== requirements.txt\nmcp\n")
    shutil.copyfile(mcp_server.__file__, root / "crm.py")
    (reason,) = (await refusal(root, output)).splitlines()[1:]
    assert "agent.yaml: main lists MCP__crm__abuot" in reason and "Did you mean MCP__crm__about?" in reason


def test_a_scripted_model_is_named_when_the_real_one_is_not_shipped(root, output, capsys):
    real = "llm_interfaces: {default: {model: openai/big}}\n"
    write_files(root, f"=== studio.local.yaml\n{real}")
    assert main(["build", str(root), "-o", str(output)]) == 0
    assert "script.yaml has its replies. Yours, openai/big, is in studio.local.yaml" in capsys.readouterr().err
    write_files(root, f"=== studio.yaml\n{real}")
    assert main(["build", str(root), "-o", str(output)]) == 0
    assert "script.yaml" not in capsys.readouterr().err


async def test_tests_run_in_a_project_of_several_data_products(root, output):
    write_files(root, CASE.format("Hello"))
    (root / "shop").mkdir()
    (root / "AI").rename(root / "shop/AI")
    assert (await build(root, output)).tests == 1


async def test_a_model_that_only_the_local_file_has_needs_the_servers_config(root, output, tmp_path):
    (root / "studio.yaml").rename(root / "studio.local.yaml")
    assert "where it is served" in await refusal(root, output)
    config = shutil.copyfile(root / "studio.local.yaml", tmp_path / "production.yaml")
    assert await names(root, output, config_file=config) == SHIPPED - {"studio.yaml"}


async def test_a_database_is_not_shipped_without_its_latest_changes(root, output):
    with closing(sqlite3.connect(root / "Data/live.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
        assert "live.db-wal" in await refusal(root, output)
    assert await names(root, output) == SHIPPED | {"Data/live.db"}


async def test_a_file_that_is_no_archive_is_not_replaced(root):
    with pytest.raises(StudioError, match="not replaced"):
        await build(root, root / "studio.yaml")


@pytest.mark.parametrize("stage", ["validating", "packing", "warning", "testing"])
async def test_a_cancelled_build_leaves_nothing(root, output, stage):
    write_files(root, CASE.format("Hello"))
    building = asyncio.create_task(
        build(root, output, on_progress=lambda now: now.stage == stage and building.cancel())
    )
    with pytest.raises(asyncio.CancelledError):
        await building
    assert not list(output.parent.iterdir())


async def test_a_full_disk_names_the_archive_and_keeps_the_old_one(root, output, monkeypatch):
    def full(descriptor):
        if any(output.parent.glob(".*.tmp")):
            raise OSError(errno.ENOSPC, "No space left on device")

    await build(root, output)
    before = output.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space left.*{output.name}"):
        await build(root, output)
    assert list(output.parent.iterdir()) == [output]
    assert output.read_bytes() == before


async def test_progress_is_reported(root, output):
    write_files(root, CASE.format("Hello"))
    reports = []
    assert (await build(root, output, on_progress=reports.append)).tests == 1
    assert list(dict.fromkeys(report.stage for report in reports)) == ["validating", "packing", "warning", "testing"]
    assert reports[-1].done == 1
    assert reports[-1].total == 1


async def test_a_chat_goes_on_after_a_redeploy(harness, output):
    harness.provider.respond = lambda request: f"{request.system.split()[0]} {len(request.messages)}"
    chat_id = None
    for prompt, answer in (("One", "One 2"), ("Two", "Two 4")):
        harness.write(f"=== AI/Agents/main/agent.yaml\nsystem_prompt: {prompt}\n")
        assert harness.cli("build", "-o", str(output)).returncode == 0
        async with serve_process(output) as (_, caller):
            done = (await caller.turn(chat_id=chat_id))[-1]
        assert done["answer"] == answer
        chat_id = done["chat_id"]
    harness.root = output.with_name("app-served")
    assert "Two 4" in harness.cli("trace").stdout


async def test_the_tests_run_on_what_is_shipped(root, output, capsys):
    write_files(root, CASE.format("Hello") + "=== AI/Agents/main/Subagents/aide.yaml\ndescription: Helps.\n")
    write_files(root, "=== AI/Agents/draft/agent.yaml\n" + CASE.format("Goodbye").replace("main", "draft"))
    assert (await run_tests(root, names=["main/greets"], record=True))[0].recorded
    write_files(root, "=== .buildignore\ndraft/\n")
    assert (await build(root, output)).tests == 1
    write_files(root, "=== .buildignore\ndraft/\naide.yaml\n")
    assert "because 1 test is stale:\n  main/greets: stale" in await refusal(root, output)
    output.unlink()
    assert await asyncio.to_thread(main, ["build", str(root), "-o", str(output)]) == 1
    printed = capsys.readouterr().err
    assert "which lack AI/Agents/draft/" in printed and "aide.yaml" in printed and "local" not in printed
    assert "`studio test --record --case main/greets`" in printed


async def test_flows_are_imported_with_the_projects_keys_and_packages(root, output):
    write_files(root, PAYS.format("import os, made_up_tool\nos.environ['BRANCH']") + "=== .env\nBRANCH=North\n")
    (make_venv(root) / "made_up_tool.py").touch()
    assert "Add `made-up-tool` to requirements.txt" in await refusal(root, output)
    write_files(root, "=== requirements.txt\nmade_up_tool\n")
    assert await names(root, output) == SHIPPED | {"Flows/pay.py"}
    assert (root / SITE / "made_up_tool.py").exists() and (root / ".env").exists()


@pytest.mark.parametrize(
    ("files", "listed", "is_enough"),
    [
        ("=== Flows/x.py\ndef _late():\n    import soup.bowl", "other\n# nice-soup", False),
        ("=== crm.py\nimport near\n=== near.py\nfrom soup import bowl\n" + CRM, "", False),
        ("=== Flows/x.py\nimport soup", "kitchen", False),
        ("=== Flows/x.py\nimport soup", "kitchen[hot]>=1", True),
        ("=== Flows/x.py\nimport soup, json", "Nice.Soup==4.1  # pinned\r", True),
        ("=== Flows/x.py\nimport soup\n=== more.txt\nnice-soup", "-r more.txt", True),
        ("=== Flows/x.py\ntry:\n    import soup\nexcept ImportError:\n    pass", "", True),
    ],
)
async def test_an_imported_package_must_be_required(root, output, files, listed, is_enough):
    write_files(
        root,
        f"=== {SITE}/soup/__init__.py\n=== {SITE}/nice_soup-4.1.dist-info/RECORD\nsoup/__init__.py,,\n"
        f"=== {SITE}/nice_soup-4.1.dist-info/METADATA\nName: nice_soup\nVersion: 4.1\n"
        f"=== {SITE}/kitchen-1.dist-info/METADATA\nName: kitchen\nRequires-Dist: nice-soup; extra == 'hot'\n"
        f"=== requirements.txt\n\ufeff{listed}\n{files}\n",
    )
    if is_enough:
        assert "Flows/x.py" in await names(root, output)
    else:
        assert "imports `soup`. Add `nice-soup==4.1` to requirements.txt" in await refusal(root, output)


def test_a_killed_build_leaves_nothing_beside_the_archive_and_the_next_clears_up(root, output, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "studio", "build", root, "-o", output]
    for code, status, files, leftovers in ((f"import os; {KILL_STUDIO}", -9, [], 1), ("", 0, [output], 0)):
        write_files(root, PAYS.format(code))
        ended = subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)}, capture_output=True, check=False)
        assert ended.returncode == status
        assert list(output.parent.iterdir()) == files
        assert len(list(scratch.glob("studio-build-*"))) == leftovers
