"""`ckpttrace top`: a live view of a running server."""

import argparse
import os
import sys

from ckpttrace.cli.capture_options import (
    add_cluster_options,
    add_source_options,
    chosen_target,
    probe_options,
    sql_options,
)
from ckpttrace.errors import UsageProblem
from ckpttrace.record.top.display import top
from ckpttrace.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sudo ckpttrace top [-D DATADIR | -p PID | --dir DIR] [options]"
    parser.epilog = "Press q to leave. Nothing is saved: `record` and `watch` do that."
    add_cluster_options(parser)
    add_source_options(parser)


def run(args: argparse.Namespace) -> int:
    if not os.isatty(1) or os.environ.get("TERM") == "dumb":
        raise UsageProblem(
            "top needs a terminal that it can draw on",
            "over ssh, add -t; for a script, use `ckpttrace record` or the metrics of `ckpttrace watch`",
        )
    for warning in top(chosen_target(args), probe_options(args), sql_options(args)):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    return 0
