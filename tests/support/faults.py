"""Bring a server into a state, and run the recorder alone."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from ckpttrace.record.preflight import find_recorder
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import QUIET
from tests.support.commands import until
from tests.support.made_up_traces import measure

PACED = QUIET | {"checkpoint_timeout": "10min", "wal_level": "replica", "max_wal_senders": 4}


@contextmanager
def alone(pid, path, *options, prefix=(), program=None):
    """The recorder without Python, from when it is attached. It must end well and say nothing more."""
    command = [*prefix, program or find_recorder(), "-p", pid, "-o", path, *options]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as recorder:
        try:
            said = recorder.stderr.readline()
            assert said.startswith("recording"), said + recorder.stderr.read()
            yield recorder
        finally:
            # A prefix that forks, as nsenter does, passes no signal on.
            for target in children(recorder.pid) or [recorder.pid] * (recorder.poll() is None):
                os.kill(target, signal.SIGCONT)
                os.kill(target, signal.SIGINT)
        assert (recorder.stderr.read(), recorder.wait()) == ("", 0)


def children(pid):
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True)
    return [int(word) for word in listing.stdout.split()]


def blocked_call(pid):
    """The name of the call in which the process sleeps, by the kernel's own account."""
    numbers = {"18": "pwrite64", "74": "fsync", "75": "fdatasync", "232": "epoll_wait"}  # x86-64
    return numbers.get(Path(f"/proc/{pid}/syscall").read_text().split()[0])


def measured(path):
    return measure(Trace.open(path))


@contextmanager
def paced_checkpoint(cluster):
    """A backup asks for a checkpoint at the usual pace. The block is entered in its first nap."""
    checkpointer, starts = cluster.checkpointer_pid(), cluster.log().count("checkpoint starting")
    connection = cluster.connect()
    function = "pg_backup_start" if connection.info.server_version >= 150000 else "pg_start_backup"
    arguments = "'test', false" if connection.info.server_version >= 150000 else "'test', false, false"
    connection.pgconn.send_query(f"SELECT {function}({arguments})".encode())
    try:
        until(lambda: cluster.log().count("checkpoint starting") > starts)
        until(lambda: re.search("poll|select|sleep", Path(f"/proc/{checkpointer}/wchan").read_text()))
        yield checkpointer
    finally:
        connection.close()


@contextmanager
def recovering(cluster):
    """The block crashes the server, and ends when it takes connections again."""
    starts = cluster.log().count("ready to accept connections")
    yield
    until(lambda: cluster.log().count("ready to accept connections") > starts)


def replayed(primary, standby):
    written = primary.sql("SELECT pg_switch_wal()")[0][0]
    until(lambda: standby.value(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))
