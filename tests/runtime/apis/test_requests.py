"""Each argument of an API call arrives in its own place in the request, and nowhere else."""

import json
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.agents.arguments import ArgumentError
from studio.project.openapi.document import Document
from studio.project.openapi.operations import describe
from studio.runtime.apis.requests import RequestBuilder
from tests.support.provider import call


def build(arguments, path="/a", protected=(), **operation):
    document = {"openapi": "3.1.0", "paths": {path: {"post": operation}}}
    (found,) = describe(Document(json.dumps(document).encode())).operations.values()
    return RequestBuilder(found, found.signature, protected).build(arguments)


def body(media_type, schema, **more):
    return {"content": {media_type: {"schema": schema, **more}}}


async def test_arguments_arrive_in_the_path_the_query_a_header_and_the_body(api):
    api.waive_approvals()
    await api.run(
        call("API__shop__listOrders", customer="a&b=c #ü", **{"X-Note": "hi"}),
        call("API__shop__updateOrder", id="a b?c=%41#", body_id="new", note=None),
    )
    listing, update = api.server.requests
    assert listing.line == "GET /v1/orders?customer=a%26b%3Dc%20%23%C3%BC"
    assert listing.headers["X-Note"] == "hi"
    assert update.line == "PUT /v1/orders/a%20b%3Fc%3D%2541%23"
    assert (update.headers["Content-Type"], json.loads(update.body)) == (
        "application/json",
        {"id": "new", "note": None},
    )


@pytest.mark.parametrize("value", ["", " ", ".", "..", "%2e%2E", "%252e", "..;x", "7/refund", "..\\a", "7%2Frefund"])
async def test_a_path_argument_that_could_leave_its_segment_is_refused_before_anyone_is_asked(api, value):
    done = await api.run(call("API__shop__deleteOrder", id=value))
    assert done.status == "done"
    assert "Nothing ran, because “id” is" in done.answer
    assert api.server.requests == []


@given(st.text(st.sampled_from("./\\%2eEfF5?#;a é\n\0"), max_size=8))
def test_any_path_argument_is_refused_or_is_one_segment_even_when_decoded(value):
    try:
        path = build({"id": value}, "/orders/{id}/lines").path
    except ArgumentError:
        return
    assert unquote(path.split("/")[2]) == value
    assert not set(path) & set("?#; \n")
    _, first, middle, last = unquote(unquote(path)).replace("\\", "/").split("/")
    assert (first, last) == ("orders", "lines")
    assert middle not in ("", ".", "..")


def test_a_parameter_that_the_file_lets_hold_slashes_still_cannot_climb():
    parameters = [{"name": "file", "in": "path", "x-multi-segment": True}]
    assert build({"file": "a/b.txt"}, "/files/{file}", parameters=parameters).path == "/files/a%2Fb.txt"
    with pytest.raises(ArgumentError):
        build({"file": "a/../../admin"}, "/files/{file}", parameters=parameters)


async def test_a_header_argument_cannot_start_another_header(api):
    done = await api.run(call("API__shop__listOrders", **{"X-Note": "a\r\nX-Admin: 1"}))
    assert "one line of ASCII" in done.answer
    assert api.server.requests == []


@pytest.mark.parametrize("key", ["customer", "Customer", "customer[]", "key", "region", "_method"])
async def test_an_object_in_the_query_cannot_set_what_belongs_to_another(api, key):
    api.configure(path="/v1?key=1")
    done = await api.run(call("API__shop__listOrders", filter={key: "2"}), inputs={"customer": "1", "region": "n"})
    assert "cannot be set from inside another argument" in done.answer
    assert api.server.requests == []


async def test_the_query_of_the_base_url_goes_with_each_request(api):
    api.configure(path="/v1/?customer=9")
    await api.run(call("API__shop__listOrders", filter={"open": True}))
    assert api.server.lines == ["GET /v1/orders?customer=9&open=true"]
    listing = api.harness.requests("main")[0].body["tools"][0]["function"]
    assert list(listing["parameters"]["properties"]) == ["filter", "X-Note"]


LIST = ["a", "b,c"]
OBJECT = {"x": 1, "y": "z"}


