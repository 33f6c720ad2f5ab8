"""ckpttrace advise: propose settings from traces or logs. It changes nothing."""

import argparse
import sys

from ckpttrace.cli.progress import progress
from ckpttrace.cli.reading import DEFAULT_INPUT, add_input_options, input_options, or_default, refuse_labs
from ckpttrace.report.build import build_advice
from ckpttrace.report.json_output import to_json
from ckpttrace.report.terminal.advice import print_advice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help=f"traces or server logs, as `report` takes them (default: {DEFAULT_INPUT})",
    )
    parser.add_argument("--json", action="store_true", help="print the proposals and predictions as JSON")
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    refuse_labs(args.inputs, "advise")
    with progress("Reading and measuring"):
        advice = build_advice(or_default(args.inputs), input_options(args))
    if args.json:
        sys.stdout.write(to_json(advice))
    else:
        print_advice(advice)
    return 0
