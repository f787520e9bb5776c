import json
import re

from hypothesis import given
from hypothesis import strategies as st

from studio.agents.tool_names import wire_names
from studio.util.json_refs import inline_refs


@given(st.lists(st.text("a.é_ ", max_size=3) | st.text("ab", min_size=1, max_size=2).map(("x" * 63).__add__)))
def test_wire_names_are_valid_unique_and_stable(names):
    wire = wire_names(names)
    assert len(set(wire.values())) == len(set(names))
    for name, fit in wire.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", fit)
        assert wire_names([name]) == {name: fit}
        assert (fit == name) == bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name))


def test_a_changed_name_gives_way_to_a_real_one():
    taken = wire_names(["a.b"])["a.b"]
    wire = wire_names(["a.b", taken])
    assert wire[taken] == taken != wire["a.b"]


def test_references_are_inlined_and_recursion_ends():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/a~1b"}, "definitions": {"type": "string"}}}
    schema = {"properties": {"top": {"$ref": "#/$defs/a~1b", "description": "Mine"}}, "$defs": {"a/b": node}}
    before = json.dumps(schema)
    inner = {"next": {"type": "object"}, "definitions": {"type": "string"}}
    assert inline_refs(schema) == {
        "properties": {"top": {"type": "object", "properties": inner, "description": "Mine"}}
    }
    assert json.dumps(schema) == before


def test_references_that_lead_nowhere_allow_anything():
    schema = {"anyOf": [{"$ref": "other.json"}, {"$ref": "#/$defs/gone"}, {"$ref": "#"}]}
    assert inline_refs(schema) == {"anyOf": [{}, {}, {}]}


def test_doubling_and_endless_chains_stay_small():
    definitions = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(1500)}
    text = json.dumps(inline_refs({"$ref": "#/$defs/0", "$defs": definitions}))
    assert "$ref" not in text
    assert len(text) < 100_000
