"""Reading OpenAPI files: names, schemas, and files that are broken."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from studio.project.openapi import yaml_to_json
from studio.project.openapi.document import Document
from studio.project.openapi.files import read_openapi
from studio.project.openapi.operations import describe


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "api").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_openapi(tmp_path / "api")

    return read


@pytest.fixture
def operation(read):
    def operation(schema, **schemas):
        """The only operation of a file, whose body has this schema."""
        post = {"requestBody": {"content": {"application/json": {"schema": schema}}}}
        document = {"openapi": "3.0.3", "paths": {"/a": {"post": post}}, "components": {"schemas": schemas}}
        return read(json.dumps(document)).operations["post_a"]

    return operation


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def test_each_operation_gets_a_name_that_does_not_depend_on_their_order(read):
    paths = [
        "/a: {get: {operationId: find}, post: {operationId: 'make it [new]'}, trace: {}}",
        "/b: {delete: {operationId: find}, put: {operationId: repos/set}}",
        "'/c/{id}': {get: {}}",
        "/d-e: {get: {}}",
        "/d/e: {get: {}}",
    ]

    def routes(lines):
        operations = read(f"openapi: 3.1.0\npaths: {{{', '.join(lines)}}}").operations
        return {name: operation.route for name, operation in operations.items()}

    assert list(routes(paths))[:5] == ["find_get_a", "make_it_new_", "find_delete_b", "repos/set", "get_c_id"]
    assert len(routes(paths)) == 7
    assert routes(paths) == routes(paths[::-1])


def test_parameters_of_one_name_get_arguments_of_their_own(read):
    description = read("""
openapi: 3.0.0
paths:
  /a/{id}/{undescribed}:
    parameters: [{name: id, in: query, description: Old}, {name: Authorization, in: header}]
    put:
      parameters: [{name: id, in: query, description: New}, {name: "page[size]", in: query}, $ref: "#/x-id"]
      requestBody: {content: {application/json: {schema: {properties: {id: {}, body_id: {}}}}}}
