import random

from studio.analysis.diagnostics import check
from studio.analysis.ide.all_files import AllFiles
from studio.ui.explorer.outline import ProjectOutline, all_nodes, tip_of
from tests.support.projects import AGENT, SUB, shop

TEXTS = {
    AGENT: ["sub_agents: [support: {lu: crm}]", "sub_agents: [refunds: {enabled: no}, gone]", "a: [b", "tools: [zz]"],
    f"{SUB}/refunds.yaml": ["description: One", "description: Two", ""],
    f"{SUB}/gifts.yaml": ["description: Gifts", None],
    "shop/AI/Agents/desk/Skills/tone.md": ["---\ndescription: Tone\n---\n", None],
    "shop/AI/Agents/desk/References/guide.md": ["No front matter", None],
    "shop/AI/Agents/desk/Evals/a.yaml": ["message: Hello", None],
    "shop/Flows/more.py": ["def a(): ...", "\ndef a(): ...", None],
    "notes.md": ["Notes", None],
}


def shown(outline, project):
    nodes = all_nodes(outline.roots)
    return [
        (node, tip_of(node, project), outline.count(node, "error"), outline.count(node, "warning")) for node in nodes
    ]


def test_an_updated_outline_equals_a_new_one(tmp_path):
    loader = shop(tmp_path)
    chance = random.Random(1)
    outline = ProjectOutline()
    drawn = []
    files = AllFiles(tmp_path)
    for _ in range(200):
        file = tmp_path / (path := chance.choice(list(TEXTS)))
        file.parent.mkdir(exist_ok=True)
        if (text := chance.choice(TEXTS[path])) is None:
            file.unlink(missing_ok=True)
        else:
            file.write_text(text)
        project = loader.load()
        new = ProjectOutline()
        new.follow(project, check(project), files.paths(True))
        if outline.follow(project, check(project), files.paths(False)):
            drawn = shown(outline, project)
        assert drawn == shown(new, project)
