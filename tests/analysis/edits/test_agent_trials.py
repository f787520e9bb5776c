"""The edits that a variant makes to agents."""

from studio.analysis.edits.agent_trials import change_for_trials, trial_of
from studio.analysis.edits.variants import variant_of
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files

FILES = """
=== studio.yaml
llm_interfaces: {default: {model: openai/a}, small: {model: openai/b}}
=== AI/Agents/lead/agent.yaml
description: Leads  # ours
system_prompt_file: prompt.md
=== AI/Agents/lead/prompt.md
Lead.
"""


def test_a_prompt_is_changed_in_its_file_and_a_model_in_the_agent(tmp_path):
    project = ProjectLoader(write_files(tmp_path, FILES)).load()
    trial = trial_of(project, "lead")._replace(prompt="Lead well.\n", model="small")
    variant = variant_of("v", project, change_for_trials(project, {"lead": trial}))
    texts = {edit.path: edit.after for edit in variant.edits}
    assert texts == {
        "AI/Agents/lead/agent.yaml": (
            "description: Leads  # ours\nsystem_prompt_file: prompt.md\nsettings:\n  llm_interface: small\n"
        ),
        "AI/Agents/lead/prompt.md": "Lead well.\n",
    }
    assert trial_of(project, "lead", texts) == trial
