"""The Problems of data sets, the fix that writes a test, and renames that reach them."""

import pytest

from studio.analysis.diagnostics import check, fixes_for
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.refactor.rename import rename_agent
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.project.loading.loader import ProjectLoader

EVALS = "AI/Agents/main/Evals"
CASE = 'dataset: rows.csv\nmessage: "{question}"\ninputs: {customer: "{who}"}\nexpect: {went_to: "{team}"}\n'
ROWS = "question,who,team\nmy cards,C1,cards\n"


@pytest.fixture
def load(harness):
    harness.agents(main="inputs: [customer]", main__cards="")
    (harness.root / EVALS).mkdir()

    def load(**files):
        for name, text in files.items():
            (harness.root / EVALS / name.replace("_", ".")).write_text(text)
        return ProjectLoader(harness.root).load()

    return load


def found(project):
    problems = [problem for problem in check(project) if problem.severity != "info"]
    return [(problem.code, problem.path.rpartition("/")[2], problem.line) for problem in problems]


@pytest.mark.parametrize(
    ("case", "rows", "expected"),
    [
        (CASE, ROWS, []),
        (CASE.replace("{team}", "{taem}"), ROWS, [("missing-column", "one.yaml", 4)]),
        (CASE, ROWS + "b,C1,crds\nc,C1,crds\n", [("invalid-row", "rows.csv", 3)]),
        (CASE, ROWS + ",C1,cards\n", [("invalid-row", "rows.csv", 3)]),
        (CASE, ROWS + "b,,cards\n", [("invalid-row", "rows.csv", 3)]),
        (CASE.replace("went_to", "max_cost"), ROWS, [("invalid-row", "rows.csv", 2)]),
        (CASE, ROWS + "a,b,c,d\n", [("invalid-data", "rows.csv", 3)]),
        (CASE, "question,who,team\n", [("missing-dataset", "one.yaml", 1)]),
        (
            CASE.replace("rows.csv", "row.csv"),
            ROWS,
            [("missing-dataset", "one.yaml", 1), ("unused-dataset", "rows.csv", 1)],
        ),
        (CASE + "real: nothing\n", ROWS, [("test-unknown-tool", "one.yaml", 5)]),
        (CASE + "before: Absent\n", ROWS, [("missing-hook", "one.yaml", 5)]),
        (
            'dataset: rows.csv\nmessage: "{{question}}"\ninputs: {customer: a}',
            ROWS,
            [("missing-column", "one.yaml", 1)],
        ),
    ],
)
def test_a_mistake_is_a_problem_at_its_line(load, case, rows, expected):
    assert found(load(one_yaml=case, rows_csv=rows)) == expected


def test_a_data_set_outside_the_project_is_not_read(load):
    assert found(load(one_yaml=CASE.replace("rows.csv", "../../../../../rows.csv"))) == [
        ("outside-project", "one.yaml", 1)
    ]


def test_the_fix_for_an_unused_file_writes_a_test_that_has_no_problem(load):
    project = load(rows_csv="Our rows\nid;Frage;Customer;Ziel;Note\n1;Where is my card?;C1;cards;x\n")
    (problem,) = [problem for problem in check(project) if problem.code == "unused-dataset"]
    (fix,) = fixes_for(project, problem)
    apply_change(project.root, fix.change)
    assert (project.root / EVALS / "rows.yaml").read_text() == (
        'dataset: rows.csv\nmessage: "{Frage}"\ninputs:\n  customer: "{Customer}"\nexpect:\n  went_to: "{Ziel}"\n'
        "# Columns that are not used yet: Note\n"
    )
    assert found(load()) == []


def test_renaming_a_data_set_updates_its_test(load):
    project = load(one_yaml=CASE, rows_csv=ROWS)
    apply_change(project.root, rename_file(project, f"{EVALS}/rows.csv", "new.csv").change())
    assert (project.root / EVALS / "one.yaml").read_text() == CASE.replace("rows.csv", "new.csv")
    assert found(load()) == []


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("rows_csv", 'question,who,team\n"cards, cards",cards,%s\n'),
        ("rows_jsonl", '{"question": "cards", "team": ["%s"], "who": "cards"}\n'),
    ],
)
def test_renaming_an_agent_updates_only_the_cells_that_name_it(load, name, rows):
    file = name.replace("_", ".")
    project = load(one_yaml=CASE.replace("rows.csv", file), **{name: rows % "cards"})
    apply_change(project.root, rename_agent(project, "main/cards", "plastic").change())
    assert (project.root / EVALS / file).read_text() == rows % "plastic"
    assert found(load()) == []


def test_a_data_set_stays_found_when_its_test_moves_with_the_agent(harness, load):
    (harness.root / "AI/Agents/shared.csv").write_text(ROWS)
    (harness.root / "AI/Agents/main/own.csv").write_text(ROWS)
    others = {"two_yaml": CASE.replace("rows", "../../shared"), "three_yaml": CASE.replace("rows", "../../main/own")}
    project = load(one_yaml=CASE, rows_csv=ROWS, **others)
    apply_change(project.root, rename_agent(project, "main", "desk").change())
    assert found(ProjectLoader(harness.root).load()) == []


def test_renaming_a_flow_updates_the_tests_that_call_it(harness, load):
    harness.flows("def Polite(answer): ...")
    project = load(one_yaml=CASE.replace("went_to", "check: Polite, went_to"), rows_csv=ROWS)
    apply_change(project.root, rename_flow(project, "Flows/flows.py", "Polite", "Kind").change())
    assert "check: Kind," in (project.root / EVALS / "one.yaml").read_text()
