"""ckpttrace query: run SQL over the tables of one or more traces."""

import argparse
import os
import re
import shutil
import sys
from contextlib import ExitStack

from ckpttrace.cli.progress import progress
from ckpttrace.cli.reading import DEFAULT_INPUT, or_default
from ckpttrace.cli.trace_options import add_trace_options, warn_of_gaps
from ckpttrace.errors import UsageProblem
from ckpttrace.export.csv_output import write_csv
from ckpttrace.export.query import run_query
from ckpttrace.export.result import MOST_ROWS, show_result, write_json
from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.traces import open_traces
from ckpttrace.report.terminal.console import make_console

_ABOUT_TABLES = re.compile(r"\s*(?:describe|show)\s+\w+\s*;?\s*", re.IGNORECASE)
# The "terminal size" for a pipe: wide enough that each row stays on one line, for grep.
_PIPE_SIZE = (10_000, 25)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"Tables: {', '.join(SCHEMAS)}. `DESCRIBE calls` lists a table's columns. "
        f"Without --csv or --json, at most {MOST_ROWS} rows are shown."
    )
    parser.add_argument("sql", metavar="SQL", help="in DuckDB's dialect, which is close to PostgreSQL's")
    parser.add_argument(
        "inputs", nargs="*", metavar="TRACE", help=f"a trace or a folder of them (default: {DEFAULT_INPUT})"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--csv", action="store_true", help="print CSV")
    form.add_argument("--json", action="store_true", help="print an array of objects")
    add_trace_options(parser)


def run(args: argparse.Namespace) -> int:
    if os.path.exists(args.sql):
        raise UsageProblem(f"{args.sql} is a file, but the query comes first", "ckpttrace query SQL TRACE")
    with ExitStack() as stack:
        sources = []
        if not _ABOUT_TABLES.fullmatch(args.sql):
            traces = or_default(args.inputs)
            sources = stack.enter_context(open_traces(traces, args.since, args.until, args.anonymize))
        warn_of_gaps(sources)
        with progress() as doing:
            result = stack.enter_context(run_query(args.sql, sources, doing, as_csv=args.csv))
        if result is None:
            return 0
        if args.csv:
            write_csv(sys.stdout.buffer, result.columns, result.rows)
        elif args.json:
            write_json(sys.stdout, result)
        else:
            show_result(make_console(width=shutil.get_terminal_size(_PIPE_SIZE).columns), result)
    return 0
