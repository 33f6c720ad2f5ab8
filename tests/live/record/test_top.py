"""`ckpttrace top`: its screen at any size, and the real thing in tmux."""

import re
import threading

import pytest

from tests.support.commands import CKPTTRACE, Terminal, frozen, load

pytestmark = pytest.mark.live


def test_a_paced_checkpoint_a_hang_and_leaving(bench, bindir):
    disk = bench.disk()
    cluster = bench.cluster(disk, bindir=bindir, settings={"checkpoint_flush_after": 0, "autovacuum": False})
    cluster.pgbench("-i")
    start = "pg_backup_start" if cluster.value("SHOW server_version_num") >= "150000" else "pg_start_backup"
    paced = threading.Thread(target=cluster.sql, args=[f"SELECT {start}('paced', false)"])
    with Terminal(bench.path, [*CKPTTRACE, "top", "-p", cluster.pid]) as terminal:
        with load(cluster, "-R100"):
            terminal.wait_for("next timed checkpoint in")
            paced.start()
            writing = terminal.wait_for(re.compile(r"backlog [1-9][\d.]* kB"))
            with frozen(disk):
                terminal.wait_for(re.compile(r"! checkpointer in write for at least [\d.]+ m?s: \w"))
        cluster.sql("CHECKPOINT")  # hurries the paced one, then makes another
        paced.join()
        logged = [int(part.split()[0]) for part in cluster.log().split("complete: wrote ")[-2:]]
        terminal.wait_for(re.compile(rf"requested +{logged[1]:,} .*\n.*requested +{logged[0]:,} "))
        assert "peak backlog" not in terminal.screen()
        terminal.resize(120, 40)
        terminal.wait_for("peak backlog")
        terminal.press("q")
        assert terminal.wait_for("exit status").split() == ["exit", "status", "0"]
    assert "Checkpoint  requested, paced" in writing
    assert re.search(r"checkpoint writing [\d,]+/[\d,]+ buffers", writing)
    assert re.search(r"WAL flush +[1-9]", writing)
