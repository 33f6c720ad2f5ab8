"""Time `report` and `query` on a real trace repeated end to end until it has millions of events.

Usage: report_scale.py TRACE [MILLIONS...]
"""

import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from ckpttrace.trace.blocks import Block, json_lines, make_block, make_json_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace

COLUMN = struct.Struct("<16sBBB5xqq")
REPEATS = 3
QUERIES = ("SELECT count(*) FROM calls", "SELECT role, call, sum(bytes) FROM calls GROUP BY ALL")
# A child's peak memory starts at its parent's size, so a small process stands between.
METER = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
# Notes that a longer recording would not repeat. A command's output would read as that of many runs.
SENT_ONCE = ("relations", "server", "remark", "output")


def shifted(block: Block, by: int) -> Block | None:
    """The same block `by` nanoseconds later. Request numbers move as far, which keeps them apart."""
    if block.kind < Kind.CALL:
        lines = [(when + by, json.loads(text)) for when, text in json_lines(block)]
        lines = [(when, value) for when, value in lines if not by or value.get("type") not in SENT_ONCE]
        if not lines:
            return None
        for _, value in lines:
            value.update({key: value[key] + by for key in ("wall_ns", "clock") if key in value})
            value.pop("edge", None)
        return make_json_block(block.kind, lines)
    content, at = bytearray(block.content()), 0
    while at < len(content):
        name, width, shift, delta, base, first = COLUMN.unpack_from(content, at)
        if name.rstrip(b"\0") in (b"time", b"serial", b"request"):
            COLUMN.pack_into(
                content, at, name, width, shift, delta, base + by * (not delta), first + by * delta
            )
        at += COLUMN.size + width * (block.count - delta)
    return make_block(block.kind, bytes(content), block.count, block.first + by, block.last + by)


def repeat(trace: Trace, events: float, path: Path) -> None:
    each = sum(block.count for block in trace.blocks if block.kind >= Kind.CALL)
    copies = max(round(events / each), 1)
    with path.open("wb") as file:
        for copy in range(copies):
            for block in trace.blocks:
                moved = shifted(block, copy * (trace.end - trace.start + 1))
                if moved and (block.kind != Kind.END or copy == copies - 1):
                    file.write(moved.read())


def run(*arguments: str | Path) -> tuple[float, float, float]:
    """Seconds, seconds of CPU and peak megabytes."""
    command = [sys.executable, "-c", METER, sys.executable, "-m", "ckpttrace", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"ckpttrace {arguments[0]} failed")
    seconds, cpu_s, kilobytes = map(float, done.stdout.split())
    return seconds, cpu_s, kilobytes / 1024


def main() -> None:
    trace = Trace.open(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        for millions in map(float, sys.argv[2:] or ["1", "10"]):
            repeat(trace, millions * 1e6, path)
            print(f"{millions:g} million events, {path.stat().st_size >> 20} MB")
            for words in (["report"], *(["query", sql] for sql in QUERIES)):
                seconds, cpu_s, peaks = zip(*sorted(run(*words, path) for _ in range(REPEATS)), strict=True)
                print(
                    f"  {' '.join(words)}: {seconds[REPEATS // 2]:.1f} s "
                    f"({seconds[0]:.1f} to {seconds[-1]:.1f}), {cpu_s[REPEATS // 2]:.1f} s of CPU, "
                    f"{max(peaks):.0f} MB of memory"
                )


if __name__ == "__main__":
    main()
