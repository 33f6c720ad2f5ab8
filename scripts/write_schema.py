"""Regenerate docs/report.schema.json from the report model. Run it after changing a field."""

import json
from pathlib import Path

from ckpttrace.render.json_output import report_schema

if __name__ == "__main__":
    target = Path(__file__).resolve().parent.parent / "docs" / "report.schema.json"
    target.write_text(json.dumps(report_schema(), indent=2) + "\n")
    print(f"wrote {target}")
