import json
import re

import pytest

from studio.analysis.edits.create import examples, new_project
from studio.cli import main
from studio.project.schema.fields import AGENT
from tests.support.provider import call
from tests.test_docs import Reader


def guide_of(root):
    return (root / "AGENTS.md").read_text("utf-8")


def key_rows(root):
    rows = re.findall(r"^\| (.+) \| `(\w+)` \| (.+) \|$", guide_of(root).partition("|---|---|---|")[2], re.MULTILINE)
    return {place: (kind, re.findall(r"`(\w+)`", names)) for place, kind, names in rows}


@pytest.mark.parametrize("example", examples())
def test_a_copy_of_an_example_gets_the_same_guide(tmp_path, example):
    assert guide_of(new_project(tmp_path / "copy", example)) == guide_of(new_project(tmp_path / "empty"))


def test_every_example_and_command_of_the_guide_works(tmp_path, provider):
    root = new_project(tmp_path / "project")
    (root / "studio.local.yaml").write_text(
        f"llm_interfaces:\n  default: {{model: openai/fake, api_base: '{provider.url}'}}\n"
    )
    provider.respond = lambda request: f"You ordered {request.results[0]}" if request.results else [call("listOrders")]
    reader = Reader(root)
    reader.follow_all(guide_of(root))
    assert 'You ordered ["lamp"' in reader.transcript
    assert "1 passed" in reader.output
    assert (root / "shop/AI/Agents/desk/Subagents/returns.yaml").is_file()


def test_the_guide_lists_the_keys_that_the_schemas_describe(tmp_path, capsys):
    rows = key_rows(new_project(tmp_path / "project"))
    assert rows["An agent"][1] == list(AGENT.keys)
    for kind, names in rows.values():
        assert main(["schema", kind]) == 0
        schema = json.dumps(json.loads(capsys.readouterr().out))
        assert [name for name in names if f'"{name}": {{' not in schema] == []
