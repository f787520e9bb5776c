import pytest

from studio.agents.prompt import split_prompt

OWN = "Help.\n\n## Planning\nThink first."
RULES = "## Constraints\n- Be brief."


@pytest.mark.parametrize(
    ("system", "authored", "parts"),
    [
        (OWN, f"{OWN}\n", [(None, OWN)]),
        (f"{OWN}\n\n{RULES}", OWN, [(None, OWN), ("Constraints", RULES)]),
        (f"Help.\n\n{RULES}", "Edited since.", [(None, "Help."), ("Constraints", RULES)]),
        (RULES, "", [("Constraints", RULES)]),
    ],
)
def test_the_runtime_s_sections_are_told_from_the_author_s(system, authored, parts):
    assert split_prompt(system, authored) == parts
