"""Drive `record` and its SQL side as a user would, and watch what they do."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.record.accounts import account
from ckpttrace.record.cluster import cluster_at, find_cluster
from ckpttrace.record.events import Events, SqlStarted
from ckpttrace.record.processes import alive, family
from ckpttrace.record.sql.link import SqlLink, SqlOptions

ROOT = account(0)
NOBODY = account(65534)
UNDER_SUDO = {"SUDO_UID": str(NOBODY.uid), "SUDO_GID": str(NOBODY.gid), "SUDO_USER": NOBODY.name}
CKPTTRACE = [sys.executable, "-m", "ckpttrace"]


def until(condition, timeout_s=60, every_s=0.02):
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every_s)
    return value


def child_running(parent, word):
    """The one child of `parent` that has `word` in its command line."""
    found = []
    for member in family(parent):
        with suppress(OSError):  # it has just exited
            if member.parent == parent and word in Path(f"/proc/{member.pid}/cmdline").read_text():
                found.append(member)
    (child,) = found
    return child


@contextmanager
def running(command, **options):
    """A process that does not outlive the block."""
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def descriptors(pid):
    """Each open descriptor's target and fdinfo. One that is closed meanwhile is left out."""
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            found.append((link.readlink().name, Path(f"/proc/{pid}/fdinfo", link.name).read_text()))
    return found


def traces_directory(recorder, path):
    """Whether the recorder has taken up a directory, for which it sets an inotify watch."""
    watch = f" ino:{os.stat(path).st_ino:x} "
    return any(watch in info for _, info in descriptors(recorder))


def relations(notes):
    """Every name in the notes, later ones winning."""
    return {p: r for note in notes if note["type"] == "relations" for p, r in note["relations"].items()}


class Linked:
    """The SQL side alone, with its notes kept in a list."""

    def __init__(self, pid, dsn=None, caller=ROOT):
        self.notes = []
        self.events = Events()
        options = SqlOptions(dsn=dsn, caller=caller)
        self.link = SqlLink(find_cluster(pid=pid), options, self.notes.append, self.events)

    def __enter__(self):
        self.started = self.wait(SqlStarted)
        return self

    def __exit__(self, *_):
        self.link.close()

    def wait(self, kind):
        while not isinstance(event := self.events.get(timeout=60), kind):
            pass
        return event

    def of(self, kind):
        return [note for note in self.notes if note["type"] == kind]

    def remarks(self):
        return " ".join(note["text"] for note in self.of("remark"))

    def next_sample(self, condition=lambda note: True):
        seen = len(self.of("sql"))
        return until(lambda: next(filter(condition, self.of("sql")[seen:]), None))


