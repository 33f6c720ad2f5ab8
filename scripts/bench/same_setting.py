"""Check that `compare` finds no difference between single runs of one setting.

Run as `sudo .venv/bin/python scripts/bench/same_setting.py`. It exits with 1 if it calls any better or worse.
"""

import sys
from collections import Counter
from itertools import combinations

from loads import LOADS
from longer_cycles import ROWS, TRANSACTIONS, copied, recording

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.workspace import workspace
from ckpttrace.report.compare.explain import explain
from ckpttrace.report.runs import build_comparison

RUNS, RATE = 3, 1000


def main() -> int:
    verdicts: Counter[str] = Counter()
    with workspace() as scratch:
        for name, load in LOADS.items():
            with ScratchCluster(scratch / name, settings={"max_wal_size": "64MB"}) as cluster:
                load.prepare(cluster, ROWS)
                cluster.stop()
            traces = [scratch / f"{name}-{run}.data" for run in range(RUNS)]
            for trace in traces:
                with copied(load, scratch / name, 3600) as cluster:
                    cluster.sql("CHECKPOINT")
                    with recording(cluster, trace):
                        for _ in range(2):
                            cluster.pgbench("-n", "-c4", "-fload.sql", f"-R{RATE}", f"-t{TRANSACTIONS // 4}")
                            cluster.sql("CHECKPOINT")
            for pair in combinations(map(str, traces), 2):
                comparison = build_comparison(pair)
                verdicts[comparison.contrasts[0].outcome.verdict] += 1
                print(f"{name:<13}{explain(comparison)[0].outcome}", flush=True)
    print(dict(verdicts))
    return int(bool(set(verdicts) - {"same", "unclear"}))


if __name__ == "__main__":
    sys.exit(main())
