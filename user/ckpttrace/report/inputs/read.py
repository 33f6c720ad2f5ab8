"""Recognise each input by its content, and give it to its reader."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.postgres.log.events import LogEvents
from ckpttrace.postgres.log.scan import Scanner, is_log, scan
from ckpttrace.report.inputs.files import Input, as_stream, open_inputs
from ckpttrace.throughput.formats import read as bench
from ckpttrace.trace.joining import joined
from ckpttrace.trace.reader import Trace, is_trace

_KINDS = "a trace, a PostgreSQL server log, or the output of pgbench or sysbench"
_NAMES_SHOWN = 3
# Progress reports are looked for this far into a file that begins with something else.
_OPENING_CHUNKS = 2
# pgbench names its logs PREFIX.PID, and PREFIX.PID.THREAD for every thread but the first.
_THREAD_FILE = re.compile(r"(.+?\.\d+)(?:\.\d+)?")


@dataclass
class Inputs:
    """What the inputs hold. `modified_s` is when the newest server log was last written, if that is known."""

    traces: list[Trace] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    logs: list[LogEvents] = field(default_factory=list)
    benchmarks: list[bench.Part] = field(default_factory=list)
    modified_s: float | None = None
    warnings: list[str] = field(default_factory=list)


@contextmanager
def read_inputs(paths: Sequence[str | Path], options: bench.Options) -> Iterator[Inputs]:
    """Read everything at `paths`. A named file must be recognised; one in a folder may be passed over."""
    found = Inputs()
    with open_inputs(paths) as (files, skipped), ExitStack() as keep:
        given = {file.path.resolve() for file in files if file.path}
        for file in files:
            found.names.append(file.name)
            if not file.raw_head:
                found.warnings += file.warnings or [f"{file.name} is empty."] * file.named
            elif _read(file, found, options, keep, given):
                found.warnings += file.warnings
            elif file.named:
                raise _unrecognised(file)
            else:
                skipped.append(file.name)
        found.traces = joined(found.traces)
        for trace in found.traces:
            lines = [(trace.epoch(note["time"]), note["line"]) for note in trace.notes("output")]
            if part := bench.read_output(trace.name, lines):
                found.benchmarks.append(part)
        if not (found.traces or found.logs or found.benchmarks):
            raise _nothing(paths, found.warnings, skipped)
        if skipped:
            found.warnings.append(f"Passed over, as no trace, log or benchmark output: {_some(skipped)}.")
        yield found


def _read(file: Input, found: Inputs, options: bench.Options, keep: ExitStack, given: set[Path]) -> bool:
    if is_trace(file.raw_head):
        found.traces.append(_open_trace(file, keep.enter_context(file.as_file())))
        return True
    if file.is_binary:
        return False
    head = file.head
    kind = bench.recognise(head.decode(), options)
    if kind and kind not in bench.PRINTED:
        try:
            part = bench.read(file.name, file.stream(), kind, options)
            left_out = _other_threads(file.path, given) if part.logs and file.path else 0
            found.benchmarks.append(
                replace(part, logs=[replace(log, left_out=left_out) for log in part.logs])
            )
        except Problem as problem:
            # Any notes in a folder can hold a table, and must not stop the rest from being read.
            if file.named or kind != "per-second-table":
                raise
            found.warnings.append(f"Passed over {problem.message}. If it is needed, name it.")
        return True
    rest = file.chunks()
    opening = list(islice(rest, _OPENING_CHUNKS))
    kind = kind or next(filter(None, map(bench.reports_in, opening)), None)
    chunks = chain(opening, rest)
    # A log can open with anything, such as the rest of a long statement, so all of it is searched.
    log = _read_both(file, kind, chunks, found, options) if kind else scan(file.name, head, chunks)
    if not (log.events or log.unreadable_count or (not kind and is_log(head))):
        return bool(kind)
    found.logs.append(log)
    if file.path:
        found.modified_s = max(found.modified_s or 0, file.path.stat().st_mtime)
    return True


def _read_both(
    file: Input, kind: str, chunks: Iterator[bytes], found: Inputs, options: bench.Options
) -> LogEvents:
    """A mail, or the output of `docker compose logs`, holds a benchmark's lines and the server's."""
    scanner = Scanner(file.name, file.head)

    def scanned() -> Iterator[bytes]:
        for chunk in chunks:
            scanner.feed(chunk)
            yield chunk

    found.benchmarks.append(bench.read(file.name, as_stream(scanned()), kind, options))
    return scanner.finish()


def _other_threads(path: Path, given: set[Path]) -> int:
    """How many logs of the same run were not given. The first thread's does not show that there are any."""
    own = _THREAD_FILE.fullmatch(path.name)
    if not own:
        return 0
    same_run = re.compile(rf"{re.escape(own[1])}(?:\.\d+)?")
    beside = (
        other for other in path.parent.glob(f"{glob.escape(own[1])}*") if same_run.fullmatch(other.name)
    )
    return sum(other.resolve() not in given for other in beside)


def _open_trace(file: Input, path: Path) -> Trace:
    """Under the name that the user knows, since `path` may be an unpacked copy."""
    try:
        trace = Trace.open(path)
    except Problem as problem:
        raise Problem(problem.message.replace(str(path), file.name), problem.hint) from None
    trace.name = file.name
    return trace


def _unrecognised(file: Input) -> Problem:
    if file.is_binary:
        return Problem(
            f"{file.name}: is neither a trace nor text",
            "gzip, bzip2, xz, zstd, zip and tar are unpacked; unpack or export anything else first",
        )
    first = next((line.strip() for line in file.head.decode().split("\n") if line.strip()), "")
    return Problem(
        f'{file.name}: is not {_KINDS}. It begins "{first[:60]}"',
        "if it is a table of throughput, give the column's name, or its number from 1, with --tps-column",
    )


def _nothing(paths: Sequence[str | Path], warnings: list[str], skipped: list[str]) -> Problem:
    if warnings:
        return Problem(warnings[0].rstrip("."), f"name {_KINDS}")
    names = _some([str(path) for path in paths])
    passed = f" (passed over: {_some(skipped)})" if skipped else ""
    return Problem(f"{names}: holds nothing to read{passed}", f"name {_KINDS}")


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
