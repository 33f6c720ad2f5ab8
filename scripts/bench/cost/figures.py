"""Means with confidence intervals, and tables of them."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from scripts.bench.cost.meters import Usage

# Student's t at 97.5 %, by degrees of freedom. Between two entries the larger is used.
_T = {1: 12.71, 2: 4.31, 3: 3.19, 4: 2.78, 5: 2.58, 7: 2.37, 9: 2.27, 14: 2.15, 19: 2.10, 29: 2.05, 59: 2.01}


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95 % confidence interval."""
    if len(values) < 2:
        return values[0], math.nan
    t = _T[max(freedom for freedom in _T if freedom < len(values))]
    return statistics.fmean(values), t * statistics.stdev(values) / math.sqrt(len(values))


def mean(values: Sequence[float], digits: int = 1, sign: str = "") -> str:
    middle, reach = interval(values)
    return f"{middle:{sign},.{digits}f} ± {reach:,.{digits}f}"


def change(pairs: Iterable[tuple[float, float]]) -> str:
    """From each first to its second, in per cent. Logarithms weigh a halving and a doubling alike."""
    middle, reach = interval([math.log(after / before) for before, after in pairs])
    return f"{100 * math.expm1(middle):+.1f} ± {100 * reach * math.exp(middle):.1f} %"


def spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Markdown that also reads well in a terminal."""
    lines = [head, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)


def break_down(tracer: str, unit: str, runs: Sequence[tuple[Usage, int]]) -> None:
    """From the CPU that each run used, and the units of work that it did."""
    units = sum(count for _, count in runs)
    process_ns, program_ns, counts = (
        sum((getattr(used, field) for used, _ in runs), Counter())
        for field in ("process_ns", "program_ns", "runs")
    )
    rows = [[f"process: {part}", "", "", f"{ns / units:,.0f}"] for part, ns in process_ns.most_common()]
    rows += [
        [f"BPF: {name}", f"{counts[name] / units:.2f}", f"{ns / counts[name]:,.0f}", f"{ns / units:,.0f}"]
        for name, ns in program_ns.most_common()
        if ns >= units
    ]
    table(f"Where the CPU of {tracer} went", ["Part", f"runs a {unit}", "ns a run", f"ns a {unit}"], rows)
