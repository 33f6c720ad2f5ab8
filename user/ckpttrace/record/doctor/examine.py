"""Find out whether a recording would work here, by making one. docs/reference.md lists the checks."""

import os
from collections.abc import Sequence
from typing import get_args

from ckpttrace import __version__
from ckpttrace.errors import Problem
from ckpttrace.record.cluster import Cluster
from ckpttrace.record.directories import Target, find_directories
from ckpttrace.record.doctor import host, server, sql, storage, trial
from ckpttrace.record.doctor.attempts import Probes, TrialRecording, try_kernel, try_recording
from ckpttrace.record.doctor.checks import failure
from ckpttrace.record.doctor.types import Area, Check, Examination
from ckpttrace.record.recorder import RecorderOptions
from ckpttrace.record.sql.link import SqlOptions
from ckpttrace.record.sudo import sudo_hint


def examine(
    directory: str | None,
    pid: int | None,
    options: RecorderOptions,
    sql_options: SqlOptions | None,
    directories: Sequence[str] = (),
) -> Examination:
    """Try as much as this user may. `directory` and `pid` choose a cluster, unless there are `directories`."""
    checks = [host.recorder()]
    target, search = _find(directories) if directories else server.find(directory, pid)
    checks += search
    probes: Probes | None = None
    recorded: TrialRecording | None = None
    if os.geteuid() == 0 and checks[0].status == "ok":
        probes, recorded, tried = _attempt(target, options)
        checks += tried
    else:
        checks += host.inspected_kernel()
    if os.geteuid() != 0:
        text = "No probe was attached and nothing was recorded, since that needs root."
        fix = sudo_hint().removeprefix("run: ")
        checks.append(Check(area="trial", name="recording", status="unknown", text=text, fix=fix))
    if target:
        checks += storage.describe(target, recorded)
    if isinstance(target, Cluster):
        checks += [*server.describe(target, recorded), *sql.try_connection(target, sql_options)]
    failed = any(check.status == "failed" for check in checks)
    return Examination(
        version=__version__,
        kernel=os.uname().release,
        machine=os.uname().machine,
        can_record=True if recorded else False if failed else None,
        checks=sorted(checks, key=lambda check: get_args(Area).index(check.area)),
        attached=probes.attached if probes else None,
    )


def _find(directories: Sequence[str]) -> tuple[Target | None, list[Check]]:
    try:
        return find_directories(directories), []
    except Problem as problem:
        return None, [failure("storage", "directory", problem)]


def _attempt(
    target: Target | None, options: RecorderOptions
) -> tuple[Probes | None, TrialRecording | None, list[Check]]:
    """Try the kernel's probes before the server's, so that a failure is reported under the right area."""
    try:
        probes = try_kernel(options, target)
    except Problem as problem:
        reasons = [check for check in host.inspected_kernel() if check.status == "failed"]
        return None, None, [failure("kernel", "probes", problem), *reasons]
    checks, recorded = [host.accepted(probes, uprobe=not isinstance(target, Directories))], None
    if target:
        try:
            recorded = try_recording(target, options)
            probes = recorded.probes
            checks += trial.describe(target, recorded)
        except Problem as problem:
            checks.append(failure("trial", "recording", problem))
    return probes, recorded, checks + trial.missing_probes(probes, recorded)
