"""The tests that the analyst writes: their text, their checks and their recordings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from studio.analysis.edits.create import case_name_error
from studio.errors import StudioError
from studio.evals.analyst.agent import Refused
from studio.evals.experiments.variants import VariantLoader
from studio.evals.harness import EvalHarness
from studio.evals.recorder import record_run
from studio.evals.recording import recording_text
from studio.evals.row_runner import run_row
from studio.evals.runner import errors_of
from studio.project.eval_cases import Case, cases_of, read_case
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.traces.experiments.records import FileEdit, Variant

_LONGEST_NAME = 40


class Mock(Struct):
    """A tool's result that the analyst has made up."""

    name: str
    returns: Any = None


class Argument(Struct):
    """A value that a call of a tool must have."""

    tool: str
    name: str
    value: str | int | float | bool


class Expect(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What the analyst may expect. Not `check`, which runs code, nor `status`, with which a broken agent could pass.

    It holds no free mapping, since providers cannot hold a model to a schema with one.
    """

    went_to: list[str] = []
    never_went_to: list[str] = []
    called: list[str] = []
    never_called: list[str] = []
    arguments: list[Argument] = []
    contains: list[str] = []
    not_contains: list[str] = []
    judge: list[str] = []

    def as_keys(self) -> dict[str, Any]:
        """Give it as a test's `expect`, without the empty keys."""
        keys: dict[str, Any] = to_builtins(replace(self, arguments=[], called=[]))
        calls: dict[str, dict[str, Any]] = {tool: {} for tool in self.called}
        for argument in self.arguments:
            calls.setdefault(argument.tool, {})[argument.name] = argument.value
        if calls:
            keys["called"] = [{"name": tool, "with": values} if values else tool for tool, values in calls.items()]
        return keys


def checked_mocks(project: ProjectSnapshot, agent_id: str, mocks: list[Mock]) -> list[dict[str, Any]]:
    """Write the mocks for a test. Raises Refused for one that would stand in for the team's own work."""
    tools = [tool for agent in agents_reached(project.team, agent_id) for tool in agent.listed_tools]
    outside = {name for tool in tools if tool.flow or tool.api for name in tool.tool_names}
    for mock in mocks:
        if "*" in mock.name or not (mock.name in outside or mock.name.startswith("MCP__")):
            raise Refused(f"`{mock.name}` cannot be mocked. Only the team's flows, MCP tools and API calls can.")
    return [{"name": mock.name, "returns": mock.returns} for mock in mocks]


def new_case(project: ProjectSnapshot, owner_id: str, title: str, text: str, taken: set[str] | None = None) -> Case:
    """Make a test in an agent's Evals/, named after the title, under a name that no file and none of `taken` has."""
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:_LONGEST_NAME].strip("-")
    stem = words if words[:1].isalpha() else f"test-{words}".strip("-")
    place = project.nodes[owner_id].place
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        path = f"{place.folder}/Evals/{name}.yaml"
        if path not in (taken or ()) and not case_name_error(project, owner_id, name):
            break
    return Case(f"{place.address}/{name}", owner_id, read_case(path, text))


def errors_in(project: ProjectSnapshot, config_file: Path | None, cases: list[Case]) -> dict[str, str]:
    """Validate tests that are not saved. Gives the first error of each that has one, by its path."""
    files = [FileEdit(case.path, None, case.source.text) for case in cases]
    with project_with(project, config_file, files) as copy:
        errors = {case.path: errors_of(copy, case) for case in cases_of(copy)}
    return {case.path: errors[case.path][0].message for case in cases if errors.get(case.path)}


@contextmanager
def project_with(
    project: ProjectSnapshot, config_file: Path | None, files: list[FileEdit]
) -> Iterator[ProjectSnapshot]:
    """Give the project as it would be with these files, leaving its own folder as it is."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as copies:
        loader = VariantLoader(project.root, config_file, {}, Path(copies).resolve())
        yield loader.load(Variant("draft", "edits", edits=tuple(files))).project


async def record(harness: EvalHarness, case: Case) -> FileEdit:
    """Run a test live, and give the file of its recording. Raises StudioError if it does not pass."""
    run = await run_row(harness, case, captures=True)
    if run.result.status != "passed" or run.played is None:
        raise StudioError(run.result.findings[0].text)
    recording = await record_run(harness, run.case, run.played, run.captured, run.result)
    return FileEdit(case.recording_path, None, recording_text(recording))
