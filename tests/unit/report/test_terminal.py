"""The terminal report: its layout, and that each sentence follows the data."""

import io
import json
from dataclasses import replace

import jsonschema
import pytest
from rich.cells import cell_len

from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import UsageProblem
from ckpttrace.kernel.quality import Quality
from ckpttrace.kernel.types import DiskCounts, Submitter
from ckpttrace.postgres.checkpoint.types import Checkpoint, FileSync, Phases, ServerFigures
from ckpttrace.postgres.types import OpenCall
from ckpttrace.report.json_output import report_schema, to_json
from ckpttrace.report.prose.checkpoints import choose
from ckpttrace.report.prose.order import explain_order
from ckpttrace.report.terminal.console import encodable, make_console
from ckpttrace.report.terminal.page import print_report
from tests.support import made_up_reports as made
from tests.support.made_up_reports import checkpoint, device, printed, report, unsorted, with_io, words

LOGGED = Checkpoint(number=1, kind="restartpoint", source="log", causes=[], complete=False)
HANGING = checkpoint(
    complete=False,
    partial=["end-not-seen"],
    total_s=None,
    phases=Phases(prepare_s=0.1, write_s=3, sync_s=12.5, cleanup_s=0),
    slowest_syncs=[FileSync(name="public.big", path="base/5/1", seconds=12.4, returned=False)],
)
REPORTS = {
    "sorted": report(checkpoint()),
    "many": report(*(unsorted(number=n, pages=40_000 * n) for n in range(1, 40))),
    "odd name": report(made.oddly_named(checkpoint())),
    "hanging": report(HANGING),
    "no checkpoint": report(),
    "bare log": Report(checkpoints=[LOGGED]),
    "empty": Report(),
}


def said(each):
    return words(printed(print_report, each, None, True))


def story(one, devices=None):
    return " ".join(explain_order(one, devices or [device()]))


@pytest.mark.parametrize("width", [40, 80, 120])
@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.parametrize("full", [False, True])
def test_fits_the_width(name, width, full):
    lines = printed(print_report, REPORTS[name], None, full, width=width).splitlines()
    assert max(map(cell_len, lines)) <= width
    assert all(line == line.rstrip() and "…" not in line and "None" not in line for line in lines)


def test_a_name_is_text():
    output = printed(print_report, REPORTS["odd name"], None, True, width=200)
    assert "\x1b" not in output
    assert made.ODD_NAME.replace("\x1b", "\\x1b") in output


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_leaves_no_escape(monkeypatch, no_color, coloured):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}.items():
        monkeypatch.setenv(name, value)
    assert ("\x1b[" in printed(print_report, REPORTS["sorted"])) == coloured


def test_an_ascii_stream_gets_the_same_layout():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_report(REPORTS["many"], full=True, console=make_console(file=stream, width=80))
    plain = stream.buffer.getvalue().decode().splitlines()
    assert list(map(len, plain)) == list(
        map(cell_len, printed(print_report, REPORTS["many"], None, True).splitlines())
    )


def test_signs_become_ascii_of_the_same_width_and_letters_become_escapes():
    assert encodable("≥5 µs ± 2… café", "ascii") == ">5 us+/-2~ caf\\xe9"


def test_explains_a_sorted_and_an_unsorted_checkpoint():
    assert "mostly sequential: 75 %" in story(checkpoint())
    assert "kept that order, in one sweep" in story(checkpoint())
    assert "scattered: 10 %" in story(unsorted())
    assert "did not write in file order: 50 %" in story(unsorted())
    assert "took 9.0 sweeps" in story(unsorted())
    assert "The kernel made up for it" in story(unsorted(sweeps=1.0, requests=10_000))


@pytest.mark.parametrize(
    ("traits", "blamed"),
    [({}, True), ({"virtual": True}, False), ({"raid": True}, False), ({"rotational": False}, False)],
)
def test_distance_is_a_cause_only_on_a_rotating_disk(traits, blamed):
    assert ("seek" in story(unsorted(), [device(**traits)])) == blamed


