"""Time the what-if on a made-up checkpoint of 2 million pages in 24 files, beside one sort of its pages.

Run from the checkout as `.venv/bin/python -m scripts.bench.what_if_speed`.
"""

import time

import numpy as np

from ckpttrace.postgres.whatif.predict import predict
from tests.support.made_up_checkpoints import PAGE, flushed_every, made_up

PAGES, SEGMENT = 2_000_000, 131072


def seconds(function, argument):
    start = time.process_time()
    return function(argument), time.process_time() - start


def main() -> None:
    random = np.random.default_rng(1)
    place = np.sort(random.choice(24 * SEGMENT, PAGES, replace=False))
    file, block = np.divmod(place, SEGMENT)
    same = {"file": file, "requests": np.count_nonzero(np.diff(place) > 1), "background_bytes": 1 << 30}
    cases = {
        "batches of 32": made_up(block, batch=32, **same),
        "flusher every 1 GB": flushed_every(made_up(block, **same), SEGMENT),
        "flusher every 32 MB, large folios": flushed_every(made_up(block, folio=16 * PAGE, **same), 4096),
    }
    print(f"{'one argsort':<36}{seconds(np.argsort, random.permutation(place))[1]:5.2f} s of CPU")
    for name, recorded in cases.items():
        what_if, taken = seconds(predict, recorded)
        assert not what_if.withheld, what_if.withheld
        print(f"{name:<36}{taken:5.2f} s of CPU, {2 + 2 * len(what_if.alternatives)} replays")


if __name__ == "__main__":
    main()
