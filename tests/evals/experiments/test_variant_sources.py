"""Variants from a config file, a folder, a git revision and edits."""

import shutil
import subprocess

import pytest

from studio.analysis.edits.changes import Change, CreateFile, DeleteFile, MoveFile, apply_change
from studio.analysis.edits.variants import change_of, variant_of
from studio.errors import StudioError
from studio.evals.experiments.runner import run_experiment
from studio.evals.experiments.variants import variant_from
from studio.project.loading.loader import ProjectLoader
from studio.traces.experiments.records import Plan, Variant
from tests.support.harness import echo
from tests.support.provider import call

MAIN = "AI/Agents/main/agent.yaml"


def with_rate_tool(lab):
    lab.harness.agents(main="tools: [rate: {read_only: true}]")
    lab.harness.flows('def rate() -> str:\n    """Give the rate."""\n    return "old " + open("rate.txt").read()\n')
    (lab.root / "rate.txt").write_text("5%")
    lab.suite.case("message: Rate?\nexpect: {contains: old 5%}")
    (lab.suite.folder / "rows.csv").unlink()
    lab.respond(main=[call("rate"), echo])


async def test_a_config_file_replaces_the_models(lab):
    lab.small_config()
    _, small = (await lab.run(variant_from("small", "small.yaml", lab.root))).scores
    assert (small.passed, small.models) == (8, ["openai/small"])


async def test_another_folder_is_asked_the_projects_own_rows(lab, tmp_path_factory):
    other = tmp_path_factory.mktemp("other") / "copy"
    shutil.copytree(lab.root, other, ignore=shutil.ignore_patterns("Evals"))
    lab.sharpen()
    _, old = (await lab.run(variant_from("old", str(other), lab.root))).scores
    assert (old.passed, old.total, old.verdict) == (2, 8, "worse")


async def test_a_revision_runs_its_own_flows_with_the_files_that_git_ignores(lab):
    with_rate_tool(lab)
    (lab.root / ".gitignore").write_text("rate.txt\n")
    commit = lab.commit()
    lab.suite.edit("Flows/flows.py", "old ", "new ")
    experiment = await lab.run(variant_from("old", "HEAD", lab.root))
    assert [score.passed for score in experiment.scores] == [0, 1]
    assert [(one.revision, one.modified) for one in experiment.variants] == [(commit, True), (commit, False)]
    status = subprocess.run(["git", "status", "--porcelain"], cwd=lab.root, capture_output=True, text=True).stdout
    assert status == " M Flows/flows.py\n"
    assert not list(lab.root.glob(".studio/experiments/*/copies"))


async def test_a_revision_of_a_project_below_the_top_of_its_repository(lab, tmp_path_factory):
    top = tmp_path_factory.mktemp("repository")
    lab.root = lab.suite.root = shutil.copytree(lab.root, top / "agents")
    lab.commit(top)
    lab.sharpen()
    assert [score.passed for score in (await lab.run(variant_from("old", "HEAD", lab.root))).scores] == [8, 2]


async def test_edits_are_tried_without_being_written_and_can_be_applied_later(lab):
    before = (lab.root / MAIN).read_text()
    experiment = await lab.run(lab.sharp())
    assert (lab.root / MAIN).read_text() == before
    apply_change(lab.root, change_of(lab.results(experiment).experiment.variants[1].variant))
    assert (lab.root / MAIN).read_text() == before.replace("prompt: main", "prompt: main sharp")


async def test_edits_of_a_file_that_has_changed_since_are_refused(lab):
    variant = lab.sharp()
    lab.suite.edit(MAIN, "About", "All about")
    with pytest.raises(StudioError, match="has changed"):
        await lab.run(variant)
    with pytest.raises(StudioError, match="has changed"):
        apply_change(lab.root, change_of(variant))


async def test_an_edited_flow_runs_as_edited(lab):
    with_rate_tool(lab)
    experiment = await lab.run(lab.edited("new", "Flows/flows.py", "old ", "new "))
    assert [score.passed for score in experiment.scores] == [1, 0]


async def test_a_copied_variant_sees_the_data_that_flows_keep_beside_the_history(lab):
    with_rate_tool(lab)
    lab.suite.edit("Flows/flows.py", "rate.txt", ".studio/rate.txt")
    lab.commit()
    (lab.root / ".studio").mkdir(exist_ok=True)
    (lab.root / ".studio/rate.txt").write_text("5%")
    variants = variant_from("old", "HEAD", lab.root), lab.edited("new", "Flows/flows.py", "Give", "Tell")
    assert [score.passed for score in (await lab.run(*variants)).scores] == [1, 1, 1]


async def test_edits_may_create_move_and_delete_files(lab):
    folder = "AI/Agents/main/Subagents"
    edits = (
        DeleteFile(f"{folder}/cards.yaml"),
        CreateFile(f"{folder}/new.yaml", "description: New\nsystem_prompt: loans\n"),
        MoveFile(f"{folder}/new.yaml", f"{folder}/cards.yaml"),
    )
    experiment = await lab.run(variant_of("swap", ProjectLoader(lab.root).load(), Change("Swap", edits)))
    assert "Loan" in lab.results(experiment).shown_cell(0, 1).answer


async def test_unsaved_text_is_part_of_the_current_project(lab):
    text = (lab.root / MAIN).read_text().replace("prompt: main", "prompt: main sharp")
    assert (await run_experiment(lab.root, Plan(), buffers={MAIN: text})).scores[0].passed == 8


async def test_a_variant_cannot_change_its_own_checks(lab):
    lab.harness.flows("def Strict(answer):\n    return False\n")
    lab.suite.case('dataset: rows.csv\nmessage: "{question}"\nexpect: {check: Strict}')
    assert (await lab.run(lab.edited("lax", "Flows/flows.py", "False", "True"))).scores[1].passed == 0


@pytest.mark.parametrize("text", ["llm_interfaces: [", "llm_interface:\n  default: {model: openai/x}\n"])
async def test_a_broken_config_is_refused_before_any_request(lab, text):
    (lab.root / "bad.yaml").write_text(text)
    with pytest.raises(StudioError, match=r"(?s)variant bad cannot run.*bad\.yaml"):
        await lab.run(variant_from("bad", "bad.yaml", lab.root))
    assert lab.provider.requests == []


@pytest.mark.parametrize("source", ["nothing.yaml", "--all", ""])
def test_an_unknown_source_is_refused(lab, source):
    lab.commit()
    with pytest.raises(StudioError, match="no file, no folder and no git revision"):
        variant_from("old", source, lab.root)


async def test_a_variant_cannot_be_called_current(lab):
    with pytest.raises(StudioError, match="already a variant called current"):
        await lab.run(Variant("current", "folder", str(lab.root)))
