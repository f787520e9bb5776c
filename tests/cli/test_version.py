from importlib.metadata import version

from studio.cli import main


def test_the_version_is_the_installed_one(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"Subagent Studio {version('subagent-studio')}\n"
