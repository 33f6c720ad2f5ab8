"""In a guest: fio with each engine and both kinds of probe, or real servers on a slow disk.

Usage: python3 -m tests.matrix.directories RECORDER engines|stalls. It leaves traces and JSON where it runs.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.fio import ENGINES, MB, fio, lay_out
from tests.support.programs import etcd, redis

DISK = Path("/run/disks/data")
SIZE = 2 * MB
WAYS = {"default": [], "tracepoints": ["--no-fentry"]}


@contextmanager
def recording(name, directory, *options):
    ours, theirs = os.pipe()
    command = [sys.argv[1], f"--dir={directory}", "-o", f"/run/{name}", "--min-free", "0", *options]
    with subprocess.Popen([*command, "--status-fd", str(theirs)], pass_fds=[theirs]) as recorder:
        os.close(theirs)
        with open(ours) as status:
            line = status.readline()
            assert '"ready"' in line, line
            yield
            recorder.send_signal(signal.SIGINT)
            status.read()
    shutil.copy(f"/run/{name}", name)


def engines():
    session = Path(__file__).with_name("session.sh")
    subprocess.run(["bash", "-c", f"top=. recorder=. owner=0; . {session} && prepare_guest"], check=True)
    found = {}
    for way, options in WAYS.items():
        files = {engine: DISK / f"{way}.{engine}" for engine in ENGINES}
        for file in files.values():
            lay_out(file, SIZE)
        os.sync()
        with recording(way, DISK, *options):
            jobs = {engine: fio(file, SIZE, *ENGINES[engine]) for engine, file in files.items()}
            os.sync()
            found[way] = {"jobs": jobs, "taxed": pays_for_tracepoints()}
    return found


def pays_for_tracepoints():
    """Whether a probe is on the entry of all system calls, which every process then passes through."""
    links = json.loads(subprocess.check_output(["bpftool", "--json", "perf", "list"]))
    return any(each.get("tracepoint", "").startswith("sys_e") for each in links)


@contextmanager
def repeating(step):
    stop = threading.Event()

    def run():
        while not stop.wait(0.05):
            step()

    thread = threading.Thread(target=run)
    thread.start()
    time.sleep(5)
    yield
    time.sleep(3)
    stop.set()
    thread.join()


def stalls():
    (DISK / "redis").mkdir()
    backup = ["dd", "if=/dev/zero", f"of={DISK}/backup", "bs=1M", "count=24", "conv=fsync"]
    with (
        etcd(DISK / "etcd", Path("/run/etcd.log")) as server,
        recording("etcd", DISK / "etcd"),
        repeating(lambda: server.put(1)),
    ):
        subprocess.run(backup, check=True)
    shutil.copy("/run/etcd.log", ".")
    with redis(DISK / "redis", Path("/run/redis.log")) as (pid, run):
        run("CONFIG SET rdb-save-incremental-fsync no")
        run(f"SETRANGE large {24 * MB} x")
        with recording("redis", DISK / "redis"), repeating(lambda: run("SET key value")):
            subprocess.run(["redis-cli", "-s", "/run/redis.socket", "BGSAVE"], check=True)
            while not (DISK / "redis/dump.rdb").exists():
                time.sleep(0.2)
    shutil.copy("/run/redis.log", ".")
    return {"redis": pid}


if __name__ == "__main__":
    Path("found.json").write_text(json.dumps({"engines": engines, "stalls": stalls}[sys.argv[2]]()))
