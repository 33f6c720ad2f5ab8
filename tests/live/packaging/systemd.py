"""Run one command in a guest whose first process is systemd."""

import shlex
from unittest.mock import patch

from ckpttrace.lab.guest import initramfs
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import Guest, GuestDisk

# The guest's own init prepares it, and then gives way to systemd.
# This machine's own enabled services belong to multi-user.target, which is never reached.
_HAND_OVER = """
job_ends='echo $$? >/run/guest/control/status; /run/guest/bin/poweroff -fn'
prepare() {{
prepare_guest
/bin/rm -f /etc/fstab /usr/sbin/policy-rc.d /.dockerenv
mkdir -p /run/systemd/system
cat >/run/systemd/system/job.service <<UNIT
[Service]
WorkingDirectory={shared}
Environment=LANG=C.UTF-8
StandardOutput=append:/run/guest/control/output
ExecStart=/bin/sh -c "{command}; $job_ends"
UNIT
exec /lib/systemd/systemd --unit=job.service
}}
"""


def under_systemd(argv, shared):
    plain = initramfs.job_script

    def job_script(*arguments):
        handing = _HAND_OVER.format(shared=shared, command=shlex.join(map(str, argv)))
        return plain(*arguments).replace("prepare()", "prepare_guest()") + handing

    with patch.object(initramfs, "job_script", job_script):
        guest = Guest(kernel="6.1", memory_mb=3072, disks=(GuestDisk("data"),))
        return run_in_guest(guest, argv, shared=shared, timeout_s=1200)
