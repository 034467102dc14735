"""Checks openapi.yaml against OpenAPI's own schema, the program's routes, and their answers.

usage: check_description.py ADDRESS TOKEN EVENTS

The cluster has the host n1, the virtual cluster demo and a reclaim, and the token is an operator's.
"""
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonschema
import yaml

OPENAPI_SCHEMA = Path("/usr/share/openapi-specification/schemas/v3.0/schema.json")
IN_PATHS = {"host": "n1", "cluster": "demo", "class": "Linux_ClusterHost", "name": "n1",
            "association": "Linux_ExecutionHost"}
BODIES = {
    "submitJob": json.dumps({"script": "sleep 1000", "options": ["-h"]}),
    "callCim": '<CIM><MESSAGE ID="1"><SIMPLEREQ><IMETHODCALL NAME="EnumerateClassNames"/>'
               "</SIMPLEREQ></MESSAGE></CIM>"}

address, token, events = sys.argv[1:]
document = yaml.safe_load(urllib.request.urlopen(f"{address}/api/v1/openapi.yaml"))


def resolve(node: Any) -> Any:
    if "$ref" not in node:
        return node
    _, group, kind, name = node["$ref"].split("/")
    return document[group][kind][name]


def as_json_schema(node: Any) -> Any:
    if isinstance(node, list):
        return [as_json_schema(each) for each in node]
    if not isinstance(node, dict):
        return node
    nulls = {"type": [node["type"], "null"]} if node.get("nullable") else {}
    return {key: as_json_schema(value) for key, value in node.items()} | nulls


def validate(value: Any, schema: Any) -> None:
    whole = as_json_schema(schema | {"components": document["components"]})
    jsonschema.Draft4Validator(whole).validate(value)


def operations() -> Iterator[tuple[str, str, Any]]:
    for path, item in document["paths"].items():
        named = [resolve(each)["name"] for each in item.get("parameters", [])]
        assert named == re.findall(r"{(\w+)}", path), path
        yield from ((key.upper(), path, item[key]) for key in item if key != "parameters")


def as_route(method: str, path: str, operation: Any) -> dict[str, Any]:
    parameters = map(resolve, operation.get("parameters", []))
    body = resolve(operation.get("requestBody", {})).get("content", {}).get("application/json")
    return {"method": method, "path": path, "open": operation.get("security") == [],
            "query": sorted(each["name"] for each in parameters if each["in"] == "query"),
            "fields": sorted(resolve(body["schema"])["properties"]) if body else []}


def check_routes() -> None:
    real = [route | {"query": sorted(route["query"]), "fields": sorted(route["fields"])}
            for route in json.loads(subprocess.check_output(["sublet-web", "--routes"]))]
    described = [as_route(*each) for each in operations()]
    odd = [each for each in real + described if (each in real) != (each in described)]
    assert not odd, odd


def call(method: str, path: str, operation: Any, secret: str) -> tuple[int, Any]:
    body = BODIES.get(operation["operationId"])
    request = urllib.request.Request(address + path.format_map(IN_PATHS),
                                     body.encode() if body else None,
                                     {"Authorization": f"Bearer {secret}"}, method=method)
    try:
        answer = urllib.request.urlopen(request)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    responses = operation["responses"]
    kind = answer.headers.get_content_type()
    content = resolve(responses.get(str(answer.status), responses["default"]))["content"]
    value = json.load(answer) if kind == "application/json" else answer.readline().decode()
    validate(value, content[kind]["schema"])
    return answer.status, value


def check_answers() -> None:
    for method, path, operation in sorted(operations(), key=lambda each: each[0] == "DELETE"):
        status, value = call(method, path, operation, token)
        assert str(status) in operation["responses"], (method, path, value)
        assert not isinstance(value, dict) or value.get("items", True), f"{path} has no items"
        if operation["operationId"] == "submitJob":
            IN_PATHS["job"] = value["id"]
        if operation.get("security") != []:
            assert call(method, path, operation, "wrong")[0] == 401, path


def check_events() -> None:
    schemas = {"job": "JobEvent", "slot": "SlotEvent", "reclaim": "Reclaim"}
    found = re.findall(r"event: (\w+)\ndata: (.*)\n", Path(events).read_text())
    assert {kind for kind, _ in found} == set(schemas)
    for kind, data in found:
        validate(json.loads(data), document["components"]["schemas"][schemas[kind]])


jsonschema.validate(document, json.loads(OPENAPI_SCHEMA.read_text()))
check_routes()
check_answers()
check_events()
