"""What the analyst's edits may and may not change."""

import pytest

from studio.evals.analyst.agent import Refused
from studio.evals.analyst.editing import Replacement, checked_edits
from studio.project.loading.loader import ProjectLoader
from tests.support.analyst import CARDS, EVALS, LOANS, MAIN, TEAM
from tests.support.files import write_files

SKILL = "AI/Agents/main/Skills/tone.md"
MORE = f"""
=== studio.yaml
llm_interfaces:
  default: {{model: openai/main, api_base: 'http://127.0.0.1:9/v1'}}
=== {SKILL}
---
description: Tone
tools: [pay: {{approve: true}}]
---
Be brief.
=== AI/Agents/other/agent.yaml
description: Other
system_prompt: other
=== {EVALS}/one.yaml
message: Hello
=== AI/Agents/main/prompt.md
Hello
"""


@pytest.fixture
def check(tmp_path):
    write_files(tmp_path, TEAM)
    write_files(tmp_path, MORE)
    project = ProjectLoader(tmp_path).load()
    return lambda *replacement: checked_edits(project, None, "main", [Replacement(*replacement)])


@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        (CARDS, "approve: true", "approve: false", "tool block"),
        (CARDS, ", before: Guard", "", "tool block"),
        (CARDS, "  - block: {approve: true, before: Guard}\n", "", "tool block"),
        (CARDS, "  - pay", "  - pay: {approve: false}", "tool pay"),
        (CARDS, "  - pay", "  - pay: {read_only: true}", "tool pay"),
        (SKILL, "pay: {approve: true}", "pay", "tool pay"),
        (LOANS, "tools: []", "hooks: {step_start: Reset}", "`hooks`"),
        (LOANS, "tools: []", "settings: {llm_interface: openai/elsewhere}", "llm_interface"),
        (MAIN, "system_prompt: main", "system_prompt_file: prompt.md", "which files"),
        (LOANS, "tools: []", "tools: [missing]", "has an error"),
        (LOANS, "tools: []", "tools: [", "has an error"),
        (LOANS, "absent", "x", "0 times"),
        (MAIN, "# The front desk", "# A comment", "change nothing"),
        ("Flows/flows.py", "Receipt 7", "x", "no agent, skill or reference"),
        ("studio.yaml", "main", "x", "no agent, skill or reference"),
        (f"{EVALS}/one.yaml", "Hello", "x", "no agent, skill or reference"),
        ("AI/Agents/other/agent.yaml", "Other", "x", "no agent, skill or reference"),
        ("../outside.yaml", "a", "b", "no agent, skill or reference"),
    ],
)
def test_an_edit_is_refused(check, path, old, new, reason):
    with pytest.raises(Refused, match=reason):
        check(path, old, new)


@pytest.mark.parametrize(
    ("path", "old", "new", "caution"),
    [
        (LOANS, "tools: []", "tools: [block]", "loans gains the tool block"),
        (CARDS, "[Never guess]", "[]", "Never guess"),
    ],
)
def test_an_edit_that_lets_an_agent_do_more_has_a_caution(check, path, old, new, caution):
    (found,) = check(path, old, new).cautions
    assert caution in found


@pytest.mark.parametrize(
    "replacement", [(SKILL, "Be brief.", "Be kind."), (CARDS, "  - pay", "  - pay: {approve: true}")]
)
def test_prose_and_a_new_approval_need_no_caution(check, replacement):
    edits = check(*replacement)
    assert ([file.path for file in edits.files], edits.cautions) == ([replacement[0]], [])
