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
from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import UsageProblem
from ckpttrace.report.build import build_report
from ckpttrace.report.directory import page as directory_page
from ckpttrace.report.html.report import report_page
from ckpttrace.report.json_output import to_json
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.prose.checkpoints import choose, find
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.page import print_report

_BRIEF_FLUSHES = 3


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
    parser.add_argument(
        "--flush", type=int, metavar="N", help="the same for a large flush, in a trace of --dir"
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
        if isinstance(report, Report):
            _show(report, args)
        else:
            _show_directories(report, args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. The exit status of --fail-on still applies.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _options(args: argparse.Namespace) -> ReportOptions:
    """Skip the work that will not be shown: the terminal has no timeline, and details one checkpoint."""
    options = replace(input_options(args), at=args.at, flush=args.flush)
    if not (args.json or args.full or args.html is not None):
        options = replace(options, flushes_followed=_BRIEF_FLUSHES)
    if args.html is not None or (args.json and args.checkpoint is None):
        return options

    def shown(report: Report) -> list[int]:
        chosen = choose(report, args.checkpoint)
        return [chosen[0].number] if chosen else []

    return replace(options, timeline=args.json, detailed=shown)


def _show_directories(report: DirectoryReport, args: argparse.Namespace) -> None:
    if args.checkpoint is not None:
        raise UsageProblem(
            "a trace of --dir has flushes in place of checkpoints", "choose one with --flush N"
        )
    if args.json:
        shown = [each for each in report.flushes if args.flush in (None, each.number)]
        sys.stdout.write(to_json(replace(report, flushes=shown)))
    elif args.html is not None:
        write_page(args.html, directory_page.html_page(report))
    else:
        show(make_console(), directory_page.blocks(report, args.full, args.flush is not None))


def _show(report: Report, args: argparse.Namespace) -> None:
    if args.flush is not None:
        raise UsageProblem("only a trace of --dir has flushes", "choose a checkpoint with --checkpoint N")
    if args.json:
        if args.checkpoint is not None:
            report = replace(report, checkpoints=[find(report.checkpoints, args.checkpoint)])
        sys.stdout.write(to_json(report))
    elif args.html is not None:
        write_page(args.html, report_page(report, args.checkpoint))
    else:
        print_report(report, args.checkpoint, args.full)
