"""`ckpttrace doctor`: try a recording, and say what is missing and how to get it."""

import argparse
import sys

from ckpttrace.cli.capture_options import add_cluster_options, add_source_options, probe_options, sql_options
from ckpttrace.record.doctor.examine import examine
from ckpttrace.record.doctor.terminal import blocks
from ckpttrace.report.json_output import to_json
from ckpttrace.report.terminal.console import make_console, show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sudo ckpttrace doctor [-D DATADIR | -p PID | --dir DIR] [--json] [options]"
    parser.epilog = (
        "It records for one second, into memory, and changes nothing. Without root it checks what it may. "
        "Exit status: 0 nothing found prevents recording, 1 something does, 2 wrong usage."
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_cluster_options(parser)
    add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    found = examine(args.pgdata, args.pid, probe_options(args), sql_options(args), args.directories or ())
    if args.json:
        sys.stdout.write(to_json(found))
    else:
        show(make_console(), blocks(found))
    return 1 if found.can_record is False else 0
