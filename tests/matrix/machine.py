"""Run the workload over every stack at once, in a guest or on this machine's loop devices.

An emulated CPU is slow, so one boot serves all, and only the server, psql and the recorder run inside.
"""

import contextlib
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import msgspec

from ckpttrace.lab import programs
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.guest import images
from ckpttrace.lab.guest.kernels import ARM64, SUITES
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import Guest
from ckpttrace.record.preflight import PACKAGED_RECORDER
from tests.matrix import arm64, workload
from tests.matrix.stacks import DATA, LARGE_BLOCKS, MODULES, ON_ARM64, STACKS, WAL
from tests.support.accuracy import QUIET

HOST = "host"
LARGE_PAGES = "arm64-6.12-16k"
MACHINES = (*SUITES, HOST, *ARM64)
# The recorder's options in a session. Each way of attaching gets the full workload on one arm64 machine.
OPTIONS = {
    ("6.1", "buffered"): ["--no-fentry"],
    ("6.12", "direct"): ["--no-fentry"],
    ("arm64-6.12", "direct"): ["--no-fentry", "--no-usdt"],
    (LARGE_PAGES, "buffered"): ["--no-fentry", "--no-usdt"],
}
SETTINGS = QUIET | {
    "checkpoint_flush_after": 0,
    "jit": False,
    "listen_addresses": "",
    "log_checkpoints": True,
    "max_connections": 5,
    "shared_buffers": "64MB",
    "wal_writer_delay": "10s",
}
_DIRECT = {"debug_io_direct": "data,wal"}
_PATIENCE_S = 1200


def stacks_on(machine):
    if machine in ARM64:
        return [stack for stack in STACKS if stack.name in ON_ARM64] + [LARGE_BLOCKS] * (
            machine == LARGE_PAGES
        )
    return [stack for stack in STACKS if stack.on_loop or machine != HOST]


def rounds_on(machine, session, top="."):
    stacks = stacks_on(machine)
    if session == "direct":
        return workload.direct(stacks)
    return workload.buffered(stacks, f"{top}/data/{session}", machine != HOST)


def make_clusters(folder, bindirs):
    """One stopped cluster for each session, to be copied to every machine."""
    folder.mkdir(mode=0o755)
    for session, bindir in bindirs.items():
        cluster = ScratchCluster(
            folder / session, bindir=bindir, initdb_options=["--wal-segsize=1", "-Utester"]
        )
        with contextlib.closing(cluster):
            cluster.initdb()
        settings = SETTINGS | (_DIRECT if session == "direct" else {})
        with (folder / session / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())


def run(machine, clusters, bindirs, folder):
    """Leaves the traces and the second sources in `folder`, and returns the kernel's release."""
    disks = [msgspec.structs.replace(d, contents=clusters) if d is DATA else d for d in _disks(machine)]
    owner = (clusters / "buffered").stat().st_uid
    if machine != HOST:
        nodes = {disk.name: f"$(readlink /dev/disk/by-name/{disk.name})" for disk in disks}
        root = arm64.root() if machine in ARM64 else None
        script = _write_job(machine, folder, "/run/disks", nodes, bindirs, owner)
        guest = Guest(kernel=machine, cpus=1, memory_mb=1024, disks=tuple(disks), modules=MODULES)
        result = run_in_guest(
            guest, ["bash", script], shared=folder, root=root, timeout_s=_PATIENCE_S, on_line=print
        )
        assert result.status == 0, result.output + result.console
        return result.release
    with contextlib.ExitStack() as stack:
        nodes = {disk.name: stack.enter_context(_loop_device(disk)) for disk in disks}
        (folder / "top").mkdir()
        script = _write_job(machine, folder, folder / "top", nodes, bindirs, owner)
        command = ["setpriv", "--pdeathsig=TERM", "unshare", "--mount", "bash", script]
        environment = {"PATH": programs.SYSTEM_PATH}
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=_PATIENCE_S)
    return platform.release()


def _disks(machine):
    return [DATA, WAL, *(disk for stack in stacks_on(machine) for disk in stack.disks)]


@contextlib.contextmanager
def _loop_device(disk):
    """Detached while it is held open, so the kernel frees it as soon as its last user has gone."""
    with images.image(disk) as image:
        node = programs.run(["losetup", "--find", "--show", "--partscan", image]).stdout.strip()
        with open(node, "rb"):
            programs.run(["losetup", "--detach", node])
            yield node


def _write_job(machine, folder, top, nodes, bindirs, owner):
    stacks = stacks_on(machine)
    recorder = PACKAGED_RECORDER
    if machine in ARM64:
        recorder, bindirs = shutil.copy(arm64.recorder(), folder), dict.fromkeys(bindirs, arm64.BINDIR)
    lines = [
        "set -euo pipefail",
        f"top={top} recorder={shlex.quote(str(recorder))}",
        f"export owner={owner}",
    ]
    for part in ("storage.sh", "session.sh"):
        shutil.copy(Path(__file__).with_name(part), folder)
        lines.append(f". ./{part}")
    if machine == HOST:
        ready = [disk.name for disk in _disks(machine) if disk.filesystem]
        lines += ["mount -t tmpfs tmpfs $top", *(f"mounted {name} {nodes[name]}" for name in ready)]
    else:
        lines.append("prepare_guest")
    lines.append("install -d -o $owner $top/home")
    for stack in stacks:
        if stack.build:
            lines.append(" ".join([stack.build, stack.name, *(nodes[disk.name] for disk in stack.disks)]))
            lines.append(f'echo "$SECONDS s: built {stack.name}"')
    named = " ".join(f"{name}={node}" for name, node in nodes.items())
    lines.append(f"echo {named} >disks")
    for session, bindir in bindirs.items():
        last = rounds_on(machine, session)[-1]
        tables = last.stacks if session == "direct" else stacks
        (folder / f"{session}.setup.sql").write_text(workload.set_up(tables, top, session, last.pages))
        (folder / f"{session}.work.sql").write_text("".join(r.sql for r in rounds_on(machine, session, top)))
        if session == "direct" and machine != HOST:
            lines.append("hide_jbd2")
        lines.append(shlex.join(["session", session, str(bindir), *OPTIONS.get((machine, session), [])]))
    (folder / "job.sh").write_text("\n".join(lines) + "\n")
    return folder / "job.sh"
