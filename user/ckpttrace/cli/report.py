"""ckpttrace report: explain any mix of traces, server logs and benchmark output."""

import argparse
import os
import sys
from dataclasses import replace

from ckpttrace.cli.fail_on import FOUND, add_fail_on_option
from ckpttrace.cli.page_file import add_html_option, check_target, write_page
from ckpttrace.cli.progress import progress
from ckpttrace.cli.reading import (
    DEFAULT_INPUT,
    add_input_options,
    input_options,
    or_default,
    refuse_labs,
    time_text,
)
from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import UsageProblem
from ckpttrace.report.build import build_report
from ckpttrace.report.html.report import report_page
from ckpttrace.report.json_output import to_json
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.prose.checkpoints import choose, find
from ckpttrace.report.terminal.page import print_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a trace, a server log or benchmark output, plain or compressed; a folder or an archive of "
        f"them; or - for standard input (default: {DEFAULT_INPUT})",
    )
    parser.add_argument("--full", action="store_true", help="print every section, and not only one screen")
    parser.add_argument(
        "--at",
        type=time_text,
        metavar="TIME",
        help="show what every process was waiting for then, with the chains and the kernel's stacks",
    )
    parser.add_argument(
        "--checkpoint",
        type=int,
        metavar="N",
        help="show this checkpoint in detail, counting from 1 within --since and --until; "
        "with --json, list only this one",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print every figure as JSON")
    add_html_option(form)
    add_fail_on_option(parser)
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.html is not None:
        if args.at is not None:
            raise UsageProblem("a page has no --at", "leave out --html, or click an incident on the page")
        check_target(args.html)
    refuse_labs(args.inputs, "report")
    with progress("Reading and measuring"):
        report = build_report(or_default(args.inputs), _options(args))
    status = FOUND if args.fail_on and args.fail_on.matches(report) else 0
    try:
        _show(report, args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. The exit status of --fail-on still applies.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _options(args: argparse.Namespace) -> ReportOptions:
    """Skip the work that will not be shown: the terminal has no timeline, and details one checkpoint."""
    options = replace(input_options(args), at=args.at)
    if args.html is not None or (args.json and args.checkpoint is None):
        return options

    def shown(report: Report) -> list[int]:
        chosen = choose(report, args.checkpoint)
        return [chosen[0].number] if chosen else []

    return replace(options, timeline=args.json, detailed=shown)


def _show(report: Report, args: argparse.Namespace) -> None:
    if args.json:
        if args.checkpoint is not None:
            report = replace(report, checkpoints=[find(report.checkpoints, args.checkpoint)])
        sys.stdout.write(to_json(report))
    elif args.html is not None:
        write_page(args.html, report_page(report, args.checkpoint))
    else:
        print_report(report, args.checkpoint, args.full)
