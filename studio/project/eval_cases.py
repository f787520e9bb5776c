"""The tests of a project, as read from its `Evals/` folders. `schema/case_fields.py` has their keys."""

import posixpath
import re
from collections import Counter
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from studio.project.data_sets import DataSet, Row, cell_text, read_data_set
from studio.project.loading.disk import relative_path
from studio.project.loading.sources import Source, YamlSource
from studio.project.problems import Problem
from studio.project.row_templates import Template, filled, templates_in
from studio.project.schema.case_fields import CASE, EXPECT, USER
from studio.project.schema.reader import FLAGS, read_document
from studio.project.schema.types import Either, Kind, SpannedStr, kind_under, record_in
from studio.project.yaml.tree import Document, KeyPath, Mapping, Node, Sequence, follow, is_merge, parse_yaml
from studio.util.positions import line_and_column

if TYPE_CHECKING:
    from studio.project.snapshot import ProjectSnapshot

RECORDING_ENDING = ".recording.json"
_LISTS = frozenset(name for name, key in EXPECT.keys.items() if isinstance(key.kind, Either))


class CaseSource(YamlSource, kw_only=True):
    """The file of a test. With a data set, its `values` are what all rows have in common."""

    templates: tuple[Template, ...] = ()

    def line_of(self, key_path: KeyPath) -> int:
        """Give the line of the last key of the path that is written in the file."""
        while key_path and not self.document.entry(key_path):
            key_path = key_path[:-1]
        found = self.document.entry(key_path) if key_path else None
        if found is None:
            return 1
        key, _ = found
        line, _ = line_and_column(self.text, key.start)
        return line


class CaseTurn(Struct, frozen=True):
    """What the user says in one turn of a test."""

    message: str
    answers: list[dict[str, Any]]  # each with the keys of ANSWER
    at: tuple[str | int, ...]  # its key path in the file
    attachments: tuple[str, ...] = ()  # their paths, as they are written


class Expectation(Struct, frozen=True):
    """One `expect` of a test."""

    turn: int | None  # from 0; None for the whole chat
    values: dict[str, Any]  # with the keys of EXPECT; what takes one or more is a list
    at: tuple[str | int, ...]


class SimulatedUser(Struct, frozen=True):
    """The user whom a model plays."""

    goal: str
    persona: str
    max_turns: int
    model: str


