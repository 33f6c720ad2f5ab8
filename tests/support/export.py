"""Run the command, and record a real server."""

import json
import subprocess
import sys

from ckpttrace.cli.main import main


class Command:
    """Runs `ckpttrace` in this process."""

    def __init__(self, capfd):
        self._capfd = capfd

    def __call__(self, *words, code=0):
        """Standard output, or standard error if it is to fail."""
        got = main([str(word) for word in words])
        out, self.err = self._capfd.readouterr()
        assert got == code, self.err
        return self.err if code else out

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def rows(self, sql, *words):
        return [tuple(row.values()) for row in self.json("query", sql, *words)]


def record(cluster, path, *words, env=None):
    command = [sys.executable, "-m", "ckpttrace", "record", "-D", cluster.data_dir, "-o", path, *words]
    done = subprocess.run(command, env=cluster.env | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
