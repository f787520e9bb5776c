"""An OpenAPI description that is split into several files."""

import json

import pytest

from studio.project.openapi.files import read_openapi
from tests.support.provider import call

SPLIT = """
=== shop.yaml
openapi: 3.0.3
paths: {$ref: api/paths.yaml}
x-id: {name: id, in: path, schema: {type: integer}}
Note: {type: boolean}
=== api/paths.yaml
/orders/{id}:
  put: {$ref: "./orders/update%20it.yml"}
=== api/orders/update it.yml
operationId: update
parameters: [$ref: "../../shop.yaml#/x-id"]
requestBody: {content: {application/json: {schema: {$ref: "../schemas.json#/Order"}}}}
=== api/schemas.json
{"Order": {"properties": {"note": {"$ref": "#/Note"}, "next": {"$ref": "schemas.json#/Order"}}, "type": "object"},
 "Note": {"type": "string"}}
"""


def offered_arguments(api):
    tools = api.harness.provider.requests[-1].body["tools"]
    (update,) = [tool["function"] for tool in tools if tool["function"]["name"] == "API__shop__update"]
    return update["parameters"]["properties"]


async def test_each_reference_counts_from_the_file_that_holds_it(api):
    api.harness.write(SPLIT)
    api.waive_approvals()
    await api.run(call("API__shop__update", id=7, note="soon"))
    assert offered_arguments(api) == {"id": {"type": "integer"}, "note": {"type": "string"}, "next": {"type": "object"}}
    assert (api.server.lines, json.loads(api.server.requests[0].body)) == (["PUT /v1/orders/7"], {"note": "soon"})


async def test_the_next_turn_follows_a_file_that_was_missing_or_has_changed(api):
    api.harness.write(SPLIT)
    schemas = api.harness.root / "api/schemas.json"
    schemas.unlink()
    api.harness.respond(main="Hello")
    assert "`api/schemas.json#/Order`. There is no such file." in (await api.harness.run()).error
    for name in ("first", "second"):
        schemas.write_text(json.dumps({"Order": {"properties": {name: {}}}}))
        await api.harness.run()
        assert list(offered_arguments(api)) == ["id", name]


def test_a_build_that_would_leave_out_one_of_the_files_is_refused(api):
    api.harness.write(SPLIT + "=== .gitignore\nschemas.json\n")
    built = api.harness.cli("build", "-o", str(api.harness.root / "out.zip"))
    assert "the project reads api/schemas.json" in built.stdout + built.stderr


@pytest.mark.parametrize("name", ["../out.yaml", "%2E%2E/out.yaml", "link.yaml", ".hidden/a.yaml", "studio.local.yaml"])
def test_no_hidden_file_setting_or_file_outside_is_read(tmp_path, name):
    root = tmp_path / "project"
    (root / ".hidden").mkdir(parents=True)
    for path in (tmp_path / "out.yaml", root / ".hidden/a.yaml", root / "studio.local.yaml"):
        path.write_text("{name: private, in: query}")
    (root / "link.yaml").symlink_to(tmp_path / "out.yaml")
    (root / "shop.yaml").write_text(f"openapi: 3.0.0\npaths: {{/a: {{get: {{parameters: [$ref: '{name}']}}}}}}")
    description = read_openapi(root / "shop.yaml", root)
    assert description.other_files == ()
    assert description.operations["get_a"].error
