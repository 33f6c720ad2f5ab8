"""The table of wait events."""

import subprocess
import sys

import pytest

from ckpttrace.postgres import wait_events


@pytest.mark.parametrize("event", ["IO:WALSync", "IO:WalSync", "LWLock:WALWrite"])
def test_an_event_is_known_in_the_spelling_of_every_version(event):
    assert wait_events.is_in(event, (*wait_events.WAL_WRITES, *wait_events.WAL_LOCKS))


def test_sleeping_by_choice_is_no_wait_but_polling_is():
    held = ["Lock:tuple", "Timeout:SpinDelay", "Timeout:RegisterSyncRequest", "Timeout:CommitDelay"]
    free = [
        "running",
        "idle in transaction",
        "Client:ClientRead",
        "Timeout:PgSleep",
        "IPC:WaitForWalReplay",
        "Activity:WalWriterMain",
    ]
    assert list(filter(wait_events.is_involuntary, held + free)) == held


def test_the_table_loads_without_numpy():
    code = "import sys, ckpttrace.postgres.wait_events; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("major", range(13, 20))
def test_numbers_that_every_version_shares(major):
    named = [wait_events.event_numbered(number, major) for number in (0, 0x03000000, 0x06000000, 0x0A00FFFF)]
    assert named == ["running", "Lock:relation", "Client:ClientRead", "IO:65535"]


def test_a_wait_for_a_buffer_has_the_same_words_in_the_type_that_19_gave_it():
    events = [wait_events.event_numbered(0x04000000 + number, 19) for number in range(4)]
    assert [wait_events.is_in(event, wait_events.LWLOCKS) for event in events] == [False, True, True, True]
    earlier = [wait_events.event_numbered(0x04000000, 18), "LWLock:BufferContent"]
    assert set(map(wait_events.words, events + earlier)) == {"a page that another process held"}


def test_a_version_with_no_table_keeps_the_type():
    assert wait_events.event_numbered(0x03000005, 99) == "Lock:5"
