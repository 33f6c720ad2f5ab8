"""An experiment's commands: bash, as the server's user, with the cluster in their environment."""

import pwd
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.cluster import ScratchCluster

BASH = ["bash", "-e", "-o", "pipefail", "-c"]
# `timeout 0` sets no time limit, but forwards a signal to the script's whole process group. So no
# process outlives a lab that was killed and keeps its disk busy.
_WHOLE_GROUP = ["timeout", "--kill-after=5", "0"]


class Shell:
    """Runs commands in the cluster's home directory.

    `files` are copied there, because the server's user may be unable to read the originals.
    """

    def __init__(self, cluster: ScratchCluster, variables: Mapping[str, str], files: Sequence[str]) -> None:
        self.cluster = cluster
        self.env = {**variables, **cluster.env}
        for file in files:
            copy = shutil.copy(file, cluster.home)
            shutil.chown(copy, cluster.user.pw_uid, cluster.user.pw_gid)

    def argv(self, script: str) -> list[str]:
        """A command line that carries its own user, directory and environment."""
        return self._argv(script, self.cluster.user, self.cluster.home)

    def root_argv(self, script: str) -> list[str]:
        """As `argv`, for root. It starts in /, since the server's user can write to the home directory."""
        return self._argv(script, pwd.getpwuid(0), Path("/"))

    def run(self, key: str, script: str, output: Path) -> None:
        with programs.started(self.argv(script), output) as process:
            check(key, process.wait(), output)

    def _argv(self, script: str, user: pwd.struct_passwd, directory: Path) -> list[str]:
        variables = [f"{name}={value}" for name, value in self.env.items()]
        words = ["env", "-i", f"--chdir={directory}", *variables, *_WHOLE_GROUP, *BASH, script]
        return programs.as_user(user, words, on_orphan="TERM")


def check(key: str, exit_code: int | None, output: Path) -> None:
    """Fail, with the end of its output, if the command under `key` in the experiment file did."""
    if exit_code:
        said = programs.last_lines(output.read_text(errors="replace"))
        raise Problem(f"`{key}` failed with exit code {exit_code}" + (f":\n{said}" if said else ""))
