"""The row and the terminal section."""

import io

import numpy as np
import pytest

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.terminal.console import make_console
from ckpttrace.report.terminal.page import print_report
from ckpttrace.report.terminal.throughput_row import throughput_row
from ckpttrace.throughput.measure import measure_throughput
from tests.support.benchmarks import checkpoints, measure, saw_tooth, series, transactions


def printed(throughput, found=(), width=80):
    out = io.StringIO()
    report = Report(throughput=throughput, checkpoints=list(found))
    print_report(report, full=True, console=make_console(file=out, width=width))
    assert max(map(len, out.getvalue().splitlines())) <= width
    return out.getvalue()


def test_the_row():
    row = throughput_row(measure_throughput(series([0, 1000, 2000, 3000]), []))
    assert row == "1500.0 / 1500.0 ± 1118.0 [0.0, 500.0, 1500.0, 2500.0, 3000.0] 25.0%"


def test_one_stall_in_hours_is_neither_rounded_nor_averaged_away():
    rates = np.full(20_000, 900)
    rates[7000] = 0
    found = measure_throughput(series(rates), [])
    assert throughput_row(found).endswith("<0.1%")
    bottom = next(line for line in printed(found).splitlines() if line.lstrip().startswith("0 │"))
    assert bottom.partition("│")[2].strip()


@pytest.mark.parametrize("width", [40, 80, 120])
def test_a_saw_tooth_is_told_with_its_depth_and_recovery(width):
    rates, starts = saw_tooth(4)
    found = checkpoints(starts)
    words = " ".join(printed(measure_throughput(series(rates), found), found, width).split())
    assert "falls by 50 % to 500 tps" in words
    assert "nine tenths of that after 18.0 s" in words
    assert "4 of 4 checkpoints show it" in words
    assert "━" in words


def test_what_is_unknown_is_not_shown_as_zero():
    sampled = printed(measure(transactions([1000] * 6, every=200)))
    assert "does not show whether they stalled" in sampled
    assert "] ?" in sampled
    assert "too short" in printed(measure(transactions([5])))


def test_a_file_name_cannot_act_on_the_terminal():
    found = measure_throughput(series([5, 6], notes=("\x1b[2J[bold]name",)), [])
    assert r"\x1b[2J[bold]name" in printed(found)
