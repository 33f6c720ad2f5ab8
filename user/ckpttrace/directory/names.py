"""What files and threads are called."""

import re

from ckpttrace.trace.kinds import Role
from ckpttrace.trace.reader import Trace

EVERY_FILE = 0
_NUMBER_AT_END = re.compile(r"(?<=.)[-_:/#. ]?\d+$")


def path_of(trace: Trace, file: int) -> str:
    """A file's path: from its directory if only one was traced, and else whole."""
    if not (known := trace.files.get(file)):
        return "every file" if file == EVERY_FILE else "files whose names were lost"
    roots = trace.snapshots[-1].roots
    start = [root.path for root in roots[known.root : known.root + 1] if len(roots) > 1]
    return "/".join(filter(None, [*start, known.path])) or "."


def program_of(trace: Trace, tid: int) -> str:
    task = trace.tasks.get(tid)
    return task.program or task.comm if task else "unknown"


def thread_of(trace: Trace, tid: int) -> str:
    if not (task := trace.tasks.get(tid)) or task.comm == task.program:
        return program_of(trace, tid)
    return without_number(task.comm)


def without_number(thread: str) -> str:
    """The threads of a pool differ only by a number at the end."""
    return _NUMBER_AT_END.sub("", thread)


def is_forked(trace: Trace, tid: int) -> bool:
    """Whether its process is a child of another that writes here, as one that saves a snapshot is."""
    parent = trace.tasks.get(task.parent or 0) if (task := trace.tasks.get(tid)) else None
    return parent is not None and parent.role == Role.WRITER


def pid_of(trace: Trace, tid: int) -> int:
    return task.pid if (task := trace.tasks.get(tid)) else tid


def who(program: str, thread: str) -> str:
    return program if thread == program else f"{program}'s thread {thread}"
