"""Record the fixture for a new format version: sudo .venv/bin/python -m tests.trace.record_fixture

An existing one is never replaced, since it stands for what that release wrote.
"""

import json
import sys
from pathlib import Path

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.disks import loop_disk
from ckpttrace.lab.workspace import workspace
from ckpttrace.trace.blocks import VERSION
from tests.support.accuracy import QUIET, disk_counts, make_table, recording

PAGES = {"big": 400, "small": 40}

path = Path(__file__).with_name(f"format-{VERSION}.data")
if path.exists():
    sys.exit(f"{path} exists")
with (
    workspace() as folder,
    loop_disk(folder) as disk,
    ScratchCluster(disk.path / "data", settings=QUIET) as cluster,
):
    for name, pages in PAGES.items():
        make_table(cluster, name, pages)
    cluster.sql("CHECKPOINT", database="template1")
    disk.settle()
    before = disk.stats()
    with recording(cluster, path):
        cluster.sql(*(f"UPDATE {name} SET n = 1" for name in PAGES), "SELECT pg_sleep(1.5)", "CHECKPOINT")
        disk.settle()
        counts = disk_counts(before, disk.stats())
    witnesses = {"log": cluster.log().splitlines()[-1], "diskstats": counts, "pages": PAGES}
path.with_suffix(".json").write_text(json.dumps(witnesses, indent=2) + "\n")
path.chmod(0o644)
