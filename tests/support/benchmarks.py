"""Read text as `report` does, and make benchmark output whose true series is known."""

import numpy as np

from ckpttrace.decode import whole_lines
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.report.inputs.files import open_inputs
from ckpttrace.throughput.formats.merging import merge
from ckpttrace.throughput.formats.read import read_benchmark, recognise
from ckpttrace.throughput.formats.series import Options, Series, blank_rows
from ckpttrace.throughput.measure import measure_throughput

EPOCH = 1_700_000_000
BLOCK_BYTES = 300_000


def read(*texts, **options):
    options = Options(**options)
    parts = []
    for number, text in enumerate(texts):
        kind = recognise(text[:65536], options)
        assert kind, f"not recognised: {text[:200]!r}"
        data = text.encode()
        blocks = (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))
        parts.append(read_benchmark(f"file{number}", whole_lines("text", blocks, "utf-8"), kind, options))
    return merge(parts, options)


def read_files(paths, **options):
    options = Options(**options)
    with open_inputs(paths) as (inputs, _):
        kinds = ((each, recognise(each.head.decode(), options)) for each in inputs)
        parts = [read_benchmark(each.name, each.chunks(), kind, options) for each, kind in kinds if kind]
    return merge(parts, options)


def measure(*texts, **options):
    return measure_throughput(read(*texts, **options), [])


def progress(rates, first=1, step=1):
    return "".join(
        f"progress: {first + step * index:.1f} s, {tps:.1f} tps, lat {2 * (tps > 0):.3f} ms stddev 0.000\n"
        for index, tps in enumerate(rates)
    )


def transactions(counts, client=0, every=1, latency_us=2000):
    """A log with `counts[i]` transactions in second i, of which one in `every` is written."""
    seconds = np.repeat(np.arange(len(counts)), counts)
    return "".join(
        f"{client} {number + 1} {latency_us + client} 0 {EPOCH + second} {number % 1_000_000}\n"
        for number, second in list(enumerate(seconds))[::every]
    )


def series(rates, **more):
    rows = blank_rows(len(rates))
    rows["start"] = EPOCH + np.arange(len(rates))
    rows["end"] = rows["start"] + 1
    rows["tps"] = rates
    return Series(kind="pgbench-progress", names=("made",), rows=rows, interval_s=1, wall_clock=True, **more)


def checkpoints(starts, write_s=10.0, sync_s=2.0):
    common = {"kind": "checkpoint", "source": "log", "causes": ["time"], "complete": True, "buffers": 100}
    times = {"write_s": write_s, "sync_s": sync_s, "total_s": write_s + sync_s}
    return [
        Checkpoint(number=n, start_s=EPOCH + start, **common, **times) for n, start in enumerate(starts, 1)
    ]


def saw_tooth(cycles, length=60, level=1000, depth=0.5, climb_s=20, lead_s=30):
    """Rates that drop at each start and climb back in a straight line, and those starts."""
    tooth = level * (1 - depth * np.maximum(1 - np.arange(length) / climb_s, 0))
    rates = np.concatenate([np.full(lead_s, float(level)), np.tile(tooth, cycles)])
    return rates, [lead_s + length * cycle for cycle in range(cycles)]
