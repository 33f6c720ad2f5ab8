"""Whether `compare` says that a change helped, and its form for a mailing list."""

import random
import shlex
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.report.compare.explain import explain
from ckpttrace.report.compare.mail import to_mail
from ckpttrace.report.compare.outcome import judge
from ckpttrace.report.compare.tables import figure_rows
from ckpttrace.report.html.comparison import comparison_page
from ckpttrace.report.runs import build_comparison
from tests.support import logs
from tests.support.paths import TRACES

CAUSES = sorted(path.name.split(".")[0] for path in (TRACES / "causes").glob("*.planted.data"))


def pair(cause, order=("planted", "advised")):
    return build_comparison([f"{name}={TRACES}/causes/{cause}.{name}.data" for name in order])


@pytest.fixture(scope="module")
def backlog():
    return pair("dirty-backlog")


def days(tmp_path, seed, every_s=300, sync_s=0.5, flags="time"):
    """Two days of checkpoints, whose syncs vary tenfold."""
    draw, path = random.Random(seed), tmp_path / f"{seed}.log"
    figures = {"buffers": 10 * every_s, "write": 50, "total": 55}
    path.write_text(
        "".join(
            logs.checkpoint(
                logs.after(at), flags, sync=round(sync_s * draw.lognormvariate(0, 1), 3), **figures
            )
            for at in range(0, 2 * 86400, every_s)
        )
    )
    return str(path)


@pytest.mark.parametrize("cause", CAUSES)
def test_the_advised_run_is_the_better_one(cause):
    outcome = pair(cause).contrasts[0].outcome
    assert (outcome.verdict, outcome.gone, outcome.new) == ("better", [cause], [])


def test_the_other_way_round_it_is_worse():
    comparison = pair("wal-contention", ("advised", "planted"))
    assert explain(comparison)[0].outcome.startswith("Worse. Clients lost 2.94 s against 0 s")
    assert [(each.name, each.values) for each in comparison.settings] == [
        ("WAL disk", ["separate", "shared"])
    ]


def test_time_lost_to_another_program_is_not_held_against_a_setting():
    comparison = pair("noisy-neighbour", ("advised", "planted"))
    calm, disturbed = comparison.runs
    assert any("in planted went to work outside the server" in each for each in comparison.warnings)
    for retuned in (False, True):
        outcome = judge([calm], [disturbed], comparison.contrasts[0].changes, retuned)
        assert ("lost_percent" in outcome.worse) != retuned


def test_each_checkpoint_of_a_log_is_a_sample(tmp_path):
    def verdict(seed, **change):
        return (
            build_comparison([days(tmp_path, 0), days(tmp_path, seed, **change)]).contrasts[0].outcome.verdict
        )

    assert verdict(1, sync_s=0.8) == "worse"
    assert {verdict(seed) for seed in range(1, 6)} == {"same"}


def test_syncs_of_a_few_milliseconds_decide_nothing(tmp_path):
    def verdict(*syncs):
        for sync in syncs:
            lines = (logs.checkpoint(logs.after(300 * n), "time", sync=sync) for n in range(4))
            (tmp_path / f"{sync}.log").write_text("".join(lines))
        return (
            build_comparison([str(tmp_path / f"{sync}.log") for sync in syncs]).contrasts[0].outcome.verdict
        )

    assert (verdict(0.1, 0.01), verdict(10, 1)) == ("same", "better")


def test_fewer_and_larger_checkpoints_are_no_regression(tmp_path):
    comparison = build_comparison([days(tmp_path, 0, 100, 0.5, "wal"), days(tmp_path, 1, 900, 2)])
    assert comparison.contrasts[0].outcome.verdict == "better"
    assert "longer" not in explain(comparison)[0].headline and not comparison.warnings
    assert "warn" not in {
        cell.style for rows in figure_rows(comparison).values() for r in rows for cell in r.cells
    }


def test_mail_is_ascii_in_72_columns_with_the_set_up(backlog):
    mail = to_mail(replace(backlog, notes=["größe " * 30]))
    assert mail.isascii() and max(map(len, mail.splitlines())) <= 72
    recording = backlog.runs[0].report.recordings[0]
    assert all(part in mail for part in (recording.kernel, "ext4", "vda", "shared_buffers=", "Better."))


@given(st.lists(st.text("ab=,$ ", max_size=150), max_size=6))
def test_a_shell_joins_the_mailed_command_again(backlog, words):
    words = ["start", *words]
    mail = to_mail(replace(backlog, commands=[shlex.join(["printf", "%s|", *words])]))
    command = mail.split("To repeat it")[1].split("\n", 1)[1]
    assert subprocess.check_output(["sh", "-c", command], text=True) == "".join(f"{word}|" for word in words)


def test_the_page_draws_the_runs_on_one_scale(opened, backlog):
    page = opened(comparison_page(backlog))
    together = page.locator("#together .timeline")
    assert together.locator(".caption", has_text="Longest WAL flush").locator(".key").all_inner_texts() == [
        "planted",
        "advised",
    ]
    panels = together.evaluate("box => box.timeline.spec.panels")
    flushes = next(panel["series"] for panel in panels if panel["title"] == "Longest WAL flush")
    longest = [max(filter(None, each["y"])) for each in flushes]
    assert longest == pytest.approx([run.figures["wal_flush_max_s"] for run in backlog.runs], rel=0.01)
