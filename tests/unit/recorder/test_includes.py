"""The recorder's modules depend on each other in one direction, and only postgres/ knows PostgreSQL."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from tests.support.paths import TOP

RECORDER = TOP / "user/recorder"


def includes():
    found = defaultdict(set)
    for path in RECORDER.rglob("*.[ch]"):
        module = str(path.relative_to(RECORDER).with_suffix(""))
        found[module] |= set(re.findall(r'#include "(.*)\.h"', path.read_text())) - {module}
    return found


def test_there_is_no_cycle():
    order = list(TopologicalSorter(includes()).static_order())
    assert set(order) >= {"main", "postgres/target", "directory/target"}


def test_only_postgres_includes_postgres():
    users = {name for name, used in includes().items() if any(each.startswith("postgres/") for each in used)}
    assert {name for name in users if not name.startswith("postgres/")} == {"main"}


def test_one_bpf_file_knows_postgres():
    knowing = re.compile(r"postgres|checkpoint|postmaster|xlog|\bserver\b", re.IGNORECASE)
    files = {path.name for path in (TOP / "bpf").glob("*.c") if knowing.search(path.read_text())}
    assert files == {"all.bpf.c", "postgres.bpf.c"}
