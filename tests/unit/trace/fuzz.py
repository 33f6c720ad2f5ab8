"""Damage a real trace under its checksums, and put it through every command that reads one.

    python -m tests.unit.trace.fuzz TRACE FIRST_SEED COUNT

prints a line for each copy that is neither reported on nor refused with a reason. It caps its own memory.
"""

import contextlib
import io
import json
import random
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from ckpttrace.cli.main import main
from ckpttrace.trace.blocks import make_block
from ckpttrace.trace.columns import decode
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS
from tests.support.made_up_traces import column_bytes

MEMORY_BYTES = 3 << 30
PATIENCE_S = 60
NUMBERS = [
    0,
    1,
    -1,
    2,
    7,
    64,
    255,
    4097,
    2**15,
    2**31 - 1,
    2**32 - 1,
    2**40,
    2**53,
    2**62,
    2**63 - 1,
    -(2**63),
]
VALUES = [*NUMBERS, 10**30, 0.5, 1e-300, 1e300, None, True, "", "x", "9" * 5000, "\x1b[2J", [], {}, [[]]]


COMMANDS = [
    "report {trace}",
    "report {trace} --json --anonymize",
    "report {trace} --html {out}.html",
    "compare {trace} {original}",
    "export {trace} --format perfetto -o {out}",
    "export {trace} --format csv -o {out}",
]


def with_other_numbers(block, chance):
    columns = decode([block], COLUMNS[block.kind]).columns
    name = chance.choice(sorted(columns))
    column = columns[name] = columns[name].astype("<i8")
    rows = chance.choice([slice(None), chance.randrange(block.count), slice(chance.randrange(block.count))])
    column[rows] = chance.choice([*NUMBERS, *[int(chance.choice(column)) ^ 1 << chance.randrange(50)] * 8])
    return b"".join(column_bytes(name, values) for name, values in columns.items())


def with_other_json(block, chance):
    lines = block.content().splitlines()
    index = chance.randrange(len(lines))
    time, _, text = lines[index].partition(b" ")
    whole = inside = json.loads(text)
    while True:
        key = chance.choice(list(inside) if isinstance(inside, dict) else range(len(inside)))
        if not (inside[key] and isinstance(inside[key], dict | list) and chance.random() < 0.8):
            break
        inside = inside[key]
    inside[key] = chance.choice(VALUES)
    if chance.random() < 0.1:
        del inside[key]
    if chance.random() < 0.1:
        time = b"%d" % chance.choice(NUMBERS)
    lines[index] = time + b" " + json.dumps(whole).encode()
    return b"\n".join([*lines, b""])


def with_other_bytes(block, chance):
    content = bytearray(block.content())
    at = chance.randrange(len(content))
    content[at : at + chance.choice([1, 1, 8, len(content)])] = chance.randbytes(chance.choice([0, 1, 1, 8]))
    return bytes(content)


def damaged(blocks, chance):
    blocks = list(blocks)
    for index in chance.sample(range(len(blocks)), chance.choice([1, 1, 2, 4])):
        block, luck = blocks[index], chance.random()
        header = {"kind": block.kind, "count": block.count, "first": block.first, "last": block.last}
        content = block.content()
        if luck < 0.7:
            content = (with_other_numbers if block.kind in COLUMNS else with_other_json)(block, chance)
        elif luck < 0.8:
            content = with_other_bytes(block, chance)
        elif luck < 0.9:
            field = chance.choice(sorted(header))
            header[field] = chance.choice(NUMBERS) % (1 << (64 if field in ("first", "last") else 16))
        else:
            blocks[index] = chance.choice(blocks)
            continue
        blocks[index] = make_block(content=content, **header)
    return b"".join(block.read() for block in blocks)


def fault(command):
    """What went wrong, or None."""
    said = io.StringIO()
    signal.alarm(PATIENCE_S)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.redirect_stderr(said):
            code = main(command)
    except Exception as error:
        place = [
            frame for frame in traceback.extract_tb(error.__traceback__) if "ckpttrace" in frame.filename
        ]
        return f"{Path(place[-1].filename).name}:{place[-1].lineno} {error!r:.150}"
    finally:
        signal.alarm(0)
    if code and "\nhint: " not in said.getvalue():
        return f"no hint in {said.getvalue()!r}"
    if "Warning" in said.getvalue():
        return said.getvalue()
    return "an escape reached the terminal" if "\x1b" in shown.getvalue() else None


def _too_slow(*_):
    raise RuntimeError(f"still running after {PATIENCE_S} s")


if __name__ == "__main__":
    original, first, count = Trace.open(sys.argv[1]).blocks, int(sys.argv[2]), int(sys.argv[3])
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, _too_slow)
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            paths = {"trace": Path(folder, "trace"), "out": Path(folder, "out"), "original": sys.argv[1]}
            paths["trace"].write_bytes(damaged(original, random.Random(seed)))
            if found := fault([word.format(**paths) for word in COMMANDS[seed % len(COMMANDS)].split()]):
                print(f"seed {seed}: {found}", flush=True)
    print(f"{count} tried")
