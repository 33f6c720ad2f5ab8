"""Numbers as they are printed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace import units

SCALES = {"µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86400}
SCALES |= {unit: 1024**power for power, unit in enumerate(["B", "kB", "MB", "GB", "TB", "PB"])}


@pytest.mark.parametrize(
    "show", [units.count, units.number, units.size, units.duration, units.percent, units.times]
)
@pytest.mark.parametrize("value", [None, float("nan"), float("inf")])
def test_unknown_is_never_a_number(show, value):
    assert show(value) == "?"


@pytest.mark.parametrize(
    ("show", "value", "expected"),
    [
        (units.size, 8192, "8.0 kB"),
        (units.size, 1024**2 - 1, "1.0 MB"),
        (units.duration, 0.99996, "1.00 s"),
        (units.duration, 314.4, "314 s"),
        (units.duration, 1e-9, "<1 µs"),
        (units.percent, 1e-6, "<0.1 %"),
        (units.percent, 0.99999, ">99.9 %"),
        (units.percent, 0.996, "99.6 %"),
        (units.percent, 1, "100 %"),
        (units.number, 0.21049, "0.210"),
        (units.moment, "2026-03-01T14:30:05.25+05:30", "2026-03-01 14:30:05 +05:30"),
    ],
)
def test_edges(show, value, expected):
    assert show(value) == expected


@given(st.floats(2e-5, 1e8), st.integers(1, 2**55))
def test_what_is_printed_reads_back_as_the_value(seconds, amount):
    for shown, value in ((units.duration(seconds), seconds), (units.size(amount), amount)):
        figure, unit = shown.split()
        assert float(figure.replace(",", "")) * SCALES[unit] == pytest.approx(value, rel=0.051)


def test_a_process_has_the_article_that_fits_its_role():
    roles = ("checkpointer", "backend", "unknown")
    assert [units.process(role) for role in roles] == ["the checkpointer", "a backend", "a process"]


@pytest.mark.parametrize(
    ("text", "size", "seconds"),
    [
        ("0", 0, 0),
        ("256kB", 256 << 10, None),
        ("1TB", 1 << 40, None),
        ("8192B", 8192, None),
        ("5min", None, 300),
        ("200ms", None, 0.2),
        ("10us", None, 1e-5),
        ("1d", None, 86400),
        ("0.5", None, 0.5),
        ("-1", None, None),
        ("on", None, None),
    ],
)
def test_settings_as_postgres_shows_them(text, size, seconds):
    assert (units.parse_bytes(text), units.parse_seconds(text)) == (size, seconds)