class Case(Struct, frozen=True, dict=True):
    """One test. Names in `mocks`, `real` and expectations are `SpannedStr`s, which keep their position."""

    name: str  # the agent's address, then the file's path under Evals/ without its ending
    owner_id: str  # the agent whose Evals/ holds it
    source: CaseSource
    data_source: Source | None = None  # the file that `dataset` names, if it exists
    row: Row | None = None  # set by `for_row`
    user_messages: tuple[str, ...] = ()  # of one run, where a model plays the user
    without_effects: bool = False  # its `real`, `before` and `after` count as empty
    chat_id: str | None = None  # of the chat that it was written from, while it is not among the project's files

    def for_row(self, row: Row | None) -> "Case":
        """Give the test with its templates filled from the row. Without one, give what all rows have in common."""
        if not self.has_data_set:
            return self
        written = self.source.document
        document = Document(self.path, written.text, filled(written.root, row.cells if row else None), written.error)
        values, problems = _read_values(document)
        return replace(self, source=replace(self.source, problems=problems, document=document, values=values), row=row)

    @property
    def flow_names(self) -> list[SpannedStr]:
        """The flows that the test itself calls."""
        checks = [name for expectation in self.expectations for name in expectation.values.get("check", ())]
        return [*self.before, *checks, *self.after]

    @property
    def has_data_set(self) -> bool:
        return "dataset" in self.source.values

    @property
    def data_path(self) -> str | None:
        """The path of its data set. None if it has none, or if that lies outside the project."""
        if not self.has_data_set:
            return None
        return self.path_of(self.source.values["dataset"])

    def path_of(self, written: str) -> str | None:
        """Give a path that the test names as one from the project's folder. None if it leads out of the project."""
        return relative_path(posixpath.dirname(self.path), written.strip())

    @property
    def attachments(self) -> list[str]:
        """The paths of all the files that it attaches, as they are written."""
        paths = [path for paths in self.earlier_attachments.values() for path in paths]
        for turn in self.turns:
            paths += turn.attachments
            paths += [path for answer in turn.answers for path in attachments_under(answer)]
        return list(dict.fromkeys(paths))

    @property
    def data_set(self) -> DataSet | None:
        if self.data_source is None:
            return None
        wanted = frozenset(template.column for template in self.source.templates)
        return read_data_set(self.data_source.path, self.data_source.text, wanted)

    @property
    def columns(self) -> dict[str, str]:
        """The columns that hold the `message`, `went_to`, the expected `answer` and each `inputs.NAME`."""
        columns: dict[str, str] = {}
        for template in self.source.templates:
            match template.keys:
                case ("message",):
                    columns.setdefault("message", template.name)
                case ("expect", "went_to") | ("expect", "went_to", "name"):
                    columns.setdefault("went_to", template.name)
                case ("expect", "equals" | "contains") | ("expect", "judge", "expected"):
                    columns.setdefault("answer", template.name)
                case ("inputs", name):
                    columns.setdefault(f"inputs.{name}", template.name)
        return columns

    @property
    def rows(self) -> list[Row | None]:
        """What to run: the rows of its data set or, for a test without one, a single None."""
        if not self.has_data_set:
            return [None]
        data = self.data_set
        return list(data.rows) if data else []

    @property
    def files(self) -> list[str]:
        """The paths of the test, its recording, its data set, and the files that it or any row attaches."""
        rows = self.rows if "attachments" in self.source.text else []
        attached = dict.fromkeys(self.path_of(path) for row in rows for path in self.for_row(row).attachments)
        return [self.path, self.recording_path, *filter(None, [self.data_path, *attached])]

    @property
    def public_text(self) -> str:
        """All that the test and its row already put into git."""
        cells = self.row.cells.values() if self.row else ()
        return "\n".join([self.source.text, *map(cell_text, cells)])

    @property
    def pass_rate(self) -> float:
        return float(self.source.values.get("pass_rate", 1))

    @property
    def tags(self) -> list[str]:
        return [tag.strip() for tag in self.source.values.get("tags", ())]

    @property
    def skip_reason(self) -> str | None:
        """Why it is not run, which may be empty. None for a test that runs."""
        text: str = self.source.values.get("skip", "").strip()
        flag = FLAGS.get(text.lower())
        if flag is None:
            return text or None
        return "" if flag else None

    @property
    def user(self) -> "SimulatedUser | None":
        if "user" not in self.source.values:
            return None
        values = USER.with_defaults(self.source.values["user"])
        model = values["model"].text if isinstance(values["model"], SpannedStr) else values["model"]
        return SimulatedUser(values["goal"] or "", values["persona"] or "", values["max_turns"], model)

    @property
    def models(self) -> list[str]:
        """The interfaces that the test itself calls: its judge and its user."""
        has_judge = any(expectation.values.get("judge") for expectation in self.expectations)
        user = self.user
        return [*([self.judge_model] if has_judge else []), *([user.model] if user else [])]

    @property
    def before(self) -> list[SpannedStr]:
        return self._with_effects("before")

    @property
    def after(self) -> list[SpannedStr]:
        return self._with_effects("after")

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def recording_path(self) -> str:
        return self.path.rpartition(".")[0] + RECORDING_ENDING

    @property
    def agent(self) -> str:
        """The agent to run: the address that the file gives, or else its owner's id."""
        word: SpannedStr | None = self.source.values.get("agent")
        return word.text if word else self.owner_id

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(self.source.values.get("inputs", {}))

    @property
    def now(self) -> datetime | None:
        """The time that the test pretends it is. Raises ValueError for text that is no time."""
        if "now" not in self.source.values:
            return None
        time = datetime.fromisoformat(self.source.values["now"].strip().upper())
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    @property
    def earlier_messages(self) -> list[dict[str, str]]:
        """The history before the first turn. Each message has a `role` and its `content`."""
        messages = []
        for written in _as_list(self.source.values.get("earlier_messages")):
            role = next((key for key in written if key != "attachments"), "user")
            messages.append({"role": role, "content": written.get(role, "")})
        return messages

    @property
    def earlier_attachments(self) -> dict[int, tuple[str, ...]]:
        """The paths of the files that go with `earlier_messages`, by the index of their message."""
        written = map(attachments_under, _as_list(self.source.values.get("earlier_messages")))
        return {index: paths for index, paths in enumerate(written) if paths}

    @property
    def unattended(self) -> bool:
        return bool(self.source.values.get("unattended"))

    @property
    def mocks(self) -> list[dict[str, Any]]:
        return _as_list(self.source.values.get("mocks"))

    @property
    def real(self) -> list[SpannedStr]:
        return self._with_effects("real")

    @property
    def judge_model(self) -> str:
        word: SpannedStr | None = self.source.values.get("judge_model")
        return word.text if word else CASE.keys["judge_model"].default

    @cached_property
    def turns(self) -> list[CaseTurn]:
        """The turns that are written or, where a model plays the user, those that it has played."""
        if self.user_messages:
            first, *later = self.user_messages
            attached = attachments_under(self.source.values)
            return [CaseTurn(first, [], (), attached), *(CaseTurn(message, [], ()) for message in later)]
        if "user" in self.source.values and not {"message", "attachments"} & self.source.values.keys():
            return []
        turns = []
        for at, values in self._written_turns():
            answers = [_as_mapping(answer, "text") for answer in _as_list(values.get("answers"))]
            turns.append(CaseTurn(values.get("message", ""), answers, at, attachments_under(values)))
        return turns

    @cached_property
    def expectations(self) -> list[Expectation]:
        """The `expect` of each of `turns` that has one, then always that of the whole chat."""
        expectations = []
        for number, (at, values) in enumerate(self._written_turns()):
            if at and "expect" in values:
                expectations.append(Expectation(number, _expected(values), (*at, "expect")))
        expectations.append(Expectation(None, _expected(self.source.values), ("expect",)))
        return expectations

    def _with_effects(self, key: str) -> list[SpannedStr]:
        return [] if self.without_effects else _as_list(self.source.values.get(key))

    def _written_turns(self) -> list[tuple[tuple[str | int, ...], dict[str, Any]]]:
        """List the key path and values of each turn. Without `turns`, the file itself is the one turn."""
        values = self.source.values
        if "turns" not in values:
            return [((), values)]
        return [(("turns", index), _as_mapping(turn, "message")) for index, turn in enumerate(values["turns"])]


