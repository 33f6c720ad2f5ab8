"""The lead that a report gives for a stall that no finding explains."""

import pytest

from tests.support.made_up_server import Server, reported, verdict


@pytest.mark.parametrize(
    ("event", "named"),
    [("Timeout:RegisterSyncRequest", True), ("Timeout:SpinDelay", True), ("Timeout:PgSleep", False)],
)
def test_a_timeout_is_the_lead_only_if_it_is_no_sleep_by_choice(event, named):
    pauses = [(second + 0.05, second + 0.85, [(event, 3), ("LWLock:ProcArray", 1)]) for second in (8, 9)]
    (said,) = verdict(reported(Server(paused=pauses).trace()))
    assert "nothing traced explains" in said
    assert (f"waited mostly in {event}" in said) == named
