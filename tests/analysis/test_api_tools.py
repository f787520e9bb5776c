"""Problems, editor help, renames and builds of a project with a REST API."""

import zipfile

import pytest

from studio.analysis.diagnostics import blocking, check, fixes_for
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.refactor.rename import rename_subject
from studio.analysis.ide.completion import complete
from studio.analysis.ide.navigation import definition, hover
from studio.build.builder import build
from studio.errors import StudioError
from tests.support.files import write_files
from tests.support.projects import AGENT, SUB, found, shop
from tests.support.rest_api import SHOP

CASE = "shop/AI/Agents/desk/Evals/one.yaml"
KEYS = "openapi: store.yaml, base_url: 'http://127.0.0.1:1'"
BROKEN = "  /other: {get: {operationId: other, parameters: [$ref: 'other.yaml']}}\n"


def project(root, tools="API__store__*", keys=KEYS, file=SHOP, more=""):
    config = f"llm_interfaces: {{default: {{script: script.yaml}}}}\napi_interfaces:\n  store: {{{keys}}}"
    files = f"=== studio.yaml\n{config}\n=== script.yaml\nrules: [reply: Hi]\n=== store.yaml\n{file}\n"
    return shop(root, f"{files}=== {AGENT}\ndescription: Desk\ntools: [{tools}]\n{more}")


def fix_first(loader):
    snapshot = loader.load()
    apply_change(snapshot.root, fixes_for(snapshot, check(snapshot)[0])[0].change)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"tools": "API__stoer__refund"}, "missing-api-interface"),
        ({"tools": "API__store__refnud"}, "missing-operation"),
        ({"tools": "API__store__getOrder: {bind: {idd: order}}"}, "bind-unknown-parameter"),
        ({"file": SHOP + BROKEN}, "unusable-operation"),
        ({"more": f"=== {CASE}\nmessage: Hi\nmocks: [API__store__refnud: {{returns: 1}}]"}, "test-unknown-tool"),
        (
            {"more": f"=== {CASE}\nmessage: Hi\nexpect: {{called: [API__store__refund: {{with: {{amont: 1}}}}]}}"},
            "test-unknown-argument",
        ),
        ({"more": "=== script.yaml\nrules: [calls: [API__store__refnud: {amount: 1}]]"}, "script-unknown-tool"),
    ],
)
def test_a_mistake_is_a_problem_that_its_first_fix_mends(tmp_path, given, code):
    loader = project(tmp_path, **given)
    assert [problem.code for problem in check(loader.load())] == [code]
    fix_first(loader)
    assert found(loader.load()) == []


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (
            {"tools": "API__store__*, API__store__remove*: {approve: true}"},
            ("missing-operation", "API__store__remove*"),
        ),
        ({"tools": "API__*"}, ("missing-api-interface", "API__*")),
        ({"keys": KEYS.replace("store.", "lost.")}, ("missing-openapi", "lost.yaml")),
        ({"keys": KEYS.replace("store.", "../")}, ("outside-project", "../yaml")),
        ({"keys": KEYS.replace("store.yaml", ".env")}, ("invalid-value", ".env")),
        ({"keys": "openapi: store.yaml"}, ("invalid-base-url", "store")),
        ({"keys": "openapi: store.yaml, base_url: shop.test"}, ("invalid-base-url", "base_url")),
        ({"keys": KEYS.replace(":1", ":1/${input.tenant}")}, ("misplaced-input", "base_url")),
        ({"file": "swagger: '2.0'"}, ("invalid-openapi", "openapi")),
    ],
)
def test_an_error_stops_only_the_agents_that_use_the_api(tmp_path, given, problem):
    snapshot = project(tmp_path, **given).load()
    assert found(snapshot) == [problem]
    assert blocking(snapshot, "shop/desk")
    assert not blocking(snapshot, "crm/support")


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"keys": KEYS + ", headers: {X-Api-Key: '${NOT_SET_HERE}'}"}, "unset-key"),
        ({"file": SHOP + "  /other: {$ref: other.yaml}"}, "unread-api-path"),
        ({"file": SHOP + "".join(f"  /p{number}: {{get: {{}}}}\n" for number in range(130))}, "many-operations"),
    ],
)
def test_a_warning_stops_no_agent(tmp_path, given, code):
    snapshot = project(tmp_path, **given).load()
    assert ([problem.code for problem in check(snapshot)], blocking(snapshot, "shop/desk")) == ([code], [])


