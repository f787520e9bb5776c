"""Every kind of project file is refused past its limits."""

import os

import pytest

from studio.analysis.diagnostics import check
from studio.errors import StudioError
from studio.secrets.keys import Secrets
from tests.support.projects import AGENT, shop

SCRIPTED = "=== studio.local.yaml\nllm_interfaces: {demo: {script: script.yaml}}\n"
YAML = [AGENT, "studio.yaml", "script.yaml", "shop/AI/Agents/desk/Evals/case.yaml"]
MARKDOWN = ["shop/AI/Skills/returns.md", "shop/AI/Agents/desk/References/Pack/fees.md"]
FLOW = "shop/Flows/orders.py"
BOMB = "x-0: &a0 [a]\n" + "".join(f"x-{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))


def refused(loader):
    return [problem.path for problem in check(loader.load()) if problem.code == "limit-exceeded"]


@pytest.mark.parametrize("path", [*YAML, *MARKDOWN, FLOW])
def test_a_large_file(tmp_path, path):
    loader = shop(tmp_path, f"=== script.yaml\n{SCRIPTED}=== {path}\n")
    os.truncate(tmp_path / path, 2_000_001)
    assert refused(loader) == [path]


@pytest.mark.parametrize("text", [BOMB, "a: " + "[" * 100_000], ids=["aliases", "nesting"])
@pytest.mark.parametrize("path", [*YAML, *MARKDOWN])
def test_aliases_and_nesting(tmp_path, path, text):
    assert refused(shop(tmp_path, f"=== script.yaml\n{SCRIPTED}=== {path}\n---\n{text}\n---\n")) == [path]


@pytest.mark.parametrize(("text", "paths"), [("a\n" * 900_000, [FLOW]), (f"a = '{'word ' * 150_000}'", [])], ids=len)
def test_python_that_would_take_gigabytes_to_parse(tmp_path, text, paths):
    assert refused(shop(tmp_path, f"=== {FLOW}\n{text}")) == paths


@pytest.mark.parametrize(("data", "cause"), [(b"#" * 2_000_001, "2 MB"), ("A=b".encode("utf-16-le"), "UTF-8")], ids=len)
def test_a_dotenv_that_cannot_be_used(tmp_path, data, cause):
    (tmp_path / ".env").write_bytes(data)
    with pytest.raises(StudioError, match=rf"\.env.*{cause}"):
        Secrets(tmp_path).get("A")
