"""What `export` and `query` share: their options and their warnings."""

import argparse
from collections.abc import Sequence

from ckpttrace.cli.reading import add_anonymize_option, time_text
from ckpttrace.export.tables.source import Source
from ckpttrace.export.traces import incompleteness
from ckpttrace.report.terminal.console import make_console, show
from ckpttrace.report.terminal.widgets import warning
from ckpttrace.report.times import FORMS


def add_trace_options(parser: argparse.ArgumentParser) -> None:
    add_anonymize_option(parser)
    group = parser.add_argument_group("time", f"A TIME is {FORMS}. With no zone it is UTC.")
    group.add_argument("--since", type=time_text, metavar="TIME", help="leave out what came before")
    group.add_argument("--until", type=time_text, metavar="TIME", help="leave out what came after")


def warn_of_gaps(sources: Sequence[Source]) -> None:
    show(make_console(stderr=True), [warning(text) for source in sources for text in incompleteness(source)])