class Recording:
    """`ckpttrace record` as a process. Entering waits for the line that says it has begun."""

    COMMAND, BEGUN = "record", "recording"

    def __init__(self, *arguments, env=None, prefix=(), stdout=subprocess.DEVNULL, cwd=None):
        self.lines = []
        self.process = subprocess.Popen(
            [*prefix, *CKPTTRACE, self.COMMAND, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
            cwd=cwd,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stderr as pipe:
            for line in pipe:
                self.lines.append(line.decode(errors="replace"))

    @property
    def said(self):
        return "".join(self.lines)

    def __enter__(self):
        until(lambda: any(line.startswith(self.BEGUN) for line in self.lines) or not self._reader.is_alive())
        assert any(line.startswith(self.BEGUN) for line in self.lines), self.said
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.finish(signal.SIGTERM)

    def finish(self, number=None):
        """The exit status, after sending a signal if one is given."""
        if number:
            self.process.send_signal(number)
        try:
            code = self.process.wait(60)
        finally:
            self.process.kill()
        self._reader.join(10)
        assert "Traceback" not in self.said
        return code


class Watching(Recording):
    """`ckpttrace watch` as a process, with its metrics on a port that the kernel chooses."""

    COMMAND, BEGUN = "watch", "metrics at"

    def __init__(self, *arguments, listen="127.0.0.1:0", **options):
        super().__init__(*arguments, "--listen", listen, **options)

    @property
    def address(self):
        return re.search("http://(.*)/metrics", self.said)[1]

    def scrape(self):
        return fetch(f"http://{self.address}/metrics")

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        samples = (s for family in text_string_to_metric_families(self.scrape()) for s in family.samples)
        found = [
            s.value for s in samples if s.name == f"ckpttrace_{name}" and labels.items() <= s.labels.items()
        ]
        return sum(found) if found else None

    def saved(self):
        return [Path(path) for path in re.findall(r"^saved (\S+)", self.said, re.MULTILINE)]


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as answer:
        return answer.read().decode()


@contextmanager
def frozen(disk):
    """Writes to `disk` hang within the block. It thaws even if this process is killed."""
    script = 'fsfreeze --freeze "$0" && echo && read -t 45; fsfreeze --unfreeze "$0"'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["bash", "-c", script, disk.path], **pipes, start_new_session=True) as freezer:
        assert freezer.stdout.readline()
        yield


@contextmanager
def load(cluster, *options):
    """pgbench in the background."""
    command = cluster.command("pgbench", "-n", "-N", "-T600", *map(str, options), cluster.dsn())
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as pgbench:
        try:
            yield
        finally:
            pgbench.terminate()


class Container:
    """A server in pid and mount namespaces of its own, with its socket behind an absolute symlink.

    Outside, that symlink's target holds the socket of `decoy`, as /run/postgresql does on a host
    that runs a server too.
    """

    def __init__(self, bench, bindir, decoy):
        self._cluster = ScratchCluster(bench.path / "contained", bindir=bindir)
        self._link = bench.path / "socket-link"
        self._link.symlink_to(decoy.socket_dir)
        self._hidden = decoy.socket_dir
        self.data_dir = self._cluster.data_dir

    def __enter__(self):
        self._cluster.initdb()
        server = self._cluster.command(
            "postgres",
            "-D",
            self.data_dir,
            "-k",
            self._link,
            "-c",
            "listen_addresses=",
            "-c",
            "wal_buffers=77",
        )
        script = (
            f"mount -t tmpfs tmpfs {shlex.quote(str(self._hidden))} && exec {shlex.join(map(str, server))}"
        )
        self._process = subprocess.Popen(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script],
            stderr=subprocess.DEVNULL,
            cwd="/",
        )
        self.pid = until(self._ready)
        return self

    def _ready(self):
        found = (cluster_at(member.pid) for member in family(self._process.pid))
        return next((one.postmaster.pid for one in found if one and one.status == "ready"), None)

    def __exit__(self, *_):
        os.kill(self.pid, signal.SIGQUIT)
        self._process.wait()
        self._cluster.close()


class Terminal:
    """A command in a tmux server of its own. When it ends, the screen shows `exit status N`."""

    def __init__(self, folder, command, columns=80, rows=24):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "tmux.socket")]
        script = f"trap : INT; {shlex.join(map(str, command))}; echo exit status $?; exec sleep 600"
        self._run("new-session", "-d", "-x", columns, "-y", rows, "env", "LANG=C.UTF-8", "bash", "-c", script)

    def _run(self, *words):
        return subprocess.check_output([*self._tmux, *map(str, words)], text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        members = family(int(self._run("display-message", "-p", "#{pid}")))
        self._run("kill-server")
        until(lambda: not any(map(alive, members)))

    def screen(self):
        return self._run("capture-pane", "-p")

    def wait_for(self, pattern):
        """The first screen that holds this text or compiled pattern."""
        wanted = re.compile(re.escape(pattern)) if isinstance(pattern, str) else pattern
        deadline = time.monotonic() + 60
        while not wanted.search(screen := self.screen()):
            assert time.monotonic() < deadline and "exit status" not in screen, screen
            time.sleep(0.1)
        return screen

    def press(self, key):
        self._run("send-keys", key)

    def resize(self, columns, rows):
        self._run("resize-window", "-x", columns, "-y", rows)
