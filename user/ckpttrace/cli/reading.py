"""The options of every command that reads traces, server logs and benchmark output."""

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from datetime import tzinfo
from pathlib import Path

from ckpttrace.cli.bench_options import add_bench_options, bench_options
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.inputs.lab_folder import is_lab_folder, read_index
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.times import FORMS, parse_time
from ckpttrace.zones import parse_zone

DEFAULT_INPUT = "ckpttrace.data"


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """--since and --until, the clocks, and how to read benchmark output."""
    # Otherwise argparse takes the -05:00 of `--log-timezone -05:00` for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    group = parser.add_argument_group(
        "time", f"A TIME is {FORMS}. With no zone it is in the log's, else in --log-timezone, else in UTC."
    )
    group.add_argument("--since", type=time_text, metavar="TIME", help="leave out what came before")
    group.add_argument("--until", type=time_text, metavar="TIME", help="leave out what came after")
    group.add_argument(
        "--log-timezone",
        type=_zone,
        metavar="ZONE",
        help="the zone of times that name none or an ambiguous one, such as Europe/Berlin or +05:30",
    )
    group.add_argument(
        "--log-year",
        type=_year,
        metavar="YEAR",
        help="the year in which a syslog file without one begins (default: that of a trace or benchmark "
        "beside it, or else the latest that the file's age allows)",
    )
    group.add_argument(
        "--bench-start",
        type=time_text,
        metavar="TIME",
        help="when a benchmark began whose output counts seconds from its own start",
    )
    add_bench_options(parser)
    add_anonymize_option(parser)


def add_anonymize_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--anonymize",
        action="store_true",
        help="replace host, database, relation, program and file names with aliases; no figure changes",
    )


def input_options(args: argparse.Namespace) -> ReportOptions:
    """The parsed options, in the form that building a report takes."""
    return ReportOptions(
        since=args.since,
        until=args.until,
        bench_start=args.bench_start,
        log_zone=args.log_timezone,
        log_year=args.log_year,
        stall_tps=args.stall_tps,
        bench=bench_options(args),
        aliases=Aliases() if args.anonymize else None,
    )


def or_default(paths: Sequence[str]) -> list[str]:
    """`paths`, or the file that `record` writes."""
    if not paths and not os.path.lexists(DEFAULT_INPUT):
        raise Problem(
            f"no input was named, and there is no {DEFAULT_INPUT} here",
            "record one with `sudo ckpttrace record`, or name a server log (- is standard input)",
        )
    return list(paths) or [DEFAULT_INPUT]


def refuse_labs(inputs: list[str], command: str) -> None:
    """Refuse a lab's folder: its runs are separate servers, and one report would treat them as one."""
    for folder in filter(is_lab_folder, map(Path, inputs)):
        runs = read_index(folder).runs
        if len(runs) > 1:
            first = shlex.quote(str(folder / next(iter(runs[0].inputs), "")))
            raise UsageProblem(
                f"{folder} holds a lab's {len(runs)} runs, each on a server of its own",
                f"run `ckpttrace compare {shlex.quote(str(folder))}`, or for one: "
                f"ckpttrace {command} {first}",
            )


def time_text(text: str) -> str:
    """Check a TIME's syntax and keep it as text: `5m` or `14:30` has no meaning until the inputs are read."""
    try:
        parse_time(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"cannot read {text!r}; write {FORMS}") from None
    return text


def _zone(text: str) -> tzinfo:
    zone = parse_zone(text)
    if zone is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a zone such as Europe/Berlin, UTC or +05:30")
    return zone


def _year(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1990 <= int(text) <= 2999):
        raise argparse.ArgumentTypeError(f"expected a year such as 2025, not {text!r}")
    return int(text)
