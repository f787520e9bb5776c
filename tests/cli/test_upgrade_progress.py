"""The command line and the server say how far the upgrade of a history has come."""

from studio.cli import opening
from tests.support.serving import serve_process
from tests.support.stored import write_format_1_history


def test_progress_goes_to_standard_error(tmp_path, monkeypatch, capsys):
    write_format_1_history(tmp_path)
    monkeypatch.setattr(opening, "PROGRESS_SECONDS", 0)
    opening.open_journal(tmp_path).close()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert [line.rpartition(" ")[2] for line in printed.err.splitlines()] == ["0%", "7%", "21%", "28%", "100%"]


async def test_a_server_upgrades_before_it_serves(harness):
    harness.agents(main="")
    write_format_1_history(harness.root)
    async with serve_process(harness.root):
        assert not harness.journal.needs_upgrade()
