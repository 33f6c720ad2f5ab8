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
from ckpttrace.postgres.log.limits import CrowdedLines
from ckpttrace.postgres.log.scan import LogScanner, is_log, scan
from ckpttrace.postgres.statistics import Statistics, read_statistics
from ckpttrace.report.inputs.files import open_inputs
from ckpttrace.report.inputs.unpack import Input
from ckpttrace.throughput.formats.merging import Part
from ckpttrace.throughput.formats.read import PRINTED, read_benchmark, read_output, recognise, reports_in
from ckpttrace.throughput.formats.series import Options
from ckpttrace.trace.blocks import is_trace
from ckpttrace.trace.joining import joined
from ckpttrace.trace.reader import Trace

_KINDS = "a trace, a PostgreSQL server log, psql's checkpoint statistics, or a benchmark's output"
_NAMES_SHOWN = 3
# Progress reports are looked for in this many chunks of a file that begins with something else.
_OPENING_CHUNKS = 3
# pgbench names its logs PREFIX.PID, and PREFIX.PID.THREAD for every thread but the first.
_THREAD_FILE = re.compile(r"(.+?\.\d+)(?:\.\d+)?")


@dataclass
class Inputs:
    """What the inputs hold. `modified_s` is when the newest server log was last written, if that is known."""

    traces: list[Trace] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    logs: list[LogEvents] = field(default_factory=list)
    crowded: CrowdedLines = field(default_factory=CrowdedLines)
    benchmarks: list[Part] = field(default_factory=list)
    statistics: Statistics | None = None
    modified_s: float | None = None
    warnings: list[str] = field(default_factory=list)


@contextmanager
def read_inputs(paths: Sequence[str | Path], options: Options) -> Iterator[Inputs]:
    """Read everything at `paths`. A named file must be recognised; one in a folder may be passed over."""
    found = Inputs()
    with open_inputs(paths) as (files, omissions), ExitStack() as keep:
        skipped = omissions.skipped
        on_disk: dict[str, Path] = {}
        for file in files:
            if file.path:
                on_disk[file.name] = file.path
            found.names.append(file.name)
            if not file.raw_head:
                found.warnings += [f"{file.name} is empty."] * file.named
            elif not _read(file, found, options, keep):
                if file.named:
                    raise _unrecognised(file)
                skipped.append(file.name)
        found.warnings += omissions.damage
        found.benchmarks = [_with_missing_threads(part, on_disk) for part in found.benchmarks]
        found.traces = joined(found.traces)
        for trace in found.traces:
            lines = [(trace.epoch(note["time"]), note["line"]) for note in trace.notes("output")]
            if part := read_output(trace.name, lines):
                found.benchmarks.append(part)
        if not (found.traces or found.logs or found.benchmarks or found.statistics):
            raise _nothing(paths, found.warnings, skipped)
        if skipped:
            found.warnings.append(f"Passed over, as no trace, log or benchmark output: {_some(skipped)}.")
        yield found


def _read(file: Input, found: Inputs, options: Options, keep: ExitStack) -> bool:
    """Add the file's content to `found`. Returns whether it was recognised."""
    if is_trace(file.raw_head):
        found.traces.append(_open_trace(file, keep.enter_context(file.as_file())))
        return True
    if file.encoding is None:
        return False
    head = file.head
    kind = recognise(head.decode(), options)
    statistics = None if kind == "per-second-table" else read_statistics(file.name, head.decode())
    if statistics and found.statistics:
        found.warnings.append(f"Of several outputs of {statistics.view}, only {file.name} is used.")
    found.statistics = statistics or found.statistics
    if kind and kind not in PRINTED:
        try:
            found.benchmarks.append(read_benchmark(file.name, file.chunks(), kind, options))
        except Problem as problem:
            # A stray file of notes can look like a table, and must not stop its folder from being read.
            if file.named or kind != "per-second-table":
                raise
            found.warnings.append(f"Passed over {problem.message}. If it is needed, name it.")
        return True
    rest = file.chunks()
    opening = list(islice(rest, _OPENING_CHUNKS))
    kind = kind or next(filter(None, map(reports_in, opening)), None)
    chunks = chain(opening, rest)
    # A log can open with anything, such as the rest of a long statement, so all of it is searched.
    log = (
        _read_both(file, kind, chunks, found, options)
        if kind
        else scan(file.name, head, chunks, found.crowded)
    )
    if not (log.events or log.notices or log.unreadable_count or (not kind and is_log(head))):
        return bool(kind or statistics)
    found.logs.append(log)
    if file.path:
        found.modified_s = max(found.modified_s or 0, file.path.stat().st_mtime)
    return True


def _read_both(file: Input, kind: str, chunks: Iterator[bytes], found: Inputs, options: Options) -> LogEvents:
    """Read a file as benchmark output and as a log at once. A mail or `docker compose logs` holds both."""
    scanner = LogScanner(file.name, file.head, found.crowded)

    def scanned() -> Iterator[bytes]:
        for chunk in chunks:
            scanner.feed(chunk)
            yield chunk

    found.benchmarks.append(read_benchmark(file.name, scanned(), kind, options))
    return scanner.finish()


def _with_missing_threads(part: Part, on_disk: dict[str, Path]) -> Part:
    """Count the pgbench logs of the same run that lie beside this one and were not given.

    The first thread's log does not show by its content that the run had other threads.
    """
    path = on_disk.get(part.logs[0].name) if part.logs else None
    own = _THREAD_FILE.fullmatch(path.name) if path else None
    if not path or not own:
        return part
    same_run = re.compile(rf"{re.escape(own[1])}(?:\.\d+)?")
    similar = path.parent.glob(f"{glob.escape(own[1])}*")
    beside = {other.resolve() for other in similar if same_run.fullmatch(other.name)}
    left_out = len(beside - {given.resolve() for given in on_disk.values()})
    return replace(part, logs=[replace(log, left_out=left_out) for log in part.logs])


def _open_trace(file: Input, path: Path) -> Trace:
    """Open a trace under the name that the user knows, since `path` may be an unpacked copy."""
    try:
        trace = Trace.open(path)
    except Problem as problem:
        raise Problem(problem.message.replace(str(path), file.name), problem.hint) from None
    trace.name = file.name
    return trace


def _unrecognised(file: Input) -> Problem:
    if file.encoding is None:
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
