"""The OpenAPI document, and that it says what the server does."""

import re
import uuid
from pathlib import Path

import pytest
from jsonschema import ValidationError
from openapi_spec_validator import OpenAPIV31SpecValidator

from .api import DOCUMENT, OPERATIONS, ROOT, Answer, check

SOURCE = Path(__file__).parents[3] / "src"


def test_the_served_document_is_valid_openapi_3_1(api):
    served = api.get("openapi.json")
    OpenAPIV31SpecValidator(served).validate()
    assert served == DOCUMENT


def test_every_route_is_documented():
    source = "".join(path.read_text() for path in (SOURCE / "rest").glob("*.rs"))
    paths = dict(re.findall(r'const (\w+): &str = "(/.*)";', source))
    routes = re.findall(r'\.route\("?([^",]+)"?, (.*)', source)
    assert len(routes) == source.count(".route(")
    routed = {
        (method.upper(), paths.get(path, path))
        for path, handlers in routes
        for method in re.findall(r"\b(get|head|post|put|patch|delete)\(", handlers)
    }
    assert routed == set(OPERATIONS)


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_every_operation_is_routed_and_refuses_an_unknown_parameter(api, method, path):
    if not path.startswith(ROOT):
        assert api.call(method, path).status < 300
        return
    answer = api.call(method, re.sub(r"\{\w+\}", str(uuid.uuid4()), path), colour="amber")
    assert (answer.status, answer.error) == (400, "This call has no parameter 'colour'")


def test_a_wrong_path_or_method_is_told_in_json(api):
    answer = api.call("GET", "query")
    assert (answer.status, "openapi.json" in answer.error) == (404, True)
    assert api.call("GET", "sql").status == 405
    assert api.call("GET", "databases/%FF/tables").status == 400


def test_no_object_in_an_answer_may_have_undeclared_fields():
    def objects(node):
        if isinstance(node, dict):
            yield from [node] * ("properties" in node and bool({"type", "$ref"} & set(node)))
            node = list(node.values())
        for child in node if isinstance(node, list) else []:
            yield from objects(child)

    # These are closed where they are used.
    shared = [DOCUMENT["components"]["schemas"][name] for name in ("QueryFields", "JobFields")]
    for schema in objects(DOCUMENT):
        closings = (schema.get("additionalProperties"), schema.get("unevaluatedProperties"))
        assert False in closings or schema in shared, schema


@pytest.mark.parametrize(
    ("status", "old", "new"),
    [(200, '"id"', '"extra": 1, "id"'), (200, "null", '"none"'), (200, "7", "NaN"), (201, "", "")],
)
def test_the_client_notices_an_answer_that_departs_from_the_document(api, status, old, new):
    answer = api.call("POST", "sql", {"sql": "SELECT 7"})
    changed = Answer(status, answer.headers, new.join(answer.text.rsplit(old or "\n", 1)))
    with pytest.raises((AssertionError, ValidationError)):
        check("POST", f"{ROOT}/sql", changed)