x-id: {name: id, in: path, schema: {type: integer}}
""")
    schema = description.operations["put_a_id_undescribed"].signature.schema()
    assert list(schema["properties"]) == ["id", "undescribed", "query_id", "page_size", "body_id_2", "body_id"]
    assert (schema["properties"]["query_id"], schema["required"]) == ({"description": "New"}, ["id", "undescribed"])


# Recordings hold these results, so a change here makes users' tests stale.
@pytest.mark.parametrize(
    ("written", "converted"),
    [
        ({"type": "string", "nullable": True, "enum": ["a"]}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"type": ["string", "null"], "example": "a", "x-own": 1}, {"type": ["string", "null"]}),
        ({"nullable": True, "allOf": [ref("Id")]}, {"type": ["integer", "null"]}),
        ({"nullable": True, "oneOf": [ref("Id")]}, {"anyOf": [{"type": "integer"}, {"type": "null"}]}),
        (ref("Id") | {"description": "Own"}, {"type": "integer", "description": "Own"}),
        (
            {"minimum": 0, "exclusiveMinimum": True, "exclusiveMaximum": 9},
            {"exclusiveMinimum": 0, "exclusiveMaximum": 9},
        ),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "file", "required": True, "pattern": r"\p{L}", "maxLength": "9", "enum": 1}, {}),
        (
            {"required": ["id", "a"], "properties": {"id": {"readOnly": True}, "a": {}}},
            {"required": ["a"], "properties": {"a": {}}},
        ),
        (ref("Node"), {"type": "object", "properties": {"next": {"type": "object"}}}),
    ],
)
def test_a_schema_becomes_json_schema(operation, written, converted):
    node = {"type": "object", "properties": {"next": ref("Node")}}
    found = operation({"properties": {"value": written}}, Id={"type": "integer"}, Node=node)
    assert found.signature.schema()["properties"] == {"value": converted}
    Draft202012Validator.check_schema(found.signature.schema())


def test_a_body_of_several_schemas_gives_the_properties_of_all(operation):
    variants = [
        {"required": ["kind", "lives"], "properties": {"kind": {"const": "cat"}, "lives": {}}},
        {"required": ["kind"], "properties": {"kind": {"const": "dog"}}},
    ]
    pet = {"required": ["name"], "properties": {"name": {}}}
    schema = operation({"allOf": [ref("Pet"), {"oneOf": variants}]}, Pet=pet).signature.schema()
    assert schema["properties"] == {"kind": {"anyOf": [{"const": "cat"}, {"const": "dog"}]}, "lives": {}, "name": {}}
    assert schema["required"] == ["kind", "name"]


def test_schemas_that_multiply_at_each_level_stay_small(operation):
    schemas = {f"S{level}": {"properties": {name: ref(f"S{level + 1}") for name in "abc"}} for level in range(50)}
    schema = operation(ref("S0"), **schemas, S50={}).signature.schema()
    assert list(schema["properties"]) == ["a", "b", "c"]
    assert len(json.dumps(schema)) < 20_000


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("other.yaml#/A", "no such file"),
        ("#/nowhere", "not in the file"),
        (ref("Loop")["$ref"], "to itself"),
    ],
)
def test_an_operation_with_a_reference_that_leads_nowhere_says_so(operation, reference, cause):
    assert cause in operation({"properties": {"a": {"$ref": reference}}}, Loop=ref("Loop")).error


def test_no_remote_reference_is_fetched(operation):
    from tests.support.rest_api import RestApi

    with RestApi() as server:
        assert operation({"$ref": f"{server.url}/order.json"}).error
    assert server.requests == []


def test_yaml_is_read_as_version_1_2():
    text = b"a: &a {no: no, day: 2030-01-31, zip: 0123, 200: 1.5}\nb: {<<: *a, day: ~, q: '1'}"
    first = {"no": "no", "day": "2030-01-31", "zip": "0123", "200": 1.5}
    assert json.loads(yaml_to_json.yaml_to_json(text)) == {"a": first, "b": first | {"day": None, "q": "1"}}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no OpenAPI 3 file"),
        ("[1]", "no OpenAPI 3 file"),
        ("swagger: '2.0'", "Swagger 2"),
        ('{"openapi": "3.0.0",\n"paths": {]}', "Line 2"),
        ("a: 1".encode("utf-16"), "not UTF-8"),
        (b'{"openapi": "3.0.0", "components": {"\xff": 1}}', "not UTF-8"),
        ("a: " + "[" * 500 + "]" * 500, "nested too deeply"),
        ('{"a": ' * 5000 + "1" + "}" * 5000, "nested too deeply"),
        (BOMB, "too large"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_used_says_why(read, text, cause):
    assert cause in read(text).error


def test_a_large_yaml_file_is_converted_once_until_it_changes(read, monkeypatch):
    conversions = []
    convert = yaml_to_json.yaml_to_json
    monkeypatch.setattr(yaml_to_json, "yaml_to_json", lambda data: conversions.append(1) or convert(data))
    text = f"openapi: 3.1.0\nx-filler: {'a' * 300_000}\npaths: {{/a: {{get: {{}}}}}}"
    names = [list(read(version).operations) for version in (text, text, text.replace("/a", "/b"))]
    assert (names, len(conversions)) == ([["get_a"], ["get_a"], ["get_b"]], 2)


WORDS = (
    "$ref", "#/paths", "type", "object", "array", "properties", "required", "items", "allOf", "oneOf", "nullable",
    "additionalProperties", "name", "in", "path", "query", "id", "schema", "content", "encoding", "style", "url",
)  # fmt: skip
JUNK = st.recursive(
    st.sampled_from([*WORDS, "", None, True, 1]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
    max_leaves=15,
)


@given(JUNK, JUNK, st.sampled_from(["application/json", "multipart/form-data"]))
def test_values_of_any_shape_give_an_error_or_a_schema_that_can_be_used(junk, schema, media_type):
    post = {
        "operationId": junk,
        "servers": [junk],
        "parameters": [junk, {"name": "id", "in": "query", "schema": schema, "style": junk}],
        "requestBody": {"content": {media_type: {"schema": schema, "encoding": junk}}},
    }
    document = {"openapi": "3.1.0", "paths": {"/{id}": {"post": post}, "/junk": junk}}
    for operation in describe(Document(json.dumps(document).encode())).operations.values():
        if not operation.error:
            Draft202012Validator.check_schema(operation.signature.schema())
