"""The users that a recording acts for, and how root becomes one of them."""

import ctypes
import os
import pwd
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

_PR_SET_DUMPABLE = 4
_PR_SET_NO_NEW_PRIVS = 38
_NOBODY = 65534
NO_HOME = "/nonexistent"


@dataclass(frozen=True, kw_only=True)
class Account:
    """A user. `name` is the number for one that this machine does not list."""

    uid: int
    gid: int
    groups: tuple[int, ...]
    name: str
    home: str


def account(uid: int, gid: int | None = None) -> Account:
    """The user with this number, in the groups that a login would give."""
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        return Account(uid=uid, gid=_NOBODY if gid is None else gid, groups=(), name=str(uid), home=NO_HOME)
    gid = entry.pw_gid if gid is None else gid
    groups = tuple(os.getgrouplist(entry.pw_name, gid))
    return Account(uid=uid, gid=gid, groups=groups, name=entry.pw_name, home=entry.pw_dir)


def nobody() -> Account:
    """The user that owns nothing."""
    return account(_NOBODY, _NOBODY)


def caller(environment: Mapping[str, str] = os.environ) -> Account:
    """The user who called sudo or pkexec; without either, the one this process runs as."""
    uid = environment.get("SUDO_UID") or environment.get("PKEXEC_UID") or ""
    gid = environment.get("SUDO_GID", "")
    if os.geteuid() == 0 and uid.isdecimal():
        return account(int(uid), int(gid) if gid.isdecimal() else None)
    return account(os.geteuid(), os.getegid())


@contextmanager
def file_access_of(user: Account) -> Iterator[None]:
    """Within the block this thread opens, creates and renames files with `user`'s permissions alone."""
    if user.uid == os.geteuid():
        yield
        return
    # Unlike seteuid, setfsuid leaves the other threads as they are.
    libc = ctypes.CDLL(None)
    groups = os.getgroups()
    os.setgroups(user.groups)
    try:
        for change, number in ((libc.setfsgid, user.gid), (libc.setfsuid, user.uid)):
            change(ctypes.c_uint(number))
            # These calls never report failure, but return the previous id. A second call checks the first.
            if ctypes.c_uint(change(ctypes.c_uint(number))).value != number:
                raise PermissionError(f"cannot act as user {user.name}")
        yield
    finally:
        libc.setfsuid(ctypes.c_uint(os.geteuid()))
        libc.setfsgid(ctypes.c_uint(os.getegid()))
        os.setgroups(groups)


def become(user: Account) -> None:
    """Give up root for good. `user`'s other processes cannot attach to this one or read its memory."""
    if os.geteuid() == 0:
        os.setgroups(user.groups)
        os.setresgid(user.gid, user.gid, user.gid)
        os.setresuid(user.uid, user.uid, user.uid)
    libc = ctypes.CDLL(None, use_errno=True)
    for option, value in ((_PR_SET_DUMPABLE, 0), (_PR_SET_NO_NEW_PRIVS, 1)):
        if libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
            raise OSError(ctypes.get_errno(), "prctl failed")
