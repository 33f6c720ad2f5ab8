"""Bytes that are sent more than once, as a mirror sends them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.kernel.written_blocks import match_blocks, unmatched_bytes
from tests.support.made_up_traces import table

HALF = 4096
_small = st.integers(0, 12)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 2), _small), max_size=8),
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 3), _small, st.integers(1, 9), st.integers(0, 1))),
)
def test_a_block_counts_once_and_with_its_first_copy(writes, pieces):
    writes = [(time, file, page * 2 * HALF, 2 * HALF) for time, file, page in sorted(writes)]
    pieces = [(time, file, half * HALF, n * HALF, disk, 0) for time, file, half, n, disk in sorted(pieces)]
    sent = table("time file offset bytes disk sector", pieces)
    claims = match_blocks(table("time file offset bytes", writes), sent)
    units = list(zip(claims.write, claims.offset, strict=True))
    for unit, piece, counted in zip(units, claims.extent, claims.counted, strict=True):
        assert counted == (piece == min(p for u, p in zip(units, claims.extent, strict=True) if u == unit))

    group = np.where(sent.time < 10, -1, sent.file * 2 + (sent.time >= 20))
    found = unmatched_bytes(sent, claims, group)
    assert (found >= 0).all() and not found[group < 0].any()
    for one in set(group.tolist()) - {-1}:
        own = [piece for piece, its in zip(pieces, group, strict=True) if its == one]
        blocks = {at for _, _, offset, size, _, _ in own for at in range(offset, offset + size, HALF)}
        blocks -= set(claims.offset[group[claims.extent] == one].tolist())
        assert found[group == one].sum() == len(blocks) * HALF
