"""What the results of an experiment on tests hide."""

import pytest

from studio.traces.experiments.export import cells_as_table
from studio.traces.experiments.files import ExperimentFiles


@pytest.fixture
def lab(lab):
    with (lab.root / "studio.yaml").open("a") as config:
        config.write("\nredact: [customerId]\n")
    lab.respond(main=lambda request: f"You said {request.goal}")
    return lab


async def exported(lab, case, rows):
    lab.suite.case(f"dataset: rows.csv\n{case}")
    (lab.suite.folder / "rows.csv").write_text(rows)
    return cells_as_table(lab.results(await lab.run()))


async def test_a_secret_input_is_masked_in_the_message_the_answer_and_the_reason(lab):
    lab.harness.agents(main="inputs: [api_token]")
    case = 'inputs: {api_token: "{word}"}\nmessage: "Use {word}"\nexpect: {contains: "Not {word}"}\n'
    table = await exported(lab, case, "id,word\nr1,tok-aabbcc99\n")
    assert "You said Use [hidden]" in table and "failed" in table
    assert "aabbcc" not in table


async def test_a_redacted_column_is_masked_but_reaches_the_model(lab):
    table = await exported(lab, 'message: "I am {Customer ID}"\n', "id,Customer ID\nr1,C-778899\n")
    assert "You said I am [hidden]" in table and "778899" not in table
    assert lab.provider.requests[0].goal == "I am C-778899"


async def test_a_value_that_only_the_run_shows_to_be_redacted_is_masked_in_the_message(lab):
    lab.respond(main="Found customerId=C-778899")
    table = await exported(lab, 'message: "{question}"\n', "id,question\nr1,I am C-778899\n")
    assert "I am [hidden]" in table and "778899" not in table


async def test_such_a_value_stays_masked_if_the_process_dies_before_the_rows_are_saved(lab, monkeypatch):
    save_rows = ExperimentFiles.save_rows

    def save_only_at_the_start(files, rows):
        if not (files.folder / "rows.json").exists():
            save_rows(files, rows)

    monkeypatch.setattr(ExperimentFiles, "save_rows", save_only_at_the_start)
    lab.respond(main="Found customerId=C-778899")
    table = await exported(lab, 'message: "{question}"\n', "id,question\nr1,I am C-778899\n")
    assert "I am [hidden]" in table and "778899" not in table
