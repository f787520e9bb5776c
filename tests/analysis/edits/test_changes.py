import pytest

from studio.analysis.diagnostics import check
from studio.analysis.edits import create
from studio.analysis.edits.changes import Change, CreateFile, DeleteFile, MoveFile, TextEdit, apply_change
from studio.analysis.edits.connect import connect_model, dropped_settings
from studio.errors import StudioError
from studio.project.definitions import LlmInterface
from tests.support.projects import shop

EDITS = (TextEdit("a", 2, 3, "語"), CreateFile("new/deep/b", "b"), MoveFile("a", "moved/a"), DeleteFile("old"))


def contents(root):
    return {path.relative_to(root).as_posix(): path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "p/old").mkdir(parents=True)
    (tmp_path / "p/old/c").write_text("c")
    (tmp_path / "p/a").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    return tmp_path / "p"


def test_a_change_applies_every_kind_of_edit(root):
    apply_change(root, Change("", EDITS))
    files = {path: data for path, data in contents(root).items() if data}
    assert files == {"moved/a": "\ufeffa\r\n語\r\n".encode(), "new/deep/b": b"b"}


@pytest.mark.parametrize(
    "last",
    [
        CreateFile("moved/a", ""),
        CreateFile("../out", ""),
        CreateFile("moved/a/b", ""),
        DeleteFile("gone"),
        DeleteFile("."),
        TextEdit("old/c", 0, 0, "", "stale"),
    ],
)
def test_a_change_that_fails_leaves_every_file_as_it_was(root, last):
    before = contents(root.parent)
    with pytest.raises(StudioError):
        apply_change(root, Change("", (*EDITS, last)))
    assert contents(root.parent) == before


def test_new_things_are_valid_and_keep_their_description(tmp_path):
    loader, words = shop(tmp_path), 'Cards: #1 "$name" \\n 語"'
    for make, owner in [
        (create.new_sub_agent, "shop/desk/refunds"),
        (create.new_agent, "crm"),
        (create.new_skill, "crm"),
        (create.new_flow, "crm"),
    ]:
        change = make(loader.load(), owner, "json", words)
        apply_change(tmp_path, change)
        assert change.open_path in loader.load().files
    project = loader.load()
    crm = project.products[0]
    assert check(project) == [] and crm.flow_files == ("crm/Flows/json_flow.py",)
    described = [project.find_agent("desk/refunds/json"), project.find_agent("json"), crm.skills[0]]
    assert {thing.description for thing in described} == {crm.flows[0].docstring} == {words}


@pytest.mark.parametrize("name", ["", "1a", "../a", "a b", "a\n", "é", "Refunds", "nul", "a" * 65])
def test_an_invalid_name_is_refused(tmp_path, name):
    with pytest.raises(StudioError):
        create.new_sub_agent(shop(tmp_path).load(), "shop/desk", name)


def test_connecting_a_model_replaces_one_interface_in_a_file_that_git_ignores(tmp_path):
    loader = shop(tmp_path, "=== .gitignore\n/.env")
    local = LlmInterface("default", "openai/q:8b", api_base="http://127.0.0.1:9/v1", transport="direct")
    other, hosted = LlmInterface("other", "a/b"), LlmInterface("default", "gemini/x", api_key_env="MY_KEY")
    for interface in (local, other, hosted):
        apply_change(tmp_path, connect_model(loader.load(), interface))
        assert loader.load().team.config.llm_interfaces[interface.name] == interface
    assert loader.load().team.config.llm_interfaces == {"default": hosted, "other": other}
    assert (tmp_path / ".gitignore").read_text() == "/.env\nstudio.local.yaml\n"
    with pytest.raises(StudioError, match="http://"):
        connect_model(loader.load(), LlmInterface("default", "openai/q", api_base="127.0.0.1:9"))


TUNED = """
llm_interfaces:
  default:
    model: openai/q
    api_base: http://127.0.0.1:9/v1
    transport: litellm
    fallback: [spare]  # by hand
    price: {input: 1, output: 0.5}
    params: {temperature: 0, stream_options: null, stop: ["1"], extra_headers: {X-Team: blue}}
  spare: {model: openai/spare}
"""


@pytest.mark.parametrize("file", ["studio.yaml", "studio.local.yaml"])
@pytest.mark.parametrize(
    ("model", "address", "lost"),
    [
        ("openai/q", "http://127.0.0.1:9/v1/", []),
        ("openai/r", "http://127.0.0.1:9/v1", ["price"]),
        ("openai/q", "http://127.0.0.1:10/v1", ["transport", "price", "stream_options", "stop", "extra_headers"]),
        ("anthropic/x", None, ["transport", "price", "stream_options", "stop", "extra_headers"]),
    ],
)
def test_connecting_keeps_what_still_applies_and_names_the_rest(tmp_path, file, model, address, lost):
    loader = shop(tmp_path, f"=== {file}{TUNED}")
    project, chosen = loader.load(), LlmInterface("default", model, None, address, "NEW_KEY")
    assert [name.removeprefix("params.") for name in dropped_settings(project, chosen)] == lost
    apply_change(tmp_path, connect_model(project, chosen))
    before, after = (it.team.config.interface("default") for it in (project, loader.load()))
    assert after.model == model
    assert after.api_base == address
    assert after.api_key_env == "NEW_KEY"
    assert after.fallback == ("spare",)
    assert after.params == {name: value for name, value in before.params.items() if name not in lost}
    assert after.price == (None if "price" in lost else before.price)
    local = (tmp_path / "studio.local.yaml").read_text()
    assert ("transport" in local) == ("transport" not in lost)
    assert ("# by hand" in local) == (file == "studio.local.yaml")
