"""A file that is on no disk."""

import ctypes
import os
from typing import IO

_MFD_CLOEXEC = 1


def memory_file() -> IO[bytes]:
    """The packages' Python is built for glibc 2.17 and so lacks os.memfd_create. The C library has it."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"ckpttrace", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(descriptor, "r+b")
