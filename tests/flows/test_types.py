"""A type that only the worker can import has the schema, and gives the value, that it would in Studio's process."""

import sys
from textwrap import dedent
from types import ModuleType

import pytest

from studio.agents.arguments import Field, check, schema_of
from studio.evals.parameter_schema import of_flow
from studio.flows.executor import Exchange
from studio.project.definitions import FlowDef
from studio.util.json_refs import inline_refs
from tests.flows.helpers import direct, results
from tests.support.provider import call

TYPES = dedent('''
    import enum, ipaddress, msgspec, pydantic, typing
    from collections.abc import Mapping, Sequence
    from dataclasses import dataclass, field
    from datetime import date, datetime, time, timedelta
    from decimal import Decimal
    from pathlib import Path
    from typing import *
    from uuid import UUID

    class Tier(str, enum.Enum):
        """How much a customer pays."""
        GOLD = "gold"
        BEST = "gold"
        TIN = "tin"

    class Rights(enum.IntFlag):
        READ = 1
        WRITE = 2

    class Point(NamedTuple):
        x: int
        tier: Tier = Tier.TIN

    class Filter(TypedDict, total=False):
        since: Required[datetime]
        text: Annotated[str, "A note"]

    @dataclass(frozen=True)
    class Money:
        amount: Decimal = Decimal("1.5")

    @dataclass
    class Node:
        """A part
        of a tree."""
        name: str
        size: Annotated[int, pydantic.Field(gt=0)] = 1
        price: Money = Money()
        tags: tuple[str, ...] = ("a",)
        children: list["Node"] = field(default_factory=list)
        at: Point = field(default_factory=lambda: Point(0))

    T = TypeVar("T")

    @dataclass
    class Box(Generic[T]):
        item: T

    @dataclass
    class File:
        path: Path

    class Line(msgspec.Struct):
        count: Annotated[int, msgspec.Meta(gt=0)] = 1

    class Model(pydantic.BaseModel):
        """A model."""
        tier: Tier
        inner: Optional["Model"] = None

    Id = NewType("Id", int)
''')
SAMPLES = {
    "Any": {"a": [1]},
    "Annotated[str, 'Who']": 5,
    "Optional[Tier]": "gold",
    "Rights": 3,
    "Literal['b', 'a', None]": "a",
    "List[Point]": [[1], [2, "gold"]],
    "Filter": {"since": "2027-03-01T09:00:00Z"},
    "Node": {"name": "n", "children": [{"name": "m", "price": {"amount": 2}}]},
    "Box[date]": {"item": "2027-03-01"},
    "dict[Tier, set[int]]": {"tin": [1]},
    "Mapping[str, Sequence[float]]": {"a": [1]},
    "tuple[UUID, time, timedelta, bytes]": ["c0ffee00-0000-4000-8000-000000000000", "09:00:00", "P1D", "YQ=="],
    "tuple": [1, 2],
    "Id": "3",
    "File": {"path": "a/b"},
    "Money | Box[int]": {"item": 1},
    "ipaddress.IPv4Address": "10.0.0.1",
    "Line": {"count": "2"},
    "Annotated[int, msgspec.Meta(le=5), 'Few']": 2,
    "Annotated[list[Model], 'Models']": [{"tier": "tin", "inner": {"tier": "gold"}}],
    "Annotated[int, pydantic.Field(ge=1)] | None": "4",
}


async def test_each_type_has_the_same_schemas_and_values_as_in_this_process(harness, monkeypatch):
    flows = (f"def take_{n}(value: {kind}):\n    return repr(value)\n" for n, kind in enumerate(SAMPLES))
    harness.write("=== Flows/flows.py\n" + TYPES + "".join(flows))
    module = ModuleType("sample_types")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(TYPES, vars(module))
    edition = harness.runtime.services.flows.edition(["Flows"])
    for number, (kind, value) in enumerate(SAMPLES.items()):
        real = [Field("value", eval(kind, vars(module)))]
        loaded = await edition.load(FlowDef(f"take_{number}", "Flows/flows.py", 1, "Flows", "", ()), Exchange(30))
        assert of_flow(loaded.fields) == of_flow(real), kind
        assert inline_refs(schema_of(loaded.fields)) == inline_refs(schema_of(real)), kind
        assert await direct(harness, f"take_{number}", value=value) == repr(check(real, {"value": value})["value"])


async def test_a_dataclass_checks_itself_before_any_guard_runs(harness):
    harness.flows("""
        from dataclasses import dataclass

        @dataclass
        class Span:
            days: int

            def __post_init__(self):
                if self.days > 30:
                    raise ValueError("at most 30 days")

        def book(span: Span): ...

        def Guard():
            _log("asked")
    """)
    harness.agents(main="tools: [{book: {before: Guard}}]")
    (refused,) = await results(harness, call("book", span={"days": 31}))
    assert ("“span” does not fit: at most 30 days" in refused, harness.log) == (True, [])


@pytest.mark.parametrize(
    "kind", ["datetime", "None | datetime", "dict[str, list[datetime]]", "Filter", "Box[datetime]"]
)
def test_a_datetime_has_its_format_for_the_model_and_not_in_a_recording(kind, monkeypatch):
    module = ModuleType("sample_types")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(TYPES, vars(module))
    fields = [Field("when", eval(kind, vars(module)))]
    assert str(schema_of(fields)).count("'format': 'date-time'") == 1
    assert "format" not in str(of_flow(fields))
