"""A data set may be larger than a project's other files."""

from studio.util.text_files import MAX_DATA_SET_BYTES

CASE = 'dataset: rows.csv\nmessage: "{question}"\nexpect: {equals: Fine}\n'


async def test_ten_thousand_long_rows_are_read(suite):
    suite.harness.respond(main="Fine")
    suite.case(CASE)
    lines = [f"r{number},{'Why? ' * 60}\n" for number in range(10_000)]
    (suite.folder / "rows.csv").write_text("id,question\n" + "".join(lines))
    assert [row.id for row in (await suite.passes(live=True, row_ids=["r9999"])).rows] == ["r9999"]


async def test_a_data_set_over_its_limit_names_that_limit(suite):
    suite.case(CASE)
    (suite.folder / "rows.csv").write_text("question\n" + "x" * MAX_DATA_SET_BYTES)
    result = await suite.run(live=True)
    assert result.status == "error"
    assert "larger than 20 MB" in result.failures[0]
