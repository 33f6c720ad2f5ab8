"""The options that say how to read benchmark output."""

import argparse
import math
from collections.abc import Callable

from ckpttrace.throughput.formats.series import Options
from ckpttrace.throughput.types import STALL_TPS


def add_bench_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for benchmark output to a command that reads inputs."""
    group = parser.add_argument_group("benchmark output")
    group.add_argument(
        "--stall-tps",
        type=_number("a number of at least 0", lambda value: value >= 0),
        default=STALL_TPS,
        metavar="TPS",
        help=f"count time at or below this many transactions a second as stalled (default: {STALL_TPS:g})",
    )
    group.add_argument(
        "--tps-column", metavar="COLUMN", help="a table's throughput column: its name, or its number from 1"
    )
    group.add_argument(
        "--time-column", metavar="COLUMN", help="a table's time column, or `none` for one second a row"
    )
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="a table's decimal mark, where 1,234 could be either"
    )
    group.add_argument(
        "--sampling-rate",
        type=_number("a fraction above 0 and at most 1", lambda value: 0 < value <= 1),
        metavar="FRACTION",
        help="pgbench's --sampling-rate (default: found from the transaction numbers)",
    )
    group.add_argument(
        "--bench-run",
        type=_number("a whole number from 1", lambda value: value >= 1 and value.is_integer()),
        metavar="N",
        help="which run to read, counting from 1, from a file that holds several",
    )


def bench_options(args: argparse.Namespace) -> Options:
    """The parsed options, in the form that the benchmark readers take."""
    return Options(
        tps_column=args.tps_column,
        time_column=args.time_column,
        decimal=args.decimal,
        sampling_rate=args.sampling_rate,
        run=None if args.bench_run is None else int(args.bench_run),
    )


def _number(expected: str, allowed: Callable[[float], bool]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or not allowed(value):
            raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")
        return value

    return parse
