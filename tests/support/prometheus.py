"""A real Prometheus, with the alert rules that ckpttrace ships."""

import json
import re
import subprocess
from contextlib import contextmanager

from tests.support.commands import fetch, until
from tests.support.paths import TOP

ALERTS = TOP / "scripts/deploy/alerts.yml"


@contextmanager
def prometheus(folder, *targets):
    """A Prometheus that scrapes `targets` alone. Yields a function that calls its API."""
    job = {"job_name": "ckpttrace", "static_configs": [{"targets": list(targets)}]}
    every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": every, "rule_files": [str(ALERTS)], "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    log = folder / "prometheus.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            ["prometheus", *options, "--web.listen-address=127.0.0.1:0"], stderr=errors
        ) as server,
    ):
        try:
            until(lambda: "ready to receive" in log.read_text())
            address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]
            yield lambda call: json.loads(fetch(f"http://{address}/api/v1/{call}"))["data"]
        finally:
            server.kill()
