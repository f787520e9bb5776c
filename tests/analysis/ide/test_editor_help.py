import random

import pytest

from studio.analysis.ide.completion import complete
from studio.analysis.ide.navigation import definition, hover, references
from studio.analysis.ide.text_search import search
from studio.errors import StudioError
from tests.support.projects import AGENT, SUB, shop

CASE = "shop/AI/Agents/desk/Evals/one.yaml"
SKILL = "shop/AI/Skills/returns.md"
FLOWS = "shop/Flows/orders.py"


@pytest.fixture
def loader(tmp_path):
    return shop(tmp_path, f"=== {CASE}\nmessage: Hi\nexpect: {{went_to: refunds, called: refund}}\n")


def at(loader, marked, path=AGENT):
    text = marked.replace("‸", "")
    return loader.load({path: text}), path, text, marked.index("‸")


@pytest.mark.parametrize(
    ("marked", "first"),
    [
        ("‸", "description: "),
        ("description: x\nsys‸\ntools: []", "system_prompt: "),
        ("too‸", "tools:\n  - "),
        ("settings:\n  thi‸", "thinking: "),
        ("settings:\n  max_cost: 1\n  thi‸\n  timeout: 2\n", "thinking: "),
        ("settings:\n  thi‸nk: low", "thinking"),
        ("settings: {thinking: ‸", "off"),
        ("settings: {max_cost: 1, llm_interface: ‸}", "default"),
        ("delegate: f‸", "false"),
        ("tools: [query, ‸", "current_datetime"),
        ("tools: ref‸", "[refund]"),
        ('tools:\n- "ref‸', "refund"),
        ("tools:\n  - ref‸: {approve: true}", "refund"),
        ("tools:\n  - refund: {app‸", "approve: "),
        ("tools:\n  - refund:\n      before: G‸\n", "Guard"),
        ("tools:\n  - {na‸}", "name: "),
        ("description: [broken\nskills:\n  - ‸\n", "returns"),
        ("sub_agents:\n  - name: ‸\n    lu: crm\n", "support"),
        ("sub_agents:\n  - name: refunds\n    inv‸", "invoke: "),
        ("sub_agents:\n  - ‸", "refunds"),
        ("mcp_interfaces: [‸]", "files"),
        ("planning:\n  app‸", "approve: "),
        ("spawners:\n  a:\n    model_role: ‸", "default"),
        ("description: 😀\nhooks:\n  step_start: ls‸", "LoadScope"),
        ("system_prompt: |\n  too‸", None),
        ("# too‸", None),
        ("description: too‸", None),
    ],
)
def test_completion_offers_what_may_stand_at_the_cursor(loader, marked, first):
    items = complete(*at(loader, marked)).items
    assert (items[0].insert if items else None) == first


def test_completion_in_other_files_and_its_range(loader):
    found = complete(*at(loader, "---\ntools: [re‸f]\n---\nBody", SKILL))
    assert found.start == 12
    assert found.end == 15
    assert found.items[0].help == "`refund(order: str)`\nPay an order back."
    assert not complete(*at(loader, "---\n---\ntoo‸", SKILL)).items
    assert complete(*at(loader, "llm_interfaces:\n  a:\n    api_b‸", "studio.yaml")).items[0].label == "api_base"
    assert complete(*at(loader, "expect:\n  went_to: r‸", CASE)).items[0].label == "refunds"
    assert "tools" not in [item.label for item in complete(*at(loader, "tools: []\n‸")).items]


def test_editor_help_never_fails_on_broken_text(loader):
    whole = "x-a: &a {b: 1}\ntools:\n  - refund: {before: 'Guard'}\nsettings: {<<: *a}\nsub_agents: [{name: refunds}]\n"
    rng = random.Random(4)
    for _ in range(300):
        cut = sorted(rng.choices(range(len(whole)), k=2))
        text = whole[: cut[0]] + rng.choice(["", "\n", "[", "- ", '"', ": "]) + whole[cut[1] :]
        place = loader.load({AGENT: text}, rescan=False), AGENT, text, rng.randint(0, len(text))
        found = complete(*place)
        assert 0 <= found.start <= place[3] <= found.end <= len(text)
        hover(*place), definition(*place), references(*place)


def test_hover_describes_the_word_at_the_cursor(loader):
    assert hover(*at(loader, "settings:\n  thin‸king: low")).text.endswith("Default: `off`.")
    assert "Pay an order back." in hover(*at(loader, "tools: [ref‸und]")).text
    assert "SELECT" in hover(*at(loader, "tools: [que‸ry]")).text
    assert hover(*at(loader, "description: ref‸und")) is None


@pytest.mark.parametrize(
    ("marked", "place"),
    [
        ("hooks: {step_start: Load‸Scope}", (FLOWS, 3, 5)),
        ("a: [\ntools:\n- LU__shop__x\n- ref‸und", (FLOWS, 1, 5)),
        ("tools: [LU__sh‸op__refund]", (FLOWS, 1, 5)),
        ("skills: [‸returns]", (SKILL, 1, 1)),
        ("sub_agents: [{name: support‸, lu: crm}]", ("crm/AI/Agents/support/agent.yaml", 1, 1)),
        ("settings: {llm_interface: de‸fault}", ("studio.yaml", 2, 3)),
    ],
)
def test_definition_finds_where_a_name_is_defined(loader, marked, place):
    found = definition(*at(loader, marked))
    assert (found.path, found.line, found.column) == place


def test_references_from_a_use_and_from_a_definition(loader):
    project, *place = at(loader, "tools: [ref‸und]\nsub_agents: [refunds]\n")
    found = references(project, *place)
    assert [(one.path, one.line) for one in found] == [(CASE, 2), (AGENT, 1)]
    assert references(project, FLOWS, project.sources[FLOWS].text, 6) == found
    found = references(project, f"{SUB}/refunds.yaml", "description: Refunds\n", 0)
    assert [(one.path, one.line) for one in found] == [(CASE, 2), (AGENT, 2)]


def test_search_finds_text_in_the_project(loader):
    project = loader.load({AGENT: "description: Café (REFUND)\n"})
    assert [(one.path, one.column) for one in search(project, "(refund").found] == [(AGENT, 19)]
    assert len(search(project, "CAFÉ").found) == 1
    assert len(search(project, "refund", case=True, word=True).found) == 2
    assert search(project, "re.und", regex=True, limit=2).more
    with pytest.raises(StudioError, match="regular expression"):
        search(project, "(", regex=True)


def test_search_covers_other_text_files_but_no_keys(loader):
    root = loader.root
    for path in ("README.md", "notes/a.txt", ".env", "venv/lib.py", "venv/pyvenv.cfg", "Evals/a.recording.json"):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text("A_HERON=1\n")
    (root / "data.db").write_bytes(b"heron\0")
    (root / "keys.txt").symlink_to(".env")
    assert [one.path for one in search(loader.load(), "heron").found] == ["README.md", "notes/a.txt"]
    assert [one.path for one in search(loader.load(), "heron", {"README.md": ""}).found] == ["notes/a.txt"]
