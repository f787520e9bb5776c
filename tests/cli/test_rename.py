import pytest

from studio.analysis.diagnostics import check
from studio.cli import main
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files

DESK = "shop/AI/Agents/desk/agent.yaml"
FLOWS = "shop/Flows/orders.py"
FILES = f'''
=== studio.yaml
llm_interfaces:
  default: {{model: openai/a, api_base: "http://127.0.0.1:9"}}
  cheap: {{model: openai/b, api_base: "http://127.0.0.1:9"}}
mcp_interfaces:
  books: {{url: "http://127.0.0.1:9"}}
=== {DESK}
description: Front desk
system_prompt_file: prompt.md
tools: [refund, find]
hooks: {{pre_tool_call: guard}}
skills: [manners]
mcp_interfaces: [books]
spawners: {{scout: {{}}}}
sub_agents: [{{name: courier, lu: post}}]
settings: {{llm_interface: cheap}}
=== shop/AI/Agents/desk/prompt.md
Call refund when asked.
=== shop/AI/Skills/manners.md
---
description: How to greet
---
Say hello.
=== {FLOWS}
def refund() -> str:
    """Pay back."""


def find() -> str:
    """Find an order."""


def guard(tool_name: str) -> None:
    assert tool_name != "refund"
=== post/Flows/parcels.py
def find() -> str:
    """Find a parcel."""
=== post/AI/Agents/courier/agent.yaml
description: Tracks parcels
system_prompt: Track it.
'''


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path, FILES)


def texts(root):
    return {file: file.read_text() for file in root.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("kind", "old", "new", "follows"),
    [
        ("agent", "courier", "rider", "name: rider"),
        ("flow", "refund", "repay", "[repay, find]"),
        ("flow", "shop/find", "seek", "[refund, seek]"),
        ("skill", "manners", "tone", "[tone]"),
        ("product", "post", "mail", "lu: mail"),
        ("model", "cheap", "small", "llm_interface: small"),
        ("mcp", "books", "ledger", "[ledger]"),
        ("spawner", "desk/scout", "runner", "{runner: {}}"),
        ("file", ".\\shop\\AI\\Agents\\desk\\prompt.md", "brief.md", "file: brief.md"),
    ],
)
def test_every_kind_is_renamed_with_its_references(root, kind, old, new, follows):
    before = texts(root)
    words = ["rename", str(root), "--kind", kind, old, new]
    assert main([*words, "--dry-run"]) == 0 and texts(root) == before
    assert main(words) == 0
    assert follows in (root / DESK).read_text() and check(ProjectLoader(root).load()) == []


def test_a_guard_follows_its_tool_while_a_prompt_is_only_listed(root, capsys):
    assert main(["rename", str(root), "--kind", "flow", "refund", "repay"]) == 0
    assert 'tool_name != "repay"' in (root / FLOWS).read_text()
    (left,) = capsys.readouterr().err.splitlines()
    assert "prompt.md:1: mention left as it is" in left


@pytest.mark.parametrize(
    ("kind", "old", "new", "said"),
    [
        ("flow", "find", "seek", "Write `post/find` or `shop/find`."),
        ("flow", "refnud", "repay", "Did you mean `refund`?"),
        ("agent", "refund", "repay", "use `--kind flow`"),
        ("agent", "dsek", "front", "Did you mean `desk`?"),
        ("file", DESK, "other.yaml", "use `--kind agent`"),
        ("file", "shop/AI/Skills/manners.md", "tone.md", "use `--kind skill`"),
        ("file", "studio.yaml", "other.yaml", "found by its name"),
        ("file", "../other.txt", "a.txt", "There is no file"),
        ("file", "prompt.md", "../a.md", "name"),
        ("model", "cheap", "cheap", "already called"),
        ("model", "cheap", "default", "is taken"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(root, capsys, kind, old, new, said):
    before = texts(root)
    assert main(["rename", str(root), "--kind", kind, old, new]) == 2
    assert said in capsys.readouterr().err and texts(root) == before