def test_lost_events_withhold_the_order():
    lossy = report(
        checkpoint(lost_events=7), quality=Quality(events=93, lost_events=7, lost_by_kind={"bio": 7})
    )
    output = said(lossy)
    assert "! The recorder lost 7 events (7.0 %)" in output
    assert "order is unknown" in output
    assert "≥40,000" in output
    assert "Its writes were" not in output


def test_without_a_block_device_nothing_is_said_of_it():
    blind = with_io(checkpoint(), requests=None, bios=None, sequential_share=None)
    assert "No block device was traced" in story(blind)
    assert "Its writes were" not in story(blind)


def test_an_open_fsync_is_a_lower_bound():
    call = OpenCall(call="fsync", role="checkpointer", name="public.big", start_s=0, at_least_s=12.4)
    output = said(report(HANGING, recordings=[made.recording(open_calls=[call])]))
    assert "fsync of public.big had not returned when the recording ended: at least 12.4 s" in output
    assert "sync ≥12.5 s" in output
    assert "clean-up not seen" in output


def test_no_checkpoint_says_how_to_catch_one():
    output = said(report(recordings=[made.recording(next_checkpoint_in_s=90)]))
    assert all(
        part in output for part in ("due 90.0 s after", "--checkpoints 1", "--force-checkpoint", "WAL")
    )


def test_a_part_of_a_recording_is_not_told_as_the_whole():
    output = said(report(recordings=[made.recording(whole=False, next_checkpoint_in_s=90)]))
    assert "No checkpoint ran in this part of the recording." in output
    assert not any(claim in output for claim in ("was due", "60,000 events", "Whole recording"))


def test_pages_that_sync_file_range_left_behind_explain_the_sweeps():
    sent = [
        Submitter(who="checkpointer", how=how, bytes=n * made.PAGE)
        for how, n in (("sync_file_range", 36_000), ("fsync", 4000))
    ]
    assert "1.9 sweeps over the files: sync_file_range sent all but 10 %" in story(
        with_io(checkpoint(sweeps=1.9), submitters=sent)
    )
    assert "sync_file_range" not in story(checkpoint(sweeps=1.9))


def test_flushing_page_by_page_explains_small_sequential_requests():
    single = with_io(checkpoint(requests=40_000), sequential_share=0.75)
    assert "sent nearly each one off alone" in story(with_io(single, sync_file_range_calls=40_000))
    assert "alone" not in story(single)


def test_trust_names_each_disagreement():
    assert "none lost. Writes on sda equal /proc/diskstats. PostgreSQL's own figures agree." in said(
        REPORTS["sorted"]
    )
    kernel = DiskCounts(write_requests=10_999, write_bytes=330 * 2**20, write_merges=4, flushes=6)
    wrong = checkpoint(agrees_with_server=False, server=ServerFigures(buffers=40_001))
    output = said(report(wrong, devices=[device(agreement="differs", diskstats=kernel)]))
    assert "differ from /proc/diskstats: 10,050 requests against 10,999." in output
    assert "buffers 40,000 against 40,001" in output


def test_the_most_telling_checkpoint():
    small, large = checkpoint(1, pages=100, requests=50), checkpoint(2)
    slow = checkpoint(3, pages=100, requests=50, sync_s=4)
    assert choose(report(small, large), None)[0] is large
    assert choose(report(small, large, slow), None)[0] is slow
    assert choose(report(small, large, slow), 1)[0] is small
    with pytest.raises(UsageProblem, match="no checkpoint 9"):
        choose(report(small, large), 9)


@pytest.mark.parametrize("name", ["odd name", "hanging", "bare log", "empty"])
def test_json_follows_the_schema(name):
    text = to_json(REPORTS[name])
    assert text.isascii()
    jsonschema.validate(json.loads(text), report_schema())


def test_json_has_no_nan_and_keeps_names():
    odd = replace(made.oddly_named(checkpoint()), write_s=float("nan"))
    (decoded,) = json.loads(to_json(report(odd)))["checkpoints"]
    assert decoded["write_s"] is None
    assert decoded["relations"][0]["name"] == made.ODD_NAME


def test_json_escapes_a_file_name_that_is_not_unicode():
    text = to_json({"path": "caf\udce9"})
    assert text.isascii()
    assert json.loads(text) == {"path": "caf\udce9"}
