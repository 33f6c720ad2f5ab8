"""Real servers other than PostgreSQL, each with a small client. It imports little, for a guest."""

import base64
import http.client
import json
import re
import shutil
import socket
import subprocess
import time
from contextlib import closing, contextmanager


@contextmanager
def serving(command, ready, log, **options):
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, **options) as server:
        try:
            while ready not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield server
        finally:
            server.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Etcd:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def _ask(self, path, body=None):
        self.connection.request("POST" if body else "GET", path, body)
        return self.connection.getresponse().read().decode()

    def put(self, number):
        text = base64.b64encode(b"%d" % number).decode()
        self._ask("/v3/kv/put", json.dumps({"key": text, "value": text}))

    def wal_syncs(self):
        """The count and the sum of its own histogram."""
        metrics = self._ask("/metrics")
        found = (re.search(rf"wal_fsync_duration_seconds_{part} (\S+)", metrics) for part in ("count", "sum"))
        return [float(each[1]) for each in found]


@contextmanager
def etcd(data, log):
    port = free_port()
    client, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    command = ["etcd", f"--data-dir={data}", f"--initial-cluster=default={peer}"]
    command += [f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
    command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    with serving(command, "ready to serve client requests", log):
        server = Etcd(port)
        with closing(server.connection):
            yield server


@contextmanager
def redis(data, log):
    """Gives the server's pid and a function that runs a command."""
    # It is one program, which goes by its name. The package with this link also has a service.
    program, path = log.with_name("redis-server"), str(log.with_name("redis.socket"))
    program.symlink_to(shutil.which("redis-check-rdb"))
    command = [program, "--dir", data, "--port", "0", "--unixsocket", path, "--save", ""]
    command += ["--appendonly", "yes", "--appendfsync", "always", "--rdbcompression", "no"]
    with serving(command, "ready to accept", log) as server, socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)

        def run(line):
            connection.sendall(line.encode() + b"\r\n")
            answer = connection.recv(1 << 16).decode()
            assert not answer.startswith("-"), answer
            return answer

        yield server.pid, run


@contextmanager
def mariadb(data, log):
    """Gives a function that runs SQL, and returns the rows."""
    path = log.with_name("mariadb.socket")
    data.mkdir()
    command = ["mariadbd", "--no-defaults", f"--datadir={data}", f"--socket={path}", "--user=root"]
    command += ["--skip-networking", "--skip-grant-tables", "--innodb-log-file-size=32M"]

    def run(sql):
        client = ["mariadb", "--no-defaults", f"--socket={path}", "-BN", "-e", sql]
        return [line.split("\t") for line in subprocess.check_output(client, text=True).splitlines()]

    with serving(command, "ready for connections", log):
        yield run
