"""Ways to turn tracing off and on within a millisecond, which starting and stopping a tracer cannot do."""

import contextlib
import ctypes
import json
import mmap
import os
import platform
import signal
import struct
from collections.abc import Callable, Iterator
from functools import cache

from ckpttrace.lab import programs
from scripts.bench.cost import meters
from scripts.bench.cost.tracers import PEER, Session

# Entered for each window. Given False, it is a placebo, which goes through the motions.
Switch = Callable[[bool], contextlib.AbstractContextManager[None]]

_SYS_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_PROG_LOAD, _MAP_GET_FD_BY_ID, _RAW_TRACEPOINT_OPEN = 5, 14, 17
_RAW_TRACEPOINT_PROGRAM, _TRACEPOINT_EVENT = 17, 2
_RETURN_0 = struct.pack("BBhiBBhi", 0xB7, 0, 0, 0, 0x95, 0, 0, 0)
_BUSY_TRACEPOINTS = (b"block_bio_queue", b"block_rq_issue", b"block_rq_complete", b"sched_waking")
# The place of root_count and disk_count in `struct scope`.
_COUNTS = 8


def _bpftool(*words: str) -> dict:
    return json.loads(programs.run(["bpftool", "--json", *words]).stdout)


@cache
def _event_number(name: str) -> int:
    return int(programs.run([PEER, "cat", f"/sys/kernel/tracing/events/syscalls/{name}/id"]).stdout)


def suspending(session: Session) -> Switch:
    """Stops the tracer's processes, and leaves its programs nothing in scope, so that they return at once."""
    held = (_bpftool("map", "show", "id", number) for number in meters.map_ids(session.processes))
    (variables,) = (each for each in held if each.get("name", "").endswith(".bss"))
    types = _bpftool("btf", "dump", "id", str(variables["btf_id"]))["types"]
    (section,) = (each for each in types if each["name"] == ".bss")
    (at,) = (v["offset"] + _COUNTS for v in section["vars"] if types[v["type_id"] - 1]["name"] == "scope")
    with open(meters.bpf(_MAP_GET_FD_BY_ID, struct.pack("I", variables["id"])), "rb") as file:
        memory = mmap.mmap(file.fileno(), variables["bytes_value"])
    counts = memory[at : at + 8]
    # The server's process for SQL only answers, so it rests by itself.
    pids = meters.parts([leader.pid for leader in session.leaders])

    @contextlib.contextmanager
    def switch(real: bool) -> Iterator[None]:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP * real)
        memory[at : at + 8] = bytes(8) if real else counts
        try:
            yield
        finally:
            memory[at : at + 8] = counts
            for pid in pids:
                os.kill(pid, signal.SIGCONT * real)

    return switch


@contextlib.contextmanager
def dispatching(real: bool) -> Iterator[None]:
    """Makes the kernel take its way to the probes: for every system call, request and wake-up."""
    code, licence = ctypes.create_string_buffer(_RETURN_0), ctypes.create_string_buffer(b"GPL")
    with contextlib.ExitStack() as stack:

        def keep(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        load = struct.pack("IIQQ", _RAW_TRACEPOINT_PROGRAM, 2, *map(ctypes.addressof, (code, licence)))
        program = keep(meters.bpf(_PROG_LOAD, load))
        for edge in ("enter", "exit") if real else ():
            event = struct.pack("IIQ112x", _TRACEPOINT_EVENT, 128, _event_number(f"sys_{edge}_syncfs"))
            keep(meters.system_call(_SYS_PERF_EVENT_OPEN[platform.machine()], event, -1, 0, -1, 0))
        for name in map(ctypes.create_string_buffer, _BUSY_TRACEPOINTS if real else ()):
            keep(meters.bpf(_RAW_TRACEPOINT_OPEN, struct.pack("QI", ctypes.addressof(name), program)))
        yield
