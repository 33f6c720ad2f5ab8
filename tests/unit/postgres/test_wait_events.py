"""The table of wait events."""

import subprocess
import sys

import pytest

from ckpttrace.postgres import wait_events


@pytest.mark.parametrize("event", ["IO:WALSync", "IO:WalSync", "LWLock:WALWrite"])
def test_an_event_is_known_in_the_spelling_of_every_version(event):
    assert wait_events.is_in(event, wait_events.WAL) and wait_events.is_in(event, wait_events.STORAGE)


def test_sleeping_by_choice_is_no_wait_but_polling_is():
    held = ["Lock:tuple", "Timeout:SpinDelay", "Timeout:RegisterSyncRequest"]
    free = [
        "running",
        "idle in transaction",
        "Client:ClientRead",
        "Timeout:PgSleep",
        "Activity:WalWriterMain",
    ]
    assert list(filter(wait_events.is_involuntary, held + free)) == held


def test_the_table_loads_without_numpy():
    code = "import sys, ckpttrace.postgres.wait_events; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
