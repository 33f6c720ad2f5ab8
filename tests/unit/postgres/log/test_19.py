"""Lines that PostgreSQL 19rc1 wrote for CHECKPOINT (MODE SPREAD) and CHECKPOINT (FLUSH_UNLOGGED)."""

import pytest

from tests.support.logs import report_on

SPREAD = (
    "2026-12-31 18:02:01.564 UTC [17937] LOG:  checkpoint starting: force wait\n"
    "2026-12-31 18:02:03.634 UTC [17937] LOG:  checkpoint complete: force wait: wrote 20 buffers (0.1%), "
    "wrote 1 SLRU buffers; 0 WAL file(s) added, 0 removed, 0 recycled; write=2.026 s, sync=0.004 s, "
    "total=2.070 s; sync files=3, longest=0.002 s, average=0.002 s; distance=33 kB, estimate=164 kB; "
    "lsn=0/017904D8, redo lsn=0/017904B8\n"
)
UNLOGGED = (
    "2026-12-31 18:02:03.648 UTC [17937] LOG:  checkpoint starting: fast force wait flush-unlogged\n"
    "2026-12-31 18:02:03.677 UTC [17937] LOG:  checkpoint complete: fast force wait flush-unlogged: "
    "wrote 20 buffers (0.1%), wrote 1 SLRU buffers; 0 WAL file(s) added, 0 removed, 0 recycled; "
    "write=0.012 s, sync=0.005 s, total=0.029 s; sync files=2, longest=0.004 s, average=0.003 s; "
    "distance=33 kB, estimate=151 kB; lsn=0/01798A80, redo lsn=0/01798A60\n"
)


@pytest.mark.parametrize("left_out", ["nothing", "starting"])
def test_flags_keep_their_earlier_names_and_a_spread_checkpoint_is_paced(tmp_path, left_out):
    log = "".join(line for line in (SPREAD + UNLOGGED).splitlines(keepends=True) if left_out not in line)
    assert [(each.causes, each.paced, each.total_s) for each in report_on(tmp_path, log).checkpoints] == [
        (["force", "wait"], True, 2.07),
        (["immediate", "force", "wait", "flush-all"], False, 0.029),
    ]


@pytest.mark.parametrize(
    ("statement", "who"),
    [("CHECKPOINT (MODE SPREAD)", "A session"), ("SELECT pg_backup_start('x')", "A backup")],
)
def test_a_paced_request_is_a_backup_s_only_if_the_log_shows_one(tmp_path, statement, who):
    longer = (
        SPREAD.replace("18:02:03", "18:07:03").replace("e=2.026", "e=302.026").replace("l=2.07", "l=302.07")
    )
    asked = f"2026-12-31 18:02:01.560 UTC [17950] LOG:  statement: {statement}\n"
    (found,) = report_on(tmp_path, asked + longer).findings
    assert found.summary.startswith(f"{who} waited 302 s for a paced checkpoint")