def test_a_mistyped_guard_in_a_parent_stops_the_sub_agent_that_would_inherit_it(tmp_path):
    more = f"=== {SUB}/refunds.yaml\ndescription: R\ntools: [API__store__*]"
    assert blocking(project(tmp_path, "API__store__getOrdr: {approve: true}", more=more).load(), "shop/desk/refunds")


def test_the_next_snapshot_sees_an_edit_of_the_file_and_typing_reads_it_no_more(tmp_path):
    loader = project(tmp_path, "API__store__refund")
    before = loader.load().team.config.api_interfaces["store"].description
    typed = loader.load({"studio.yaml": (tmp_path / "studio.yaml").read_text() + "\n# Note"})
    assert typed.team.config.api_interfaces["store"].description is before
    (tmp_path / "store.yaml").write_text(SHOP.replace("Id: refund", "Id: payBack"))
    assert found(loader.load()) == [("missing-operation", "API__store__refund")]


def at(loader, marked, path=AGENT):
    text = marked.replace("‸", "")
    return loader.load({path: text}), path, text, marked.index("‸")


@pytest.mark.parametrize(
    ("marked", "path", "labels"),
    [
        ("tools: [API__store__del‸", AGENT, ["API__store__deleteOrder"]),
        ("tools:\n- API__store__updateOrder:\n    bind:\n      ‸", AGENT, ["id", "body_id", "note"]),
        ("message: Hi\nmocks: [API__store__ref‸", CASE, ["API__store__refund"]),
        ("api_interfaces:\n  a:\n    openapi: sto‸", "studio.yaml", ["store.yaml"]),
    ],
)
def test_completion_offers_operations_and_their_parameters(tmp_path, marked, path, labels):
    loader = project(tmp_path, more=f"=== {CASE}\nmessage: Hi")
    assert [item.label for item in complete(*at(loader, marked, path)).items] == labels


@pytest.mark.parametrize(
    ("marked", "path"), [("tools: [API__store__get‸Order]", AGENT), ("message: Hi\nreal: API__store__get‸Order", CASE)]
)
def test_an_operation_has_help_and_leads_to_its_line_in_the_file(tmp_path, marked, path):
    place = at(project(tmp_path, more=f"=== {CASE}\nmessage: Hi"), marked, path)
    assert hover(*place).text.startswith("`GET /orders/{id}`\nGet an order")
    target = definition(*place)
    assert (target.path, (tmp_path / "store.yaml").read_text()[target.start : target.end]) == ("store.yaml", "getOrder")


def test_an_operation_of_a_file_that_is_too_large_to_edit_leads_to_its_interface(tmp_path):
    loader = project(tmp_path, file=f"{SHOP}x-filler: {'a' * 2_000_000}")
    assert definition(*at(loader, "tools: [API__store__get‸Order]")).path == "studio.yaml"


@pytest.mark.parametrize(
    "renaming", [("api", "studio.yaml", "store", "depot"), ("file", "store.yaml", "store.yaml", "depot.yaml")]
)
def test_renaming_an_api_or_its_file_leaves_no_problem(tmp_path, renaming):
    case = f"=== {CASE}\nmessage: Hi\nmocks: [API__store__refund: {{returns: 1}}]"
    loader = project(tmp_path, "API__store__get*, API__store__refund: {approve: false}", more=case)
    apply_change(tmp_path, rename_subject(loader.load(), *renaming).change(set()))
    assert "depot" in (tmp_path / "studio.yaml").read_text()
    assert found(loader.load()) == []


async def test_a_build_packs_the_file_and_is_refused_without_it(tmp_path):
    root = project(tmp_path / "project").root
    await build(root, tmp_path / "app.zip")
    with zipfile.ZipFile(tmp_path / "app.zip") as archive:
        assert "store.yaml" in archive.namelist()
    for ignore_file in (".gitignore", ".buildignore"):
        write_files(root, f"=== {ignore_file}\nstore.yaml\n")
        with pytest.raises(StudioError, match=r"store\.yaml"):
            await build(root, tmp_path / "app.zip")
