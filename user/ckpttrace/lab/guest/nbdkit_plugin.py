"""An nbdkit plugin that serves an image at the pace of `drive.Drive`. Only nbdkit imports it.

Data goes to the image at once and only the answer is held back, so the model cannot lose or reorder a write.
"""

import os
import sys
import threading
import time
from typing import TYPE_CHECKING

import nbdkit  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from ckpttrace.lab.guest.drive import Drive, Mechanics
else:
    sys.path.append(os.path.dirname(__file__))
    from drive import Drive, Mechanics

API_VERSION = 2

_settings: dict[str, str] = {}
_lock = threading.Lock()
_started = time.monotonic()
_drive: Drive
_image: int


def config(key: str, value: str) -> None:
    _settings[key] = value


def config_complete() -> None:
    global _drive, _image
    _image = os.open(_settings.pop("file"), os.O_RDWR)
    _drive = Drive(Mechanics(**{key: float(value) for key, value in _settings.items()}))


def thread_model() -> int:
    # The model must see a queued request arrive before the one in front of it ends.
    return int(nbdkit.THREAD_MODEL_PARALLEL)


def open(readonly: bool) -> int:
    return _image


def get_size(image: int) -> int:
    return os.fstat(image).st_size


def is_rotational(image: int) -> bool:
    return True


def pread(image: int, buffer: memoryview, offset: int, flags: int) -> None:
    with _lock:
        done = _drive.read(_now(), offset, len(buffer))
    if os.preadv(image, [buffer], offset) != len(buffer):
        raise OSError("short read from the image")
    _wait(done)


def pwrite(image: int, buffer: memoryview, offset: int, flags: int) -> None:
    with _lock:
        done = _drive.write(_now(), offset, len(buffer))
    if os.pwrite(image, buffer, offset) != len(buffer):
        raise OSError("short write to the image")
    _wait(done)


def flush(image: int, flags: int) -> None:
    with _lock:
        done = _drive.flush(_now())
    _wait(done)


def _now() -> float:
    return time.monotonic() - _started


def _wait(until: float) -> None:
    if (left := until - _now()) > 0:
        time.sleep(left)
