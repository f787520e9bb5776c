"""A test with `skip` is not run, so its Problems do not keep a project from being built."""

import pytest

from studio.build.builder import build
from studio.build.preflight import NotReady
from tests.support.files import write_files

EVALS = "AI/Agents/main/Evals"
PROJECT = f"""
=== studio.yaml
llm_interfaces: {{default: {{script: script.yaml}}}}
=== script.yaml
rules: [{{reply: Hello}}]
=== AI/Agents/main/agent.yaml
system_prompt: Be kind.
=== {EVALS}/later.yaml
skip: Not yet
dataset: rows.csv
message: "{{question}}"
expect: {{went_to: nobody}}
=== {EVALS}/rows.csv
id,question
a,One
a,Two
"""


async def test_the_errors_of_a_skipped_test_do_not_block_a_build(tmp_path):
    root = write_files(tmp_path / "team", PROJECT)
    assert (await build(root, tmp_path / "team.zip")).tests == 0


async def test_an_error_in_a_data_set_that_another_test_uses_blocks_a_build(tmp_path):
    root = write_files(
        tmp_path / "team", PROJECT + f'=== {EVALS}/now.yaml\ndataset: rows.csv\nmessage: "{{question}}"\n'
    )
    with pytest.raises(NotReady, match="also has the id"):
        await build(root, tmp_path / "team.zip")
