"""Which lines of a command's output are kept in a trace."""

import pytest

from ckpttrace.record.benchlines import BenchLines

pytestmark = pytest.mark.live


def test_everything_that_a_real_pgbench_prints_is_kept(other):
    other.pgbench("-i")
    text = other.pgbench("-n", "-T2", "-P1", "-R200", "-L100", "--progress-timestamp")
    assert "progress:" in text
    assert BenchLines().feed(text.encode()) == text.splitlines()
