"""Which column of a table is which, and what its numbers mean."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest

from ckpttrace.errors import Problem
from tests.support.benchmarks import EPOCH, measure, read

RATES = [1200, 980, 0, 0, 1100, 1050, 990, 1010, 1020, 970]


def table(header, row):
    return header + "\n" + "".join(row(second, tps) + "\n" for second, tps in enumerate(RATES))


SAME = {
    "unit after a name": table("time (s) tps latency (ms)", lambda s, tps: f"{s} {tps} 5.0"),
    "two words": table("elapsed time   tps   clients", lambda s, tps: f"{s} {tps} 8"),
    "quoted names": table('"elapsed time" "tps" "clients"', lambda s, tps: f"{s} {tps} 8"),
    "labels like totals": table("time,tps,run", lambda s, tps: f"{s},{tps},{'min wal' if s % 2 else 'a'}"),
    "totals at the side": table("time,tps,,,", lambda s, tps: f"{s},{tps},," + ("Max,9" if s == 2 else ",")),
    "remark": table("time,tps", lambda s, tps: f"{s},{tps}" + ",checkpoint" * (s == 2)),
    "msec": table("time (msec),tps", lambda s, tps: f"{1000 * s},{tps}"),
    "microseconds": table("elapsed_us,tps", lambda s, tps: f"{s}000000,{tps}"),
    "unit in the cells": table("time,tps", lambda s, tps: f"{1000 * s}ms,{tps}"),
    "thousands as K": table(
        "time,tps", lambda s, tps: f"{s}," + (f"{tps / 1000} K" if tps > 999 else f"{tps}")
    ),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_the_same_series(text):
    found = read(text)
    assert found.rows["tps"].tolist() == pytest.approx(RATES)
    assert (found.first_s, found.last_s, found.notes) == (0, pytest.approx(10), ())


@pytest.mark.parametrize(("name", "step"), [("hour", 3600), ("time (h)", 3600), ("time (mins)", 60)])
def test_longer_units(name, step):
    assert measure(table(f"{name},tps", lambda s, tps: f"{s},{tps}")).stalled_s == 2 * step


def test_a_row_number_is_not_preferred_and_a_guess_is_said():
    found = measure(table(",offset,tps", lambda s, tps: f"{s},{10 * s},{tps}"))
    assert found.seconds == 100
    assert '"offset" is taken as seconds' in found.notes[0]


def test_a_latency_unit_in_full():
    text = table("time,tps,Average Latency (millisecond)", lambda s, tps: f"{s},{tps},2.5")
    assert measure(text).latency_ms == 2.5


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        (table("sec,tps", lambda s, tps: f"{s},{tps:,}"), "2 names, but line 2 has 3 cells", "quotes"),
        (table("time tps", lambda s, tps: f"{s + 1} {s} {tps}"), "2 names", "--tps-column"),
        (table("elapsed time tps clients", lambda s, tps: f"{s} {tps} 8"), "4 names", "--tps-column"),
        (table("sec tps", lambda s, tps: f"{s} {tps:,}".replace(",", ".")), "thousands", "--decimal"),
        ("clients,tps\n8,900\n16,1700\n24,2100\n32,2000\n", "several runs", "--time-column none"),
        ("run,tps\n1,900\n2,910\n3,905\n", "several runs", "--time-column none"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(text, cause, option):
    with pytest.raises(Problem, match=cause) as caught:
        read(text)
    assert option in caught.value.hint


def test_a_column_number_settles_a_header_that_does_not_fit():
    text = table("elapsed time tps clients", lambda s, tps: f"{s} {tps} 8")
    assert read(text, tps_column="2").rows["tps"].tolist() == RATES


@pytest.mark.parametrize("name", ["commits", "xact_commit"])
def test_a_running_total(name):
    totals = 10**7 + 10 * np.cumsum([0, *RATES])
    found = measure(
        f"time,{name}\n" + "".join(f"{EPOCH + 10 * n},{total}\n" for n, total in enumerate(totals))
    )
    assert (found.series.tps, found.series.start_s[0], found.stalled_s) == (RATES, EPOCH, 20)


def test_the_time_in_which_a_counter_was_reset_is_unknown():
    found = measure("time,commits\n" + "".join(f"{n},{100 * (n % 30)}\n" for n in range(60)))
    assert (found.seconds, found.min_tps, found.max_tps) == (58, 100, 100)


def test_a_rising_rate_is_no_running_total():
    assert read("time,tps\n" + "".join(f"{n},{n}00\n" for n in range(1, 21))).rows["tps"][-1] == 2000


def test_the_output_of_watch_in_psql():
    text = "".join(
        f"Tue 14 Nov 2023 10:13:{20 + 10 * n} PM UTC (every 10s)\n\n now | xact_commit\n-----+----\n"
        f" 2023-11-14 22:13:{20 + 10 * n}+00 | {total}\n(1 row)\n\n"
        for n, total in enumerate([5000, 6000, 6500, 8500])
    )
    found = read(text)
    assert (found.rows["tps"].tolist(), found.first_s) == ([100, 50, 200], EPOCH)


@pytest.mark.parametrize(("name", "cell"), [("Time (UTC)", "22:13:2{}"), ("time", "23:13:2{} CET")])
def test_a_zone_in_the_table_outranks_the_option(name, cell):
    text = table(f"{name},tps", lambda s, tps: f"2023-11-14 {cell.format(s)},{tps}")
    assert read(text, zone=ZoneInfo("Asia/Tokyo")).first_s == EPOCH