def attachments_under(values: dict[str, Any]) -> tuple[str, ...]:
    """Give the paths under the `attachments` of a message or an answer. An empty cell of a data set gives none."""
    return tuple(path.strip() for path in _as_list(values.get("attachments")) if path.strip())


def read_case(path: str, text: str) -> CaseSource:
    document = parse_yaml(path, text)
    values, problems = _read_values(document)
    if "dataset" not in values:
        return CaseSource(path, text, problems, document=document, values=values)
    # A template is no number or choice yet. Filling merges keys, so only the written tree shows one that is set twice.
    duplicates = [problem for problem in problems if problem.code == "duplicate-key"]
    values, problems = _read_values(Document(path, text, filled(document.root, None), document.error))
    templates = tuple(templates_in(document.root))
    return CaseSource(path, text, problems + duplicates, document=document, values=values, templates=templates)


def _read_values(document: Document) -> tuple[dict[str, Any], list[Problem]]:
    root = _with_lists(document.root, CASE)
    return read_document(Document(document.path, document.text, root, document.error), CASE)


def _with_lists(written: Node | None, kind: Kind | None) -> Any:
    """Copy the tree, and wrap in a list each mapping that stands for a list of one.

    `called: {pay: {times: 1}}` becomes `called: [{pay: {times: 1}}]`.
    """
    node = written and follow(written)
    if not (kind and record_in(kind) and isinstance(node, Mapping | Sequence)):
        return written
    item_kind = kind_under(kind, 0)
    if isinstance(node, Sequence) or item_kind:
        items = node.items if isinstance(node, Sequence) else [node]
        # What is listed where no list belongs are the mappings that `<<` merges.
        return Sequence(node.start, node.end, [_with_lists(item, item_kind or kind) for item in items])
    parts: list[Node] = []
    for key, value in node.pairs():
        value_kind = kind if is_merge(key) else kind_under(kind, getattr(key, "value", ""))
        parts += [key, _with_lists(value, value_kind)]
    return Mapping(node.start, node.end, parts)


@lru_cache(maxsize=256)
def looks_like_a_test(text: str) -> bool:
    """Whether it has a message and an `expect`, and no key that a test cannot have."""
    keys = set(re.findall(r"(?m)^(?!x-)([\w-]+) *:", text))
    return keys <= CASE.keys.keys() and not keys.isdisjoint(CASE.one_of) and "expect:" in text


def cases_of(project: "ProjectSnapshot") -> list[Case]:
    """List the project's tests, broken ones too, by agent and then by path."""
    return list(project.cached(_find_cases, lambda: _find_cases(project)))


def _find_cases(project: "ProjectSnapshot") -> list[Case]:
    places = project.layout.agents.values()
    addresses = Counter(place.address for place in places if place.evals)
    cases = []
    for place in places:
        for path in place.evals:
            owner = place.address if addresses[place.address] == 1 else place.id
            stem = path.removeprefix(f"{place.folder}/Evals/").rpartition(".")[0]
            if isinstance(source := project.sources[path], CaseSource):
                case = Case(f"{owner}/{stem}", place.id, source)
                if data_path := case.data_path:
                    case = replace(case, data_source=project.sources.get(data_path))
                cases.append(case)
    return cases


def is_named(name: str, agent_name: str, agent_id: str) -> bool:
    """Whether a case's `credit-card` or `banking/credit-card` stands for that agent."""
    return name == agent_name or ("/" in name and f"/{agent_id}".endswith(f"/{name}"))


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _as_mapping(value: Any, key: str) -> dict[str, Any]:
    """Expand the short form, a single value, into the mapping that it stands for."""
    return value if isinstance(value, dict) else {key: value}


def _expected(values: dict[str, Any]) -> dict[str, Any]:
    return {key: _as_list(value) if key in _LISTS else value for key, value in values.get("expect", {}).items()}
