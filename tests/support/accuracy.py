"""Record and report through the commands, and read the second sources."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager

from tests.support.commands import CKPTTRACE, Recording, child_running

# Nothing writes but the test's own workload.
QUIET = {
    "autovacuum": False,
    "bgwriter_lru_maxpages": 0,
    "checkpoint_timeout": "1h",
    "max_wal_senders": 0,
    "max_wal_size": "4GB",
    "shared_buffers": "256MB",
    "wal_level": "minimal",
}
_COMPLETE = re.compile(
    r"complete:(?:[a-z -]*:)? wrote (?P<buffers>\d+) buffers.*write=(?P<write_s>[\d.]+) s, "
    r"sync=(?P<sync_s>[\d.]+) s, total=(?P<total_s>[\d.]+) s; sync files=(?P<sync_files>\d+)"
)


@contextmanager
def recording(cluster, path, *options):
    with Recording("-D", cluster.data_dir, "-o", path, *options) as running:
        running.recorder = child_running(running.process.pid, "ckpttrace-recorder").pid
        yield running
        if running.process.poll() is None:
            assert running.finish(signal.SIGINT) == 0, running.said


def report(path):
    return json.loads(subprocess.check_output([*CKPTTRACE, "report", "--json", path]))


def shown(path):
    """The terminal report, on one line."""
    return " ".join(subprocess.check_output([*CKPTTRACE, "report", "--full", path], text=True).split())


def logged(log):
    """The figures of each `complete:` line."""
    return [
        {key: float(value) for key, value in line.groupdict().items()} for line in _COMPLETE.finditer(log)
    ]


def assert_as_logged(checkpoint, line):
    assert checkpoint["complete"]
    for key in ("buffers", "sync_files"):
        assert checkpoint[key] == line[key], (key, checkpoint[key], line)
    for key in ("write_s", "sync_s", "total_s"):
        assert abs(checkpoint[key] - line[key]) <= max(0.005, line[key] / 100), (key, checkpoint[key], line)


def disk_counts(before, after):
    """Two rows of /proc/diskstats, as the report's keys."""
    fields = {"write_requests": 4, "write_merges": 5, "write_bytes": 6, "flushes": 15}
    return {
        key: (after[at] - before[at]) * (512 if key == "write_bytes" else 1) for key, at in fields.items()
    }


def make_table(cluster, name, pages, tablespace="pg_default"):
    """One row on each page, with room to update it there."""
    cluster.sql(
        f"CREATE TABLE {name} (id int, n int, pad text) WITH (fillfactor = 10) TABLESPACE {tablespace}",
        f"INSERT INTO {name} SELECT g, 0, repeat('x', 700) FROM generate_series(0, {pages - 1}) g",
    )
    assert cluster.value(f"SELECT pg_relation_size('{name}')") == pages * 8192


def relation(checkpoint, name):
    (found,) = (one for one in checkpoint["relations"] if one["name"] == f"public.{name}")
    return found
