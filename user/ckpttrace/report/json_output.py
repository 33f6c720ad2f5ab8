"""The models as JSON, and the schema that describes it."""

import json
from typing import Any

import msgspec

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.compare.types import Comparison


def to_json(value: object) -> str:
    """`value` as indented JSON in ASCII, so that no name can act on a terminal. NaN becomes null."""
    plain = msgspec.to_builtins(value, enc_hook=_from_numpy)
    # The first pass is json's because it can escape what is not valid Unicode, as file names may be.
    finite = json.loads(json.dumps(plain), parse_constant=lambda _: None)
    return _laid_out(finite, "\n") + "\n"


def _laid_out(value: Any, margin: str) -> str:
    """Indented, but with each series of numbers on one line."""
    inner = f"{margin}  "
    if isinstance(value, dict) and value:
        members = (f"{inner}{json.dumps(key)}: {_laid_out(member, inner)}" for key, member in value.items())
        return f"{{{','.join(members)}{margin}}}"
    if isinstance(value, list) and any(isinstance(item, dict | list | str) for item in value):
        return f"[{','.join(inner + _laid_out(item, inner) for item in value)}{margin}]"
    return json.dumps(value)


def report_schema() -> dict[str, Any]:
    """The JSON Schema of `report --json`."""
    return _schema(Report)


def comparison_schema() -> dict[str, Any]:
    """The JSON Schema of `compare --json` and `lab --json`, which refers to the report's."""
    schema, shared = _schema(Comparison), report_schema()["$defs"]
    schema["$defs"] = {name: each for name, each in schema["$defs"].items() if name not in shared}
    schema["$defs"]["Run"]["properties"]["report"] = {"$ref": "report.schema.json"}
    return schema


def _schema(model: type) -> dict[str, Any]:
    """Every key is always present, so every key is required."""
    schema = msgspec.json.schema(model)
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["required"] = list(definition["properties"])
            for field in definition["properties"].values():
                field.pop("default", None)
        if "description" in definition:
            definition["description"] = " ".join(definition["description"].split())
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _from_numpy(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")
