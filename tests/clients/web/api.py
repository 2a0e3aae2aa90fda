"""A client of the REST routes, which checks every answer against the server's OpenAPI document."""

import http.client
import json
import re
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, reduce
from pathlib import Path
from urllib.parse import urlencode

from jsonschema import Draft202012Validator
from protocol.waiting import PATIENCE, until
from protocol.wire import basic

from peers.server import HOST

ROOT = "/api/v1"
# The binary embeds it, and a test sees to it that the served one is the same.
DOCUMENT = json.loads((Path(__file__).parents[3] / "src/rest/openapi.json").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
}
# What an operation's `default` stands for. It must list any other status.
REFUSALS = {400, 401, 403, 408, 413, 429, 500, 503}
ACTIVE = {"queued", "running", "suspended", "streaming"}


@dataclass(frozen=True)
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def body(self):
        return json.loads(self.text)

    @property
    def exact(self):
        """The body, with no number rounded."""
        return json.loads(self.text, parse_float=Decimal)

    @property
    def error(self):
        return self.body["error"]


class Api:
    """A path is under /api/v1 unless it starts with a slash. Other keywords are its parameters."""

    def __init__(self, server, user="alice", password="", headers=None):
        self.server = server
        self.headers = ({"Authorization": basic(user, password)} if user else {}) | (headers or {})

    def send(self, method, path, body=None, headers=None, **parameters):
        """The connection, on which the request has been sent and nothing read."""
        link = http.client.HTTPConnection(HOST, self.server.port, timeout=PATIENCE)
        target = whole(path) + (f"?{urlencode(parameters)}" if parameters else "")
        body = json.dumps(body) if isinstance(body, dict) else body
        link.request(method, target, body, self.headers | (headers or {}))
        return link

    def call(self, method, path, body=None, headers=None, **parameters):
        """Gives the answer, whatever its status."""
        with closing(self.send(method, path, body, headers, **parameters)) as link:
            response = link.getresponse()
            answer = Answer(response.status, response.headers, response.read().decode())
        operation = check(method, whole(path), answer)
        if answer.status < 300:
            declared = {resolved(one)["name"] for one in operation.get("parameters", [])}
            assert set(parameters) <= declared
            if isinstance(body, dict):
                validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        return answer

    def succeed(self, method, path, body=None, **parameters):
        """Gives the body of an answer that must be a success."""
        answer = self.call(method, path, body, **parameters)
        assert answer.status < 300, answer.text
        is_json = answer.headers.get_content_type() == "application/json"
        return answer.body if is_json else answer.text

    def get(self, path, **parameters):
        return self.succeed("GET", path, **parameters)

    def post(self, path, body=None, **parameters):
        return self.succeed("POST", path, body, **parameters)

    def delete(self, path, **parameters):
        return self.succeed("DELETE", path, **parameters)

    def sql(self, *statements, **fields):
        """Runs each, and gives the last one's result."""
        return [self.post("sql", {"sql": sql, **fields}) for sql in statements][-1]

    def rows(self, sql, **fields):
        return self.sql(sql, **fields)["rows"]

    def submit(self, sql, **fields):
        """Gives the query's id."""
        return self.post("queries", {"sql": sql, **fields})["id"]

    def end_of(self, query):
        def ended():
            detail = self.get(f"queries/{query}", wait=1)
            return detail["state"] not in ACTIVE and detail

        return until(ended)


def whole(path):
    return path if path.startswith("/") else f"{ROOT}/{path}"


def check(method, path, answer):
    """Fails unless the document allows the answer's status, type and body. Gives the operation."""
    found = [one for key, one in OPERATIONS.items() if key[0] == method and _fits(key[1], path)]
    if not found:
        assert answer.status in {401, 403, 404, 405}, f"{method} {path} is not documented"
        validate(answer.body, {"$ref": "#/components/schemas/Error"})
        return None
    [operation] = found
    status = str(answer.status)
    is_listed = status in operation["responses"]
    assert is_listed or answer.status in REFUSALS, f"{method} {path}: {status} {answer.text}"
    content = resolved(operation["responses"][status if is_listed else "default"]).get("content")
    if not content:
        assert not answer.text
        return operation
    kind = answer.headers.get_content_type()
    assert kind in content, f"{method} {path}: {status} is {kind}"
    is_json = kind == "application/json"
    value = json.loads(answer.text, parse_constant=_not_json) if is_json else answer.text
    validate(value, content[kind]["schema"])
    return operation


def validate(value, schema):
    _validator(json.dumps(schema)).validate(value)


def resolved(node):
    return reduce(dict.get, node["$ref"].split("/")[1:], DOCUMENT) if "$ref" in node else node


@cache
def _validator(schema):
    schema = json.loads(schema) | {"components": DOCUMENT["components"]}
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def _fits(template, path):
    return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path.partition("?")[0])


def _not_json(word):
    raise AssertionError(f"{word} is not JSON")
