"""Time `query` and each `export` on a trace, beside `report`.

Run as `.venv/bin/python scripts/bench/open_data.py TRACE`.
"""

import json
import sys
import tempfile
from pathlib import Path

from transaction_log import timed

QUERY = "SELECT role, call, quantile_disc(duration_s, 0.99) FROM calls GROUP BY ALL"


def main(trace: str) -> None:
    command = [sys.executable, "-m", "ckpttrace"]
    with tempfile.TemporaryDirectory() as folder:
        jobs = {"report": ["report", "--json"], "query": ["query", QUERY]}
        for form in ("trace", "parquet", "csv", "perfetto"):
            jobs[form] = ["export", "--anonymize", "--format", form, "-o", str(Path(folder, form))]
        for name, words in jobs.items():
            output, (wall, processor, memory) = timed([*command, *words, trace])
            if name == "report":
                print(f"{json.loads(output)['quality']['events']:,} events")
            path = Path(folder, name)
            size = sum(file.stat().st_size for file in (path, *path.glob("*")) if file.is_file()) / 2**20
            print(
                f"{name:9}{wall:6.1f} s  processor {processor:5.1f} s {memory:5.0f} MB  wrote {size:4.0f} MB"
            )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
