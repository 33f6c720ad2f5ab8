"""Start one of this package's modules as a process that will give up root by itself."""

import os
import subprocess
import sys


def python_child(
    module: str, *arguments: str, stderr: int = subprocess.DEVNULL, bufsize: int = -1
) -> "subprocess.Popen[bytes]":
    """Run `module` in a session of its own, where Ctrl-C does not reach it.

    The child starts as root, because the user that it becomes may be unable to read this installation.
    """
    # A PYTHONHOME that this interpreter ignores, as a packaged one does, is meant for another Python.
    kept = ["LD_LIBRARY_PATH", *["PYTHONHOME"] * (not sys.flags.ignore_environment)]
    loader = {name: os.environ[name] for name in kept if name in os.environ}
    return subprocess.Popen(
        [sys.executable, "-P", "-s", *["-B"] * sys.dont_write_bytecode, "-m", module, *arguments],
        bufsize=bufsize,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        cwd="/",
        env=loader
        | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )
