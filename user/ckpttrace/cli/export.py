"""ckpttrace export: write a trace in another program's format, or as a trace without its names."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ckpttrace.cli.progress import progress
from ckpttrace.cli.reading import DEFAULT_INPUT, or_default
from ckpttrace.cli.trace_options import add_trace_options, warn_of_gaps
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.export.fio import export_fio
from ckpttrace.export.formats import Progress, export_folder, export_perfetto
from ckpttrace.export.tables.source import Source
from ckpttrace.export.traces import open_traces, replay_plan
from ckpttrace.text import printable

_FOLDERS = ("parquet", "csv", "fio")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace", nargs="?", metavar="TRACE", help=f"the trace to read (default: {DEFAULT_INPUT})"
    )
    parser.add_argument(
        "--format",
        required=True,
        choices=("perfetto", *_FOLDERS, "trace"),
        help="parquet and csv are a folder with a file for each table; fio is a folder with a job for the "
        "checkpoint or flush that wrote most; trace is for --anonymize",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help="a new file or folder, since nothing is replaced; - is standard output, for perfetto and trace",
    )
    add_trace_options(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    paths = or_default([args.trace] if args.trace else [])
    with open_traces(paths, args.since, args.until, args.anonymize) as sources, progress() as doing:
        if len(sources) > 1:
            raise UsageProblem(
                f"{paths[0]} holds {len(sources)} traces", "name one, or use `ckpttrace query`"
            )
        warn_of_gaps(sources)
        source = sources[0]
        if args.output == "-":
            _write_file(sys.stdout.buffer, args.format, source, doing)
            return 0
        with _whole_or_not_at_all(Path(args.output)) as path:
            if args.format == "fio":
                export_fio(path, plan := replay_plan(source))
            elif args.format in _FOLDERS:
                export_folder(path, args.format, source, doing)
            else:
                with path.open("wb") as file:
                    _write_file(file, args.format, source, doing)
    print(f"Wrote {printable(args.output)}", file=sys.stderr)
    if args.format == "fio":
        print(f"Run `fio {plan.unit}.fio` in it. That file says what fio cannot express.", file=sys.stderr)
    return 0


def _check(args: argparse.Namespace) -> None:
    if args.format == "trace" and not args.anonymize:
        raise UsageProblem("--format trace would only copy the trace", "add --anonymize")
    if args.format == "trace" and (args.since or args.until):
        raise UsageProblem("--format trace copies the whole trace", "leave out --since and --until")
    path = Path(args.output)
    if args.output == "-":
        if args.format in _FOLDERS:
            raise UsageProblem(
                f"--format {args.format} writes a folder", "for one table: ckpttrace query --csv 'FROM calls'"
            )
        if sys.stdout.isatty():
            raise UsageProblem("the output is binary, and standard output is a terminal", "give -o a file")
    elif os.path.lexists(path):
        empty = path.is_dir() and not path.is_symlink() and path.name and not any(path.iterdir())
        if not (empty and args.format in _FOLDERS):
            raise Problem(f"{path} exists, and is left alone", "remove it, or give -o a new name")


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=".ckpttrace-", dir=path.parent) as folder:
            yield (draft := Path(folder, "export"))
            draft.rename(path)
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror or error}", "give -o another place") from None


def _write_file(file: BinaryIO, form: str, source: Source, doing: Progress) -> None:
    if form == "perfetto":
        export_perfetto(file, source, doing)
    else:
        file.writelines(block.read() for block in source.trace.blocks)
