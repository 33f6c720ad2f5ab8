"""Per-second tables, as people and spreadsheets save them."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats.numbers import parse_number
from tests.support.benchmarks import EPOCH, measure, read, read_files

RATES = [1200.5, 980.25, 0, 1100]
PLAIN = "second,tps\n1,1200.5\n2,980.25\n3,0\n4,1100\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
FORMS = {
    "plain": PLAIN,
    "decimal commas": EUROPEAN,
    "tabs": PLAIN.replace(",", "\t"),
    "aligned": PLAIN.replace(",", "    "),
    "capitals": PLAIN.upper(),
    "title": "Run 3, 16 clients\nExported 2024-03-01\n\n" + PLAIN,
    "title with numbers, tabs": "Run 3, 16\n"
    + "".join(f"{line}\tno one\n" for line in EUROPEAN.replace(";", "\t").splitlines()),
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": PLAIN.replace("\n", "\n,\n"),
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "quoted": "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
    "thousands": PLAIN.replace("1200.5", '"1,200.5"').replace("1100", '"1,100"'),
    "points for thousands": EUROPEAN.replace("1200", "1.200").replace("1100", "1.100"),
    "total": PLAIN + "Total,3280.75\n",
    "units row": PLAIN.replace("tps\n", "Throughput\ns,1/s\n"),
    "repeated header": PLAIN.replace("3,0", "second,tps\n3,0"),
    "newest first": "second,tps\n4,1100\n3,0\n2,980.25\n1,1200.5\n",
    "markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in PLAIN.splitlines()).replace(
        "\n", "\n|---|---|\n", 1
    ),
    "psql": PLAIN.replace(",", " | ").replace("\n", "\n---+---\n", 1) + "(4 rows)\n",
    "comment header": "# " + PLAIN.replace(",", " "),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_series(text):
    found = read(text)
    assert found.rows["tps"].tolist() == RATES
    assert (found.first_s, found.last_s, found.notes) == (0, 4, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("Läufe\n" + EUROPEAN, encoding, newline="\r\n")
    assert read_files([tmp_path / "t.csv"]).rows["tps"].tolist() == RATES


@pytest.mark.parametrize(
    "stamp",
    [
        lambda s: f"{EPOCH + s}",
        lambda s: f"{EPOCH + s}000",
        lambda s: f"2023-11-14T22:13:{20 + s}Z",
        lambda s: f"2023-11-14 23:13:{20 + s}+01:00",
        lambda s: f"14.11.2023 22:13:{20 + s}",
        lambda s: f"11/14/2023 10:13:{20 + s} PM",
        lambda s: f"{25569 + (EPOCH + s) / 86400:.8f}",
    ],
)
def test_wall_clock_times(stamp):
    found = read("time,tps\n" + "".join(f"{stamp(s)},{tps}\n" for s, tps in enumerate(RATES)), zone=UTC)
    assert (found.wall_clock, found.first_s, found.last_s) == (True, EPOCH, EPOCH + 4)


def test_the_hour_that_comes_twice():
    times = ["02:59:58", "02:59:59", "02:00:00", "02:00:01"]
    text = "time,tps\n" + "".join(
        f"2023-10-29 {time},{tps}\n" for time, tps in zip(times, RATES, strict=True)
    )
    found = read(text, zone=ZoneInfo("Europe/Berlin"))
    assert (found.rows["tps"].tolist(), found.last_s - found.first_s) == (RATES, 4)


@pytest.mark.parametrize(
    ("date", "zone", "doubt"), [("2023-11-14", None, "--log-timezone"), ("01/02/2024", UTC, "month first")]
)
def test_a_doubtful_date_is_not_put_on_the_wall_clock(date, zone, doubt):
    found = read("time,tps\n" + "".join(f"{date} 10:00:0{s},5\n" for s in range(4)), zone=zone)
    assert not found.wall_clock
    assert doubt in found.notes[0]


@pytest.mark.parametrize(
    ("text", "option", "answer", "rates"),
    [
        ("s;tps\n1;1,200\n2;1,300\n3;1,400\n", "--decimal", {"decimal": "point"}, [1200, 1300, 1400]),
        ("s,tps a,tps b\n1,5,8\n2,6,9\n3,7,9\n", "--tps-column", {"tps_column": "TPS_B"}, [8, 9, 9]),
        ("1 50\n2 60\n3 75\n", "--tps-column", {"tps_column": "2"}, [50, 60, 75]),
        ("t,tps\n1,5\n1,6\n1,7\n", "--time-column", {"time_column": "none"}, [5, 6, 7]),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(text, option, answer, rates):
    with pytest.raises(Problem) as caught:
        read(text)
    assert option in caught.value.hint
    assert read(text, **answer).rows["tps"].tolist() == rates


def test_a_missing_figure_is_unknown_and_not_a_stall():
    found = measure("s,tps\n1,50\n2,\n3,50\n4,#N/A\n5,50\n6,50\n9,50\n")
    assert (found.seconds, found.stalled_percent) == (5, 0)
    assert "4 s have no figure" in found.notes[-1]


def test_counts_are_divided_by_the_step_and_latency_needs_a_unit():
    text = "elapsed,transactions,latency (us)\n10,500,1500\n20,1000,3000\n30,0,0\n"
    found = measure(text)
    assert (found.series.tps, found.series.latency_ms) == ([50, 100, 0], [1.5, 3, None])
    assert measure(text.replace(" (us)", "")).latency_ms is None


@given(st.integers(0, 10**12), st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'")]))
def test_numbers_in_national_forms(hundredths, marks):
    cell = f"{hundredths / 100:,.2f}".translate(str.maketrans(".,", "".join(marks)))
    assert parse_number(cell, marks[0]) == hundredths / 100
