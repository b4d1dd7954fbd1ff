"""The OpenAPI document is valid, and true of the server."""

import fnmatch
import re

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV30SpecValidator, OpenAPIV31SpecValidator
from owslib.ogcapi import API
from samples import Samples


@pytest.fixture(scope="module")
def document(site):
    return site.get("/openapi.json").json()


def assert_as_documented(document, operation, reply):
    responses = operation["responses"]
    documented = responses[str(reply.status_code)] if reply.ok else responses["default"]
    if "content" not in documented:
        assert not reply.content
        return
    found = reply.headers["Content-Type"].removesuffix("; charset=utf-8")
    known = [pattern for pattern in documented["content"] if fnmatch.fnmatch(found, f"{pattern}*")]
    assert known, f"{reply.url} gave {found}"
    schema = documented["content"][known[0]].get("schema")
    assert schema is not None or "json" not in known[0], f"{reply.url} has no schema"
    if schema:
        whole = schema | {"components": document["components"]}
        Draft202012Validator(whole).validate(reply.json())


def test_it_is_valid(site, document):
    OpenAPIV31SpecValidator(document).validate()
    assert document["servers"] == [{"url": site.url}]


def test_owslib_finds_a_valid_older_version(site, document):
    older = API(f"{site.url}/ogc").api()
    OpenAPIV30SpecValidator(older).validate()
    assert list(older["paths"]) == list(document["paths"])


def test_every_rendering_parameter_is_described(site, document):
    refusal = site.problem("PUT", "/layers/dem/style", 400, json={"unheard": 1})
    listed = document["components"]["parameters"]
    assert set(listed) - {"limit"} == set(refusal.split("the parameters are ")[1].split(", "))
    assert all(parameter["description"] for parameter in listed.values())


def test_every_route_answers_as_documented(start, tmp_path, document):
    samples = Samples(start("--allow", tmp_path), tmp_path)
    # Deleting comes last, and the layer after its style.
    order = {"put": 0, "post": 1, "patch": 1, "get": 2, "delete": 3}
    routes = [(verb, path) for path, item in document["paths"].items() for verb in item]
    for verb, path in sorted(routes, key=lambda route: (order[route[0]], -len(route[1]))):
        address, options = samples.request(verb, path)
        reply = samples.server.ask(verb.upper(), address, **options)
        assert_as_documented(document, document["paths"][path][verb], reply)


def test_errors_are_as_documented(site, document):
    for path, item in document["paths"].items():
        if "{" in path and "get" in item:
            reply = site.session.get(site.url + re.sub(r"\{\w+\}", "none", path))
            assert 400 <= reply.status_code < 500, path
            assert_as_documented(document, item["get"], reply)


def test_every_kind_of_layer_fits_the_schemas(start, tmp_path, document):
    server = Samples(start("--allow", tmp_path), tmp_path).server
    definitions = [
        {"type": "Mosaic", "layers": ["dem"]},
        {"type": "Stack", "layers": ["dem", {"id": "plots", "style": {"opacity": 0.5}}]},
        {"type": "Overlay", "op": "clip", "left": "dem", "right": "plots", "right_buffer": 9},
        {"type": "Overlay", "op": "union", "left": "plots", "right": "plots"},
    ]
    defined = [server.define(definition).name for definition in definitions]
    for name in ["dem", "plots", "pins", *defined]:
        for route in ["", "/point/{lon},{lat}", "/statistics", "/tilejson.json"]:
            reply = server.get(f"/layers/{name}" + route.format(lon=13.84, lat=47.98))
            assert_as_documented(document, document["paths"]["/layers/{id}" + route]["get"], reply)
    assert_as_documented(document, document["paths"]["/layers"]["get"], server.get("/layers"))
