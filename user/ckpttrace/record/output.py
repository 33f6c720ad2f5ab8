"""Create the trace file as the caller, never through a symlink, and keeping any earlier trace."""

import errno
import fcntl
import itertools
import os
import stat
from contextlib import suppress

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.record.accounts import Account, file_access_of

NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class Stream:
    """Standard output as the place for the trace."""

    name = "standard output"
    fd = 1

    def __init__(self) -> None:
        if os.isatty(self.fd):
            raise UsageProblem(
                "a trace is binary, and standard output is a terminal", "redirect it, or use -o FILE"
            )

    def commit(self) -> str | None:
        return None

    def whereabouts(self) -> str | None:
        return self.name

    def close(self) -> None:
        pass


class TraceFile:
    """A new file that takes its name only at `commit`, so a failed start changes nothing."""

    def __init__(self, path: str, user: Account, overwrite: bool = False) -> None:
        self.name = path
        self._user = user
        self._overwrite = overwrite
        self._folder, self._leaf = os.path.split(path)
        self._draft: str | None = f".ckpttrace-{os.urandom(6).hex()}"
        self._directory = -1
        try:
            with file_access_of(user):
                # Held open, so that every later step happens in this same directory.
                self._directory = os.open(self._folder or ".", os.O_PATH | os.O_DIRECTORY)
                self._existing_size()
                self.fd = os.open(self._draft, NEW_FILE, 0o600, dir_fd=self._directory)
        except (OSError, Problem) as error:
            if self._directory >= 0:
                os.close(self._directory)
            if isinstance(error, OSError):
                raise self._problem(error) from None
            raise
        with suppress(OSError):  # undoes the umask, on filesystems that have modes
            os.fchmod(self.fd, 0o600)
        with suppress(OSError):  # tells a second `record` that the file is in use
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def commit(self) -> str | None:
        """Give the file its name. Returns where an earlier file of that name went, if it was kept."""
        assert self._draft
        try:
            with file_access_of(self._user):
                backup = self._back_up() if self._existing_size() and not self._overwrite else None
                self._rename(self._draft, self._leaf)
        except OSError as error:
            raise self._problem(error) from None
        self._draft = None
        return backup and os.path.join(self._folder, backup)

    def whereabouts(self) -> str | None:
        """The file's name now, which differs if someone has moved it. None if it has been deleted."""
        ours = os.fstat(self.fd)
        with suppress(OSError):
            if os.path.samestat(ours, os.lstat(self.name)):
                return self.name
        return os.readlink(f"/proc/self/fd/{self.fd}") if ours.st_nlink else None

    def close(self) -> None:
        """Close the file, and remove it if it was never committed."""
        if self._draft:
            with suppress(OSError), file_access_of(self._user):
                os.unlink(self._draft, dir_fd=self._directory)
        os.close(self.fd)
        os.close(self._directory)

    def _existing_size(self) -> int:
        try:
            found = os.stat(self._leaf or ".", dir_fd=self._directory, follow_symlinks=False)
        except FileNotFoundError:
            return 0
        if stat.S_ISLNK(found.st_mode):
            raise Problem(
                f"{self.name} is a symbolic link, and a trace is never written through one",
                "name a regular file with -o FILE, or stream with -o -",
            )
        if stat.S_ISDIR(found.st_mode):
            example = os.path.join(self.name, "ckpttrace.data")
            raise Problem(f"{self.name} is a directory", f"name a file, for example: -o {example}")
        if not stat.S_ISREG(found.st_mode):
            raise Problem(
                f"{self.name} is not a regular file", f"to write to a pipe or device, use: -o - > {self.name}"
            )
        if self._in_use():
            raise Problem(
                f"another ckpttrace record is writing {self.name}", "choose another name with -o FILE"
            )
        return found.st_size

    def _in_use(self) -> bool:
        try:
            file = os.open(self._leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._directory)
            with open(file, "rb"):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _back_up(self) -> str:
        for number in itertools.count(1):
            backup = f"{self._leaf}.old" + (f".{number}" if number > 1 else "")
            # Reserve the name with O_EXCL first, since rename alone would replace an older backup.
            with suppress(FileExistsError):
                os.close(os.open(backup, NEW_FILE, 0o600, dir_fd=self._directory))
                break
        try:
            self._rename(self._leaf, backup)
        except OSError:
            os.unlink(backup, dir_fd=self._directory)
            raise
        return backup

    def _rename(self, old: str, new: str) -> None:
        os.rename(old, new, src_dir_fd=self._directory, dst_dir_fd=self._directory)

    def _problem(self, error: OSError) -> Problem:
        message = f"cannot create {self.name}: {error.strerror or error}"
        if error.errno in (errno.EACCES, errno.EPERM) and self._user.uid != os.geteuid():
            return Problem(
                f"{message} for {self._user.name}, who called sudo and will own the trace",
                f"choose a place that {self._user.name} can write to, such as -o /var/tmp/ckpttrace.data; "
                "in a root shell, `unset SUDO_UID` makes the trace root's",
            )
        if error.errno == errno.ENOENT:
            return Problem(message, "create the directory first, or choose another place with -o FILE")
        return Problem(message, "choose another place with -o FILE")
