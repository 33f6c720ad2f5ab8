"""Run a server that logs to syslog, and print what arrives. Start it with `unshare --mount`.

The server always sends to /dev/log, so it gets a /dev of its own with our socket there.
"""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from ckpttrace.lab.cluster import ScratchCluster


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


def private_dev(staging):
    staging.mkdir()
    mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", staging)
    for name in ("null", "zero", "urandom"):
        (staging / name).touch()
        mount("--bind", f"/dev/{name}", staging / name)
    (staging / "shm").mkdir()
    (staging / "shm").chmod(0o1777)
    mount("--rbind", staging, "/dev")


def main(folder):
    assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt")
    private_dev(folder / "dev")
    receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    receiver.bind("/dev/log")
    os.chmod("/dev/log", 0o666)

    def relay():
        while message := receiver.recv(65536):
            print(message.decode().rstrip("\n"))

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    settings = {"log_destination": "stderr,syslog", "log_line_prefix": "", "log_statement": "all"}
    with ScratchCluster(folder / "data", settings=settings) as cluster:
        cluster.sql("CREATE TABLE t AS SELECT generate_series(1, 9000)", "CHECKPOINT", sys.argv[2])
        cluster.stop()
        (folder / "stderr").write_text(cluster.log())
    receiver.sendto(b"", "/dev/log")
    thread.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