@pytest.mark.parametrize(
    ("location", "style", "explode", "value", "written"),
    [
        ("path", "simple", False, LIST, "a,b%2Cc"),
        ("path", "simple", False, OBJECT, "x,1,y,z"),
        ("path", "simple", True, OBJECT, "x=1,y=z"),
        ("path", "simple", False, 7.0, "7"),
        ("path", "label", False, LIST, ".a,b%2Cc"),
        ("path", "label", True, OBJECT, ".x=1.y=z"),
        ("path", "matrix", False, LIST, ";id=a,b%2Cc"),
        ("path", "matrix", True, LIST, ";id=a;id=b%2Cc"),
        ("path", "matrix", True, OBJECT, ";x=1;y=z"),
        ("query", "form", True, LIST, "id=a&id=b%2Cc"),
        ("query", "form", False, LIST, "id=a,b%2Cc"),
        ("query", "form", True, OBJECT, "x=1&y=z"),
        ("query", "form", False, OBJECT, "id=x,1,y,z"),
        ("query", "form", True, False, "id=false"),
        ("query", "form", True, None, ""),
        ("query", "spaceDelimited", False, [1, 2], "id=1%202"),
        ("query", "pipeDelimited", False, [1, 2], "id=1%7C2"),
        ("query", "deepObject", True, {"x": [1]}, "id%5Bx%5D%5B0%5D=1"),
        ("header", "simple", True, OBJECT, "x=1,y=z"),
        ("cookie", "form", True, "a; admin=1", "id=a%3B%20admin%3D1"),
    ],
)
def test_a_value_is_written_in_the_style_of_its_parameter(location, style, explode, value, written):
    parameter = {"name": "id", "in": location, "style": style, "explode": explode}
    request = build({"id": value}, "/{id}" if location == "path" else "/", parameters=[parameter])
    assert request.path[1:] + request.query + "".join(request.headers.values()) == written


def test_a_parameter_with_a_media_type_is_sent_as_json():
    parameter = {"name": "q", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}}
    assert parse_qsl(build({"q": {"a": [1]}}, parameters=[parameter]).query) == [("q", '{"a":[1]}')]


def test_a_form_body_is_written_by_its_encodings():
    schema = {"properties": {"note": {}, "tags": {}, "meta": {}}}
    form = body("application/x-www-form-urlencoded", schema, encoding={"meta": {"style": "deepObject"}})
    request = build({"note": "a&b", "tags": [1, 2], "meta": {"k": "v"}}, requestBody=form)
    assert request.headers == {"Content-Type": "application/x-www-form-urlencoded"}
    assert parse_qsl(request.body.decode()) == [("note", "a&b"), ("tags", "1"), ("tags", "2"), ("meta[k]", "v")]


def test_a_multipart_body_sends_the_text_of_a_file_and_reads_none():
    schema = {"properties": {"file": {"type": "string", "format": "binary"}, "meta": {}, "tags": {}}}
    request = build(
        {"file": __file__, "meta": {"a": 1}, "tags": ["é", 2]}, requestBody=body("multipart/form-data", schema)
    )
    message = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    parts = [
        (
            part.get_param("name", header="Content-Disposition"),
            part.get_filename(),
            part.get_payload(decode=True).decode(),
        )
        for part in message.get_payload()
    ]
    assert parts == [("file", "file", __file__), ("meta", None, '{"a":1}'), ("tags", None, "é"), ("tags", None, "2")]


@pytest.mark.parametrize(
    ("media_type", "schema", "arguments", "sent"),
    [
        ("application/json", {"type": "array"}, {"body": [1]}, b"[1]"),
        ("application/json", {"type": "object"}, {"body": {"a": 1}}, b'{"a":1}'),
        ("application/json", {"properties": {"a": {}}, "additionalProperties": True}, {"b": 2}, b'{"b":2}'),
        ("application/json", {"properties": {"a": {}}}, {}, None),
        ("application/xml", {"type": "object"}, {"body": "<a/>"}, b"<a/>"),
    ],
)
def test_a_body_is_sent_as_its_media_type_says(media_type, schema, arguments, sent):
    assert build(arguments, requestBody=body(media_type, schema)).body == sent


def test_a_free_form_body_cannot_hold_an_input():
    with pytest.raises(ArgumentError, match="customer_id"):
        build({"body": {"customer_id": 2}}, protected=["customerId"], requestBody=body("application/json", {}))
