"""Run this same command again under sudo, which neither searches a virtualenv nor keeps PG* variables."""

import os
import re
import shlex
import shutil
import site
import sys
from collections.abc import Sequence
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.text import printable

# What sudo searches on Debian and on Red Hat, whatever the user's PATH is.
_SUDO_PATH = ("/usr/sbin", "/usr/bin", "/sbin", "/bin")
_PASSWORD = re.compile(r"password\s*=|://[^/@\s]*:[^/@\s]*@", re.IGNORECASE)


class NeedsRoot(Problem):
    """Raised before anything is started or created, so that the command can begin again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, sudo_hint())


def sudo_hint() -> str:
    """This command as one to paste, unless that would repeat a password."""
    if _has_password():
        return "sudo would log the password in these arguments; move it to ~/.pgpass or PGPASSWORD"
    return f"run: {shlex.join(_under_sudo(sys.argv, short=True))}"


def run_again(refusal: NeedsRoot) -> Problem:
    """Replace this process. Returns only if that is unwanted or impossible, with what to tell the user."""
    if _has_password():
        return refusal
    # After `sudo -u postgres ckpttrace`, or a sudo that does not lead to root, another would not help.
    name = os.path.basename(_standalone_file() or "ckpttrace")
    if os.environ.get("CKPTTRACE_NO_SUDO") or name in os.environ.get("SUDO_COMMAND", ""):
        return refusal
    if not (sudo := shutil.which("sudo")):
        return Problem(
            refusal.message, f"there is no sudo here; as root, run: {shlex.join(_again(sys.argv))}"
        )
    words = _under_sudo(_with_program_found(sys.argv), short=False)
    print(f"this needs root, so running: {printable(shlex.join(words))}", file=sys.stderr, flush=True)
    try:
        os.execv(sudo, words)
    except OSError as error:
        return Problem(
            f"cannot run {sudo}: {error.strerror}", f"as root, run: {shlex.join(_again(sys.argv))}"
        )


def _has_password() -> bool:
    return any(map(_PASSWORD.search, sys.argv))


def _under_sudo(argv: Sequence[str], short: bool) -> list[str]:
    variables = sorted(name for name in os.environ if name.startswith("PG"))
    keep = [f"--preserve-env={','.join(variables)}"] if variables else []
    if "PGPASSWORD" in variables:
        keep = ["--preserve-env"]  # sudo logs the value of each variable that is named
    words = _again(argv)
    if short and os.path.basename(words[0]) == "ckpttrace" and os.path.dirname(words[0]) in _SUDO_PATH:
        words[0] = "ckpttrace"
    return ["sudo", *keep, *words]


def _standalone_file() -> str | None:
    """The file that `make standalone` built, if this process was started by it."""
    file = sys._xoptions.get("standalone")
    return os.path.abspath(file) if isinstance(file, str) else None


def _again(argv: Sequence[str]) -> list[str]:
    if file := _standalone_file():
        # Root must unpack a copy of its own, since this user can change the one that is running.
        # On a filesystem mounted noexec, only sh can run the file.
        return [*["sh"] * (not os.access(file, os.X_OK)), file, *argv[1:]]
    program = [os.path.abspath(argv[0])]
    if os.path.basename(argv[0]) != "ckpttrace":
        program = [sys.executable, "-m", "ckpttrace"]
    if Path(__file__).is_relative_to(site.getusersitepackages()):  # after `pip install --user`
        program = ["env", f"PYTHONUSERBASE={site.getuserbase()}", *program]
    return [*program, *argv[1:]]


def _with_program_found(argv: Sequence[str]) -> list[str]:
    """The program after `--` is the one on this user's PATH, which sudo is about to replace."""
    words = list(argv)
    if "--" in words[:-1]:
        at = words.index("--") + 1
        words[at] = shutil.which(words[at]) or words[at]
    return words
