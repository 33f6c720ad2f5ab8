"""A report, a comparison or advice as JSON, and the JSON Schemas that describe them."""

import json
from typing import Any

import msgspec

from ckpttrace.diagnosis.advice.types import Advice
from ckpttrace.diagnosis.report import Report
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.directory.compare import DirectoryComparison
from ckpttrace.report.figures import COMPARED, FIGURES, Figure


def to_json(value: object) -> str:
    """`value` as indented JSON in ASCII, so that no name can act on a terminal. NaN becomes null."""
    # msgspec's own encoder refuses a file name that is not valid Unicode, which json escapes.
    text = json.dumps(msgspec.to_builtins(value, enc_hook=lambda from_numpy: from_numpy.tolist()))
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2) + "\n"


def report_schema() -> dict[str, Any]:
    """The JSON Schema of `report --json`."""
    schema = _schema(Report)
    for figure in FIGURES.values():
        *parents, name = figure.path.replace("[]", "").split(".")
        # A field with another name than its figure, such as Latency.p99_s, holds other figures too.
        if name == figure.key:
            owner = schema["$defs"]["Report"]
            for parent in parents:
                owner = schema["$defs"][_type_name(owner["properties"][parent])]
            owner["properties"][name] |= _described(figure)
    return schema


def comparison_schema() -> dict[str, Any]:
    """The JSON Schema of `compare --json` and `lab --json`, which refers to the report's."""
    schema, shared = _schema(Comparison), report_schema()["$defs"]
    schema["$defs"] = {name: each for name, each in schema["$defs"].items() if name not in shared}
    run = schema["$defs"]["Run"]["properties"]
    run["report"] = {"$ref": "report.schema.json"}
    number = run["figures"]["additionalProperties"]
    run["figures"]["properties"] = {key: number | _described(figure) for key, figure in COMPARED.items()}
    return schema


def directory_schema() -> dict[str, Any]:
    """The JSON Schema of `report --json` for traces of --dir. It also defines their DirectoryComparison."""
    return _schema(DirectoryComparison) | {"$ref": "#/$defs/DirectoryReport"}


def advice_schema() -> dict[str, Any]:
    """The JSON Schema of `advise --json`."""
    return _schema(Advice)


def _schema(model: type) -> dict[str, Any]:
    """The schema of a dataclass. Every key is always printed, so every key is required."""
    schema = msgspec.json.schema(model)
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["required"] = list(definition["properties"])
            for field in definition["properties"].values():
                field.pop("default", None)
        if "description" in definition:
            definition["description"] = " ".join(definition["description"].split())
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _type_name(field: dict[str, Any]) -> str:
    """The class that a field holds, whether alone, in a list or as an alternative to null."""
    choices = field.get("anyOf", [field.get("items", field)])
    return next(str(each["$ref"]).removeprefix("#/$defs/") for each in choices if "$ref" in each)


def _described(figure: Figure) -> dict[str, str]:
    better = f" {figure.better.capitalize()} is better." if figure.better else ""
    return {"title": figure.label, "description": f"{figure.definition} Unit: {figure.unit.name}.{better}"}
