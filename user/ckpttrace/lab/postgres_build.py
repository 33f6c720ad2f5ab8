"""The patched PostgreSQL: `checkpoint_sort` and the extra probes, built on first use."""

import signal
import subprocess
from pathlib import Path

from ckpttrace.errors import Problem

# Links to the checkout's patches/ and build script; a wheel holds copies of both.
_KIT = Path(__file__).parent / "postgres_kit"
_SCRIPT = _KIT / "scripts" / "build-postgres.sh"
_NOT_CACHED = 3


def patched_majors() -> list[int]:
    """The major versions that have a patch series."""
    return sorted({int(patch.parent.name) for patch in (_KIT / "patches").glob("[0-9]*/*.patch")})


def cached_bindir(major: int = 15) -> Path | None:
    """The bin directory of the patched build, or None if it would have to be built first."""
    status, output = _run_script(major, "--cached")
    return None if status == _NOT_CACHED else _bindir(major, status, output)


def patched_bindir(major: int = 15) -> Path:
    """The bin directory of the patched build. The first call takes minutes, with progress on stderr."""
    return _bindir(major, *_run_script(major))


def _run_script(major: int, *options: str) -> tuple[int, str]:
    if major not in patched_majors():
        raise Problem(
            f"there is no patch series for PostgreSQL {major}",
            f"choose one of: {', '.join(map(str, patched_majors()))}",
        )
    # Through bash, because installers need not keep the script's execute bit.
    command = ["bash", str(_SCRIPT), *options, str(major)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as script:
        try:
            output, _ = script.communicate()
        except BaseException:
            # subprocess.run would send SIGKILL, and leave the compilers running.
            script.send_signal(signal.SIGTERM)
            script.wait()
            raise
    return script.returncode, output


def _bindir(major: int, status: int, output: str) -> Path:
    if status != 0:
        raise Problem(
            f"could not build the patched PostgreSQL {major}",
            f"the cause is printed above; for other ways to build it, see: bash {_SCRIPT.resolve()} --help",
        )
    return Path(output.removesuffix("\n"))
