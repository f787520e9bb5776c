"""Writing the test for a data file that has none."""

import posixpath
from collections import Counter
from itertools import count

from studio.analysis.edits.changes import Change, CreateFile
from studio.analysis.edits.yaml.writer import quoted
from studio.errors import StudioError
from studio.project.data_sets import ID_COLUMN, DataSet, cell_text, column_key, read_data_set
from studio.project.dynamic_refs import tool_names
from studio.project.loading.disk import is_inside
from studio.project.row_templates import is_usable_name
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.util.text_files import read_text

# The usual names of columns, the likeliest first.
_MESSAGES = ("message", "question", "query", "prompt", "input", "utterance", "text")
_ROUTES = ("went_to", "route", "team", "agent")
_ANSWERS = ("expected", "expected answer", "expected_answer", "answer", "reference")
_OWN_KEYS = ("contains", "not_contains", "equals", "matches", "never_went_to", "called", "never_called", "judge")


def case_for(project: ProjectSnapshot, path: str) -> Change:
    """Make a test beside the data file. What each column is for is told from its name, or else from its cells."""
    data = _read(project, path)
    owner = next(place for place in project.layout.agents.values() if path.startswith(f"{place.folder}/Evals/"))
    agent = project.team.agents[owner.id]
    unused = {column_key(name): name for name in data.columns if is_usable_name(name)}
    unused.pop(ID_COLUMN, None)

    def take(key: str) -> str:
        return quoted(f"{{{unused.pop(key)}}}", '"')

    inputs = [f"  {one.name}: {take(column_key(one.name))}" for one in agent.inputs if column_key(one.name) in unused]
    if not unused:
        raise StudioError(f"{path} has no column for the message. Name one `message`.")
    longest = max(unused, key=lambda key: sum(len(cell_text(row.cells.get(key))) for row in data.rows))
    message = take(next((key for key in _MESSAGES if key in unused), longest))
    expected = {key: take(key) for key in _OWN_KEYS if key in unused}
    reached = list(agents_reached(project.team, agent.id))
    route = _column_of(data, unused, {other.name for other in reached if other is not agent})
    if route := route or next((key for key in _ROUTES if key in unused), None):
        expected["went_to"] = take(route)
    if "called" not in expected and (
        tool := _column_of(data, unused, {name for one in reached for name in tool_names(one)})
    ):
        expected["called"] = take(tool)
    if "contains" not in expected and (answer := next((key for key in _ANSWERS if key in unused), None)):
        expected["contains"] = take(answer)

    lines = [f"dataset: {quoted(posixpath.basename(path))}", f"message: {message}"]
    if inputs:
        lines += ["inputs:", *inputs]
    if expected:
        lines += ["expect:", *(f"  {key}: {template}" for key, template in expected.items())]
    if unused:
        lines.append(f"# Columns that are not used yet: {', '.join(unused.values())}")
    case_path = free_stem(project, path.rpartition(".")[0], (".yaml", ".yml")) + ".yaml"
    return Change("Write a test for it", (CreateFile(case_path, "\n".join(lines) + "\n"),), case_path)


def _read(project: ProjectSnapshot, path: str) -> DataSet:
    if not is_inside(project.root, path):
        raise StudioError(f"{path} leads out of the project.")
    try:
        data = read_data_set(path, read_text(project.root / path).text, frozenset(_MESSAGES))
    except OSError as error:
        raise StudioError(f"{path} cannot be read: {error.strerror}.") from None
    if data.problems:
        raise StudioError(f"{path}, line {data.problems[0].line}: {data.problems[0].message}")
    return data


def _column_of(data: DataSet, columns: dict[str, str], names: set[str]) -> str | None:
    """Find a column most of whose cells are among the names."""
    for key in columns:
        is_name = Counter(cell_text(row.cells[key]) in names for row in data.rows if key in row.cells)
        if is_name[True] > is_name[False]:
            return key
    return None


def free_stem(project: ProjectSnapshot, stem: str, endings: tuple[str, ...]) -> str:
    """Give the path, with a number added if a file with one of the endings is already there."""
    stems = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(one for one in stems if not any((project.root / f"{one}{end}").exists() for end in endings))
