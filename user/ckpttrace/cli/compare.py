"""ckpttrace compare: put runs side by side, and explain what differs."""

import argparse
import sys
from collections.abc import Sequence

from ckpttrace.cli.form_options import add_form_options
from ckpttrace.cli.page_file import add_html_option, check_target, write_page
from ckpttrace.cli.progress import progress
from ckpttrace.cli.reading import add_input_options, input_options
from ckpttrace.report.compare.mail import to_mail
from ckpttrace.report.compare.markdown import to_markdown
from ckpttrace.report.compare.terminal import show_comparison
from ckpttrace.report.compare.types import Comparison
from ckpttrace.report.directory import comparison_forms as forms
from ckpttrace.report.directory.compare import DirectoryComparison
from ckpttrace.report.html.comparison import comparison_page
from ckpttrace.report.json_output import to_json
from ckpttrace.report.options import ReportOptions
from ckpttrace.report.runs import build_comparison
from ckpttrace.report.terminal.console import encodable, make_console, show
from ckpttrace.report.terminal.widgets import spaced


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="RUN",
        help="an input as `report` takes it, a lab's folder, or LABEL=PATH[,PATH] for the inputs of one "
        "run. Runs with the same label are repeats, and the first is the baseline",
    )
    form = parser.add_mutually_exclusive_group()
    add_form_options(form)
    add_html_option(form)
    add_input_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.html is None:
        print_comparison(args.inputs, args.form, input_options(args))
    else:
        check_target(args.html)
        found = _read(args.inputs, input_options(args))
        write_page(
            args.html, comparison_page(found) if isinstance(found, Comparison) else forms.to_page(found)
        )
    return 0


def print_comparison(arguments: Sequence[str], form: str, options: ReportOptions | None = None) -> None:
    """`form` is terminal, json, markdown or mail."""
    comparison = _read(arguments, options)
    if form == "json":
        sys.stdout.write(to_json(comparison))
    elif form == "markdown":
        text = (
            to_markdown(comparison) if isinstance(comparison, Comparison) else forms.to_markdown(comparison)
        )
        sys.stdout.write(encodable(text, sys.stdout.encoding))
    elif form == "mail":
        sys.stdout.write(
            to_mail(comparison) if isinstance(comparison, Comparison) else forms.to_mail(comparison)
        )
    elif isinstance(comparison, Comparison):
        show_comparison(comparison)
    else:
        show(make_console(), spaced(forms.sections(comparison)))


def _read(arguments: Sequence[str], options: ReportOptions | None) -> Comparison | DirectoryComparison:
    with progress() as doing:
        return build_comparison(arguments, options, doing)
