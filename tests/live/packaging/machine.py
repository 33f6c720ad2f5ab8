"""A throwaway copy of this machine: an overlay in memory, with its own processes and a user who may sudo."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from ckpttrace.record.processes import family
from tests.support.paths import TOP

CHECKOUT = TOP
USER = "ckpttrace-dba"
# What pip and micromamba need to reach their packages from here.
_NETWORK = ("PIP_", "SSL_", "REQUESTS_CA", "CURL_CA", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_PREPARE = f"""
useradd --create-home {USER}
cat >/etc/sudoers.d/tests <<'RULES'
Defaults !fqdn, !syslog, logfile=/var/log/sudo-tests.log, loglinelen=0
{USER} ALL=(ALL) NOPASSWD: ALL
RULES
chmod 440 /etc/sudoers.d/tests
# Images for containers leave manuals out.
rm -f /etc/dpkg/dpkg.cfg.d/*
chown -R {USER}: /srv/origin
"""
_MICROMAMBA = shutil.which("micromamba")
needs_micromamba = pytest.mark.skipif(not _MICROMAMBA, reason="needs micromamba: see docs/install.md")


class Machine:
    def __init__(self, first_process):
        self._first = first_process
        self.root = Path(f"/proc/{first_process}/root")

    def attempt(self, script, user=USER):
        """Run a bash script in that user's home, or in /tmp for any but USER, with a login's PATH."""
        home = f"/home/{user}" if user == USER else "/tmp"
        path = "/usr/local/bin:/usr/bin:/bin" + ":/usr/sbin:/sbin" * (user == "root")
        kept = [f"{name}={value}" for name, value in os.environ.items() if name.upper().startswith(_NETWORK)]
        command = [
            *("nsenter", f"--target={self._first}", "--mount", "--pid", "--ipc"),
            *("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"),
            *("env", "-i", f"--chdir={home}", f"HOME={home}", f"PATH={path}", "LANG=C.UTF-8", *kept),
            *("bash", "-euo", "pipefail", "-c", script),
        ]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, start_new_session=True
        )

    def run(self, script, user=USER):
        """As `attempt`, for what must succeed. Returns its output."""
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done.stdout

    @contextmanager
    def without(self, *programs):
        """Within the block, these programs are not installed."""
        paths = self.run(f"type -aP {' '.join(programs)} | xargs realpath | sort -u", "root").split()
        self.run(f"for path in {' '.join(paths)}; do mv $path $path.away; done", "root")
        try:
            yield
        finally:
            self.run(f"for path in {' '.join(paths)}; do mv $path.away $path; done", "root")


@contextmanager
def machine(scratch, disk):
    """`disk` appears as /srv/disk, and the working tree as the repository /srv/origin."""
    scratch.mkdir()
    namespaces = ["unshare", "--mount", "--pid", "--ipc", "--fork", "--kill-child"]
    command = [*namespaces, "bash", Path(__file__).with_name("machine.sh"), scratch, disk, CHECKOUT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace:
        assert namespace.stdout.readline() == b"ready\n"
        copy = Machine(family(namespace.pid)[1].pid)
        assert copy.run("findmnt -no FSTYPE /", "root") == "overlay\n"
        copy.run(_PREPARE, "root")
        if _MICROMAMBA:
            shutil.copy(_MICROMAMBA, copy.root / "usr/bin/micromamba")
        copy.run(
            "cd /srv/origin && git init -q && git add -A && "
            "git -c user.name=tests -c user.email=tests@localhost commit -qm 'The working tree'"
        )
        yield copy
