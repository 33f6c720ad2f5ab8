"""Read paths that the server's owner controls, possibly in another mount namespace."""

import errno
import os
import stat

_MAX_LINKS = 40  # the kernel's own limit


def read_small(path: str, limit: int = 8192) -> str | None:
    """The start of a regular file. None for a symlink, a pipe, a device or a missing file."""
    try:
        # O_PATH does not really open the file, so a FIFO cannot block us and no device driver is called.
        handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            return None
        # Updating the access time would write to the filesystem that is being measured.
        quiet = os.O_NOATIME if os.geteuid() == 0 else 0
        with open(os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK | quiet), "rb") as file:
            return os.fsdecode(file.read(limit))
    except OSError:
        return None
    finally:
        os.close(handle)


def open_within(root: int, path: str) -> int:
    """An O_PATH descriptor of `path` as a process whose root directory is `root` sees it.

    /proc/PID/root/... will not do: an absolute symlink such as /var/run leads back out to this
    process's root, where another server's socket may be.
    """
    pending = path.split("/")[::-1]
    trail = [os.dup(root)]
    links = 0
    try:
        while pending:
            part = pending.pop()
            if part == ".." and len(trail) > 1:
                os.close(trail.pop())
            if part in ("", ".", ".."):
                continue
            trail.append(os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=trail[-1]))
            if not stat.S_ISLNK(os.fstat(trail[-1]).st_mode):
                continue
            links += 1
            if links > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            target = os.readlink("", dir_fd=trail[-1])
            os.close(trail.pop())
            while target.startswith("/") and len(trail) > 1:
                os.close(trail.pop())
            pending.extend(target.split("/")[::-1])
        return trail.pop()
    finally:
        for handle in trail:
            os.close(handle)


def read_within(root: int, path: str, limit: int) -> str | None:
    """As `read_small`, for a path under another root directory."""
    directory, name = os.path.split(path)
    try:
        handle = open_within(root, directory)
    except OSError:
        return None
    try:
        return read_small(f"/proc/self/fd/{handle}/{name}", limit)
    finally:
        os.close(handle)
