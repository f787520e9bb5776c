import json
import sys
from pathlib import Path

import pytest

from studio.analysis.diagnostics import check
from studio.importers import import_project
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files

SERVER = json.dumps(str(Path(__file__).parents[1] / "support" / "mcp_server.py"))


class Imported:
    def __init__(self, report):
        self.report = report
        self.root = Path(report.folder)
        self.project = ProjectLoader(self.root).load()
        self.config = self.project.team.config
        errors = {problem.code for problem in check(self.project) if problem.severity == "error"}
        assert errors <= ({"missing-mcp-script"} if self.noted("was not copied. Check the path") else set())

    def __getitem__(self, address):
        return self.project.find_agent(address)

    def model(self, address):
        return self.config.llm_interfaces[self[address].settings.llm_interface]

    def routes(self, address):
        return {entry.name: entry.invoke for entry in self[address].sub_agents}

    def noted(self, words):
        return [f"{note.path}:{note.line} {note.kind}" for note in self.report.notes if words in note.message]

    def texts(self):
        return {path.relative_to(self.root): path.read_bytes() for path in self.root.rglob("*") if path.is_file()}


@pytest.fixture
def run_import(tmp_path):
    """`PYTHON` and `SERVER` in the files start the test MCP server."""

    def run_import(files, given="", into="new"):
        files = files.replace("PYTHON", json.dumps(sys.executable)).replace("SERVER", SERVER)
        return Imported(import_project(write_files(tmp_path / "source", files) / given, tmp_path / into))

    return run_import


@pytest.fixture
def import_into_harness(run_import, harness):
    """Only the models are replaced, as one person's overrides would do it."""

    def import_into_harness(files):
        imported = run_import(files)
        fake = {"model": "openai/main", "api_base": harness.provider.url}
        models = dict.fromkeys(imported.config.llm_interfaces, fake)
        (imported.root / "studio.local.yaml").write_text(json.dumps({"llm_interfaces": models}))
        harness.root = imported.root
        harness.restart()
        return imported

    return import_into_harness
