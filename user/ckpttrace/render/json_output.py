"""The models as JSON, and the schema that describes it."""

import json
from typing import Any

import msgspec

from ckpttrace.model.report import Report


def to_json(value: object) -> str:
    """`value` as indented JSON in ASCII, so that no name can act on a terminal. NaN becomes null."""
    plain = msgspec.to_builtins(value, enc_hook=_from_numpy)
    # The first pass is json's because it can escape what is not valid Unicode, as file names may be.
    finite = json.loads(json.dumps(plain), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2) + "\n"


def report_schema() -> dict[str, Any]:
    """The JSON Schema of `report --json`. Every key is always present, so every key is required."""
    schema = msgspec.json.schema(Report)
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
