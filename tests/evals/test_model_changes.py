"""A recording stands only for the models that gave its replies."""

import pytest

from studio.build.builder import build
from studio.build.preflight import NotReady
from studio.errors import StudioError
from studio.evals.runner import run_tests
from studio.evals.saving import preview_case
from tests.evals.test_authored import FORMATS, team
from tests.evals.test_stored_formats import root  # noqa: F401 (a fixture)
from tests.support.files import write_files
from tests.support.provider import fail

SCRIPTED = "=== studio.yaml\nllm_interfaces: {default: {script: s.yaml}}\n=== s.yaml\nrules: [reply: Hi]"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@FORMATS
async def test_every_use_of_a_changed_model_is_stale_and_names_both(tmp_path, version):
    edit(team(tmp_path, version) / "studio.yaml", "openai/small", "openai/tiny")
    change = "was recorded on openai/small, and `small` now names openai/tiny."
    assert {result.name: result.failures for result in await run_tests(tmp_path) if result.status != "passed"} == {
        "long/compaction": [f"The compaction in long {change}"],
        "router/hand-offs": [f"worker {change}", f"plain {change}"],
    }


async def test_another_judge_is_stale(root):  # noqa: F811
    edit(root / "AI/Agents/main/Evals/one.yaml", "inputs:", "judge_model: openai/strict\ninputs:")
    (result,) = await run_tests(root)
    assert result.status == "stale"
    assert result.failures == ["The judge was recorded on openai/main, and it now uses openai/strict."]


@pytest.mark.parametrize("config", [SCRIPTED, "=== studio.yaml\nredact: []\n"], ids=["scripted", "absent"])
async def test_an_interface_without_a_real_model_still_replays(root, config):  # noqa: F811
    (result,) = await run_tests(write_files(root, config))
    assert (result.status, result.failures) == ("passed", [])


async def test_a_live_run_still_needs_its_interface(root):  # noqa: F811
    (result,) = await run_tests(write_files(root, "=== studio.yaml\nredact: []\n"), live=True)
    assert result.status == "error"
    assert "There is no model interface `default`" in result.failures[0]


async def test_a_scripts_recording_replays_once_a_model_is_connected(suite):
    suite.harness.write(SCRIPTED)
    await suite.record("message: Hi")
    suite.harness.configure()
    await suite.replays()


async def test_a_build_for_another_model_is_refused(root, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("out")
    assert (await build(root, folder / "same.zip")).tests == 1
    (folder / "prod.yaml").write_text("llm_interfaces: {default: {model: openai/other}}")
    with pytest.raises(NotReady, match="was recorded on openai/main, and `default` now names openai/other"):
        await build(root, folder / "other.zip", config_file=folder / "prod.yaml")
    assert not (folder / "other.zip").exists()


async def test_the_old_model_as_a_fallback_does_not_vouch_for_the_new_one(root):  # noqa: F811
    config = "llm_interfaces: {default: {model: openai/new, fallback: [old]}, old: {model: openai/main}}"
    (result,) = await run_tests(write_files(root, f"=== studio.yaml\n{config}"))
    assert result.status == "stale"
    assert "now names openai/new" in result.failures[0]


async def test_a_fallbacks_reply_stands_while_both_models_do(suite):
    suite.harness.configure(default=", fallback: [small]")
    verdict = '{"pass": true}'
    suite.harness.provider.respond = lambda request: fail(400) if request.body["model"] == "main" else verdict
    for case, subject in (("message: Hi", "main"), ("message: Hi\nexpect: {judge: Is kind}", "The judge")):
        await suite.record(case)
        for old, new, change in (
            ("openai/main", "openai/new", "openai/main, and `default` now names openai/new."),
            (
                "openai/small",
                "openai/tiny",
                "openai/small as a fallback of openai/main, which `default` now lacks.",
            ),
        ):
            suite.edit("studio.yaml", old, new)
            assert (await suite.run()).failures == [f"{subject} was recorded on {change}"]
            suite.edit("studio.yaml", new, old)


async def test_a_model_that_is_named_by_a_path_is_the_same_once_masked(suite):
    suite.edit("studio.yaml", "openai/main", f"openai/{suite.root}/main.gguf")
    suite.harness.respond(main="Hi")
    await suite.record("message: Hi")
    assert str(suite.root) not in suite.recording.read_text()


async def test_a_chat_with_another_model_is_not_saved(suite):
    suite.harness.respond(main="Hi")
    done = await suite.harness.run()
    suite.edit("studio.yaml", "openai/main", "openai/new")
    with pytest.raises(StudioError, match="recorded on openai/main"):
        await preview_case(suite.root, done.trace_id, "one")
