"""A pid namespace that stands for a host, so that `watch --all` finds only the servers of one test."""

import os
import shlex
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.record.cluster import cluster_at
from ckpttrace.record.processes import family
from tests.support.commands import Watching, until

# `watch --all` passes over what runs in a workspace, so in the namespace the workspace is mounted here too.
MOUNT = Path("/mnt")
CONTAINED = Path("/srv/data")


class Node:
    """Servers run with a copy of one data directory each. All in the namespace ends with the block."""

    def __init__(self, bench, bindir=None):
        self._bench, self._bindir, self._stack = bench, bindir, ExitStack()
        self.disk = bench.disk()
        self._template = self._cluster("template")
        self._template.initdb()

    def __enter__(self):
        script = f"mount --bind {self.disk.path} {MOUNT} && echo && while :; do sleep 600 & wait; done"
        command = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c", script]
        self._holder = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        assert self._holder.stdout.readline()
        self._init = family(self._holder.pid)[1].pid
        self._stack.callback(os.kill, self._init, signal.SIGKILL)
        self.enter = ["nsenter", f"--target={self._init}", "--pid", "--mount", "--"]
        assert subprocess.check_output([*self.enter, "cat", "/proc/1/comm"]) == b"bash\n"
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _cluster(self, name):
        home = self._bench.path / f"home-{name}"
        return ScratchCluster(self.disk.path / name, bindir=self._bindir, home=home)

    def prepare(self, name):
        cluster = self._cluster(name)
        if not cluster.data_dir.exists():
            subprocess.run(["cp", "-a", self._template.data_dir, cluster.data_dir], check=True)
        return cluster

    def start(self, name, hostname=None, namespace=None, scratch=False):
        """Start the server `name`. With `hostname`, it is in a container, and its data is in CONTAINED."""
        cluster = self.prepare(name)
        data = cluster.data_dir if scratch else CONTAINED if hostname else MOUNT / name
        command = cluster.command("postgres", "-D", data, "-k", cluster.socket_dir, "-clisten_addresses=")
        if hostname:
            search = f"search {namespace}.svc.cluster.local svc.cluster.local" if namespace else ""
            script = f"""
                mount -t tmpfs tmpfs /srv; mkdir {data} /srv/etc; mount --bind {MOUNT / name} {data}
                cp /etc/passwd /etc/group /srv/etc; mount --bind /srv/etc /etc
                echo {hostname} >/etc/hostname; echo {search} >/etc/resolv.conf
                exec {shlex.join(map(str, command))}"""
            command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]
        return self.launch(cluster, command)

    def launch(self, cluster, command):
        with cluster.log_file.open("ab") as log:
            process = subprocess.Popen([*self.enter, *command], stderr=log)
        self._stack.push(lambda *_: _end(process))
        server = Server(cluster, process)
        until(server.ready)
        return server

    def watch(self, *arguments, prefix=(), **options):
        return _Watching("--all", *arguments, prefix=[*self.enter, *prefix], **options)


def _end(process):
    for member in family(process.pid)[1:]:
        with suppress(ProcessLookupError):
            os.kill(member.pid, signal.SIGQUIT)
    process.wait()


class Server:
    def __init__(self, cluster, process):
        self.sql, self.pgbench, self._process = cluster.sql, cluster.pgbench, process
        self.cluster = cluster

    def ready(self):
        assert self._process.poll() is None, self.cluster.log()
        found = (cluster_at(member.pid) for member in family(self._process.pid))
        self.pid = next((one.postmaster.pid for one in found if one and one.status == "ready"), None)
        return self.pid

    def stop(self):
        os.kill(self.pid, signal.SIGINT)
        self._process.wait()


class _Watching(Watching):
    """nsenter passes no signal on, so they go to its child."""

    @property
    def pid(self):
        return family(self.process.pid)[1].pid

    def finish(self, number=None):
        if number:
            os.kill(self.pid, number)
        return super().finish()
