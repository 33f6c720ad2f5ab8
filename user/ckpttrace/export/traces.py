"""Open traces for `query` and `export`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ckpttrace.directory.replay_plan import flush_plan
from ckpttrace.errors import Problem
from ckpttrace.export.tables.source import Source
from ckpttrace.kernel.replay.plan import Plan
from ckpttrace.postgres.replay_plan import make_plan
from ckpttrace.postgres.scan import Scan
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.anonymize.trace import anonymize_trace
from ckpttrace.report.inputs.files import open_inputs
from ckpttrace.report.times import TimeAxis, Window
from ckpttrace.text import printable
from ckpttrace.trace.blocks import is_trace
from ckpttrace.trace.joining import joined
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace


@contextmanager
def open_traces(
    paths: Sequence[str], since: str | None = None, until: str | None = None, anonymize: bool = False
) -> Iterator[list[Source]]:
    """The traces at `paths` that reach into the window. A relative time counts within each trace."""
    aliases = Aliases()
    traces, sources = [], []
    with open_inputs(paths) as (files, _), ExitStack() as keep:
        for file in files:
            if is_trace(file.raw_head):
                traces.append(Trace.open(keep.enter_context(file.as_file())))
                traces[-1].name = printable(file.name)
            elif file.named:
                raise Problem(
                    f"{file.name} is not a trace",
                    "for a server log or benchmark output, use `ckpttrace report --json`",
                )
        for whole in joined(traces):
            trace, name = whole, whole.name
            if anonymize:
                trace, name = anonymize_trace(trace, aliases), aliases.of("input", name)
            first, last = trace.epoch(trace.start), trace.epoch(trace.end)
            window = Window.on(TimeAxis("wall", first, last, first), since, until)
            sources.append(Source(name, trace, window.since_s, window.until_s))
        if not sources:
            raise Problem(f"{paths[0]}: holds no trace", "`sudo ckpttrace record` makes one")
        if not (inside := [source for source in sources if source.start <= source.end]):
            raise Problem("no trace has anything between --since and --until", "a time with no zone is UTC")
        yield inside


def incompleteness(source: Source) -> list[str]:
    """Warnings that sums over this trace's tables may be too low."""
    trace = source.trace
    lost = int(trace.table(Kind.LOSS, start=source.start, end=source.end).count.sum())
    warnings = []
    if lost:
        warnings.append(
            f"{trace.name} lost {lost:,} events, so counts are lower bounds; see the table `losses`."
        )
    if trace.truncated:
        warnings.append(f"{trace.name} is truncated, and read up to its last whole block.")
    return warnings


def replay_plan(source: Source, number: int | None = None) -> Plan:
    """The plan for a checkpoint, or in a trace of directories for a flush."""
    if source.of_directories:
        return flush_plan(source.directories, number)
    return make_plan(Scan(source.trace, *source.window), number)
