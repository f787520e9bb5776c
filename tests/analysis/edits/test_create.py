from studio.analysis.edits import create
from studio.analysis.edits.changes import apply_change
from studio.project.loading.loader import ProjectLoader


def test_a_new_reference_can_be_searched_at_once(tmp_path):
    create.new_project(root := tmp_path / "shop")
    loader = ProjectLoader(root)
    for name in ("prices", "hours"):
        apply_change(root, create.new_reference(loader.load(), "assistant", name))
    agent = loader.load().find_agent("assistant")
    assert agent.search_reference is not None
    assert len(agent.references) == 2
