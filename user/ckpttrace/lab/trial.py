"""One run: start the server on data that is in place, and record the workload.

This is all that runs inside a guest, as `python -m ckpttrace.lab.trial FILE`, so it imports little.
"""

import contextlib
import os
import pwd
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import Popen

import msgspec

from ckpttrace.errors import Problem
from ckpttrace.lab import programs, shell
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.recipe import Recipe

TRACE = "ckpttrace.data"
SERVER_LOG = "server.log"
STARTED = "started"
STAGE_PREFIX = "stage: "
FAILURE = "failure"

_RECORDER_PATIENCE_S = 20


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    recipe: Recipe
    repeat: int
    bindir: str
    data_dir: str
    output: str
    home: str
    sudo_user: str = os.environ.get("SUDO_USER", "")


def run(trial: Trial, stage: Callable[[str], object]) -> None:
    """Leave the trace, the logs and the commands' output in `trial.output`, also after a failure."""
    recipe, output = trial.recipe, Path(trial.output)
    cluster = ScratchCluster(
        Path(trial.data_dir), bindir=Path(trial.bindir), settings=recipe.settings, home=Path(trial.home)
    )
    stage("starting")
    with cluster:
        try:
            scratch = cluster.make_directory(cluster.data_dir.with_name("scratch"))
            given = {"REPEAT": str(trial.repeat), "SCRATCH": str(scratch), "POSTMASTER": str(cluster.pid)}
            commands = shell.Shell(cluster, recipe.environment | given, recipe.files)
            if recipe.guest.setup:
                with programs.started(
                    [*shell.BASH, recipe.guest.setup], output / "setup.out", commands.env
                ) as p:
                    shell.check("guest.setup", p.wait(), output / "setup.out")
            if recipe.before:
                stage("before")
                commands.run("before", recipe.before, output / "before.out")
            programs.run(["sync", "--file-system", cluster.data_dir, cluster.data_dir / "pg_wal"])
            stage("recording")
            _record(commands, recipe, output)
        finally:
            _keep_logs(cluster, output)


def _record(commands: shell.Shell, recipe: Recipe, output: Path) -> None:
    home, said, messages = commands.cluster.home, output / "workload.out", output / "record.out"
    # `record` starts the workload once the probes are attached. The script first notes the time and the size
    # of the server's log, which mark the start of the run.
    script = f'echo "$EPOCHREALTIME $(stat -c %s server.log)" >.mark; mv .mark {STARTED}; '
    # The workload runs in a subshell, so that it may change directory, exec and set traps of its own.
    script += f"trap 'echo $? >.exit-code' EXIT; (: ; {recipe.workload}\n) 2>&1"
    record = [sys.executable, "-m", "ckpttrace", "record", f"-p{commands.cluster.pid}", f"-o{output / TRACE}"]
    argv = programs.as_user(pwd.getpwuid(0), [*record, "--", *commands.argv(script)], "TERM")
    # With no PG* or SUDO_* variable, record talks to this cluster only, and leaves changing user to us.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "SUDO_"))}
    with contextlib.ExitStack() as stack:
        recorder = stack.enter_context(programs.started(argv, said, env, errors=messages))
        stack.callback(_finish, recorder)
        while recorder.poll() is None and not (home / STARTED).exists():
            time.sleep(0.05)
        beside = [*map(commands.argv, recipe.background), *map(commands.root_argv, recipe.root_background)]
        outputs = [output / f"background-{n}.out" for n, _ in enumerate(beside, 1)]
        others = [stack.enter_context(programs.started(*pair)) for pair in zip(beside, outputs, strict=True)]
        exit_code = recorder.wait()
        for other, its_output in zip(others, outputs, strict=True):
            shell.check("background", other.poll(), its_output)
    if (home / ".exit-code").exists():
        shell.check("workload", int((home / ".exit-code").read_text()), said)
    if exit_code:
        raise Problem(f"the recording failed:\n{programs.last_lines(messages.read_text(errors='replace'))}")


def _finish(recorder: Popen[bytes]) -> None:
    """Let an interrupted recording close its trace and end its workload."""
    recorder.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + _RECORDER_PATIENCE_S
    while recorder.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)


def _keep_logs(cluster: ScratchCluster, output: Path) -> None:
    """Cut the log where the recording began, so that earlier checkpoints are not taken for its own."""
    log, mark = cluster.log_file.read_bytes(), cluster.home / STARTED
    cut = len(log)
    if mark.exists():
        epoch, size = mark.read_text().split()
        cut = int(size)
        (output / STARTED).write_text(epoch)
    (output / "server-before.log").write_bytes(log[:cut])
    (output / SERVER_LOG).write_bytes(log[cut:])
    for file in cluster.home.glob("pgbench_log.*"):
        shutil.copyfile(file, output / file.name, follow_symlinks=False)


def _main(path: str) -> int:
    trial = msgspec.json.decode(Path(path).read_bytes(), type=Trial)
    os.environ["SUDO_USER"] = trial.sudo_user
    try:
        run(trial, lambda name: print(STAGE_PREFIX + name, flush=True))
    except Problem as problem:
        Path(trial.output, FAILURE).write_text(problem.message)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
