import json
import shutil

import pytest

from studio.cli import main
from studio.util.resources import RESOURCES


class Example:
    """A copy of an example, used through the command line."""

    def __init__(self, name, folder, capsys):
        ignored = shutil.ignore_patterns(".studio", "studio.local.yaml", ".env")
        self.root = shutil.copytree(RESOURCES / "examples" / name, folder / name, ignore=ignored)
        self._capsys = capsys

    def command(self, name, *arguments):
        main([name, str(self.root), *arguments])
        return json.loads(self._capsys.readouterr().out)

    def run(self, agent, *arguments):
        return self.command("run", agent, *arguments, "--json")

    def trace(self, result):
        return self.command("trace", result["trace_id"], "--json")

    def spans(self, result):
        def walk(span, above):
            yield "/".join([*above, span["name"]]), span
            for child in span["children"]:
                yield from walk(child, [*above, span["name"]])

        return list(walk(self.trace(result), []))

    def runs(self, result):
        """Each agent run, by the names of the spans that lead to it."""
        return [path for path, span in self.spans(result) if span["kind"] == "agent"]


@pytest.fixture
def bank(tmp_path, capsys):
    return Example("banking", tmp_path, capsys)


@pytest.fixture
def gazette(tmp_path, capsys):
    return Example("editorial", tmp_path, capsys)
