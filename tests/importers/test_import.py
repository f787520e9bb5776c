import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from studio.cli import main
from studio.errors import StudioError
from studio.importers import import_project
from studio.project.loading.loader import ProjectLoader
from studio.util import user_state

SMALL = "=== a.yaml\nname: a\nmodel: gemini-2.5-pro\ninstruction: |\n  Grüß\n  dich\nodd: 1\n"
SHAPED = "sk-" + "planted0" * 4


def test_the_command_prints_and_keeps_the_report(tmp_path, capsys):
    (source := tmp_path / "a.yaml").write_text("name: a\ninstruction: Hi\nmodel: gemini-2.5-pro\nodd: 1\n")
    assert main(["import", str(source), str(new := tmp_path / "new")]) == 0
    assert capsys.readouterr().out.startswith("a.yaml:4: left out: `odd`")
    assert "- `a.yaml:4` `odd`" in (new / "import-report.md").read_text("utf-8")
    assert (new / "team/AI/Agents/a/agent.yaml").read_text() == "system_prompt: Hi\ntools: []\ncopies: false\n"
    assert not user_state.is_trusted(new)
    assert main(["validate", str(new)]) == 0
    assert main(["import", str(source), str(new)]) == 2
    assert "is not empty" in capsys.readouterr().err


def test_earlier_trust_in_the_folder_is_not_inherited(run_import, tmp_path):
    user_state.trust_project(tmp_path / "new")
    run_import(SMALL)
    assert not user_state.is_trusted(tmp_path / "new")


def test_a_full_disk_leaves_nothing(run_import, tmp_path, monkeypatch):
    def opened(path, *arguments, real=Path.open, **options):
        if path.name == "import-report.md":
            raise OSError(28, "No space left on device", str(path))
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", opened)
    with pytest.raises(StudioError, match="No space"):
        run_import(SMALL, into="deep/new")
    assert not [*tmp_path.glob("deep"), *tmp_path.glob(".studio-*")]


def test_an_empty_folder_gets_the_same_files_as_a_new_one(run_import, tmp_path):
    (tmp_path / "empty").mkdir()
    assert run_import(SMALL, into="empty").texts() == run_import(SMALL, into="deep/new").texts()
    names = {path.name for path in (tmp_path / "empty").iterdir()}
    assert names == {".gitignore", "AGENTS.md", "import-report.md", "studio.yaml", "team"} and not list(
        tmp_path.glob(".studio-*")
    )


def test_a_project_that_would_have_an_error_is_not_written(run_import, tmp_path, monkeypatch):
    files = {"team/AI/Agents/a/agent.yaml": "tols: []"}
    monkeypatch.setattr("studio.importers.project_files", lambda draft: (files, ("a",)))
    with pytest.raises(StudioError, match=r"would have an error: .*`tols`"):
        run_import(SMALL)
    assert not [*tmp_path.glob("new"), *tmp_path.glob(".studio-*")]


def test_bom_and_crlf_make_no_difference(run_import):
    windows = "=== a.yaml\n\ufeff" + SMALL.partition("\n")[2].replace("\n", "\r\n")
    assert run_import(SMALL).texts() == run_import(windows, into="other").texts()


def test_paths_and_links_do_not_leave_the_source(run_import, tmp_path):
    (outside := tmp_path / "outside.yaml").write_text("name: outsider\ninstruction: private\n")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/link.yaml").symlink_to(outside)
    paths = [{"config_path": path} for path in ("../outside.yaml", str(outside), "link.yaml")]
    new = run_import(f"{SMALL}sub_agents: {json.dumps(paths)}\n")
    assert new.report.agents == ("a",)
    assert len(new.noted("outside the source")) == 4


def test_no_written_key_reaches_the_project_or_the_report(run_import):
    new = run_import(f"""
        === t.yaml
        models:
          m: {{provider: openai, model: m, token_key: planted-1, base_url: "https://me:planted2@llm.example/v1"}}
        agents:
          root:
            model: m
            instruction: Log in with {SHAPED} or planted3.
            {SHAPED}: 1
            toolsets:
              - type: mcp
                command: npx
                args: [-y, "@shop/notes-mcp", --api-key, planted4, --token=planted5, "db://me:planted6@db.example/x"]
                env:
                  NOTES_TOKEN: planted3
                  HEADERS: '{{"Authorization": "Bearer planted7"}}'
                  OTHER_TOKEN: ${{env.MINE}}
                  LEVEL: debug
              - type: mcp
                remote:
                  url: https://crm.example/{"planted8" * 4}/mcp?apiKey=planted9&v=2
                  headers: {{Authorization: Bearer planted10, X-Api-Key: planted11}}
    """)
    assert "planted" not in str(new.texts()) + str(new.report.notes)
    notes, crm = new.config.mcp_interfaces["notes"], new.config.mcp_interfaces["crm"]
    assert notes.command[:5] == ("npx", "-y", "@shop/notes-mcp", "--api-key", "${NOTES_API_KEY}")
    assert notes.env["OTHER_TOKEN"] == "${MINE}"
    assert notes.env["LEVEL"] == "debug"
    assert crm.url == "https://crm.example/${CRM_KEY}/mcp?apiKey=${CRM_KEY_2}&v=2"
    assert crm.headers["Authorization"] == "Bearer ${CRM_AUTHORIZATION}"
    assert new.model("root").api_base.endswith(".invalid")
    assert new["root"].system_prompt == "Log in with KEY_REMOVED or KEY_REMOVED."
    assert "t.yaml:6 left out" in new.noted("KEY_REMOVED` stands")


@settings(max_examples=30)
@given(st.lists(st.text(max_size=70), min_size=1, max_size=4, unique=True), st.text("a \n\t\r#:'\"é\u2028😀"))
@example(["con", "Task", "task", "../x", "Skills", "Evals", "agent", "References", "venv", "Flows", "AI"], " a\nb\n\n")
@example(["root", "current_datetime", "SubAgent", "agents", "日本", "a" * 70, "a" * 71], "a\n \nb\n")
def test_any_names_and_prompts_survive(names, prompt):
    agents = {name: {"model": "openai/m", "instruction": prompt} for name in names}
    agents[names[0]]["sub_agents"] = names[1:]
    with tempfile.TemporaryDirectory() as scratch:
        text = json.dumps({"agents": agents}, ensure_ascii=False, indent=1)
        escaped = "".join(sign if sign.isascii() and sign != "\x7f" else f"\\U{ord(sign):08X}" for sign in text)
        (source := Path(scratch, "t.yaml")).write_text(escaped)
        import_project(source, Path(scratch, "new"))
        found = ProjectLoader(Path(scratch, "new")).load().team.agents.values()
    assert [agent.system_prompt for agent in found] == [prompt] * len(names)
