"""Regenerate the JSON Schemas in docs/ from the models. Run it after changing a field."""

import json
from pathlib import Path

from ckpttrace.report.json_output import comparison_schema, report_schema

if __name__ == "__main__":
    docs = Path(__file__).resolve().parent.parent / "docs"
    for name, schema in (("report", report_schema()), ("comparison", comparison_schema())):
        target = docs / f"{name}.schema.json"
        target.write_text(json.dumps(schema, indent=2) + "\n")
        print(f"wrote {target}")
