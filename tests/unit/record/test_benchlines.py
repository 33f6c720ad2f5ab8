"""Which lines of a command's output are kept in a trace."""

from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.record.benchlines import BenchLines

KEPT = [
    "progress: 1.0 s, 5905.9 tps, lat 0.337 ms stddev 0.210, 0 failed",
    "progress: 1766649600.123 s, 0.0 tps, lat 0.000 ms stddev -nan, 0 failed, lag 0.000 ms, 3 skipped",
    "number of transactions actually processed: 80000/80000",
    "[ 10s ] thds: 8 tps: 1.0 qps: 20.0 (r/w/o: 14.0/4.0/2.0) lat (ms,95%): 9.1 err/s: 0.00 reconn/s: 0.00",
]
DROPPED = [
    'pgbench: error: client 0 aborted: ERROR:  duplicate key value violates unique constraint "pk"',
    "         0.113           0  UPDATE pgbench_accounts SET abalance = abalance + :delta;",
    "transaction type: /home/someone/private.sql",
    "progress: 1.0 s, 5.0 tps, lat 0.3 ms stddev 0.2 and a row's text",
    "1,2,3,4,5,6,7,8,9,10",
    "x" * 2000 + KEPT[0],
]


@given(st.lists(st.sampled_from(KEPT + DROPPED), max_size=8), st.integers(1, 700), st.booleans())
def test_only_benchmark_lines_are_kept_however_the_stream_is_cut(lines, step, crlf):
    data = "".join(line + ("\r\n" if crlf else "\n") for line in lines).encode()
    reader = BenchLines()
    found = [line for at in range(0, len(data), step) for line in reader.feed(data[at : at + step])]
    assert found == [line for line in lines if line in KEPT]


def test_bare_numbers_count_once_sysbench_has_named_itself():
    row = "1,8,100.00,2000.00,1400.00,400.00,200.00,9.10,0.00,0.00"
    assert BenchLines().feed(f"{row}\nsysbench 1.0.20 (using system LuaJIT)\n{row}\n".encode()) == [row]
    assert BenchLines().feed(f"sysbench 1.0.20\n{row}SQL statistics:\n".encode()) == [row]
