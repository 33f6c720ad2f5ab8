"""Checkpoints of known size, as SQL for psql. Stack NAME has the table and the tablespace t_NAME."""

from dataclasses import dataclass

PAGE = 8192
PAGES, DIRECT_PAGES = 192, 24
SPARSE = range(0, 128, 3)
OUTSIDER = range(160, 192)  # another program writes these, and the checkpoint has to sync them
SQUEEZED = ("slow", "xfs", "btrfs", "raid1")


@dataclass(frozen=True)
class Round:
    """One checkpoint, which writes `pages` of the table on each of `stacks`."""

    kind: str
    stacks: tuple
    pages: int
    sql: str


def set_up(stacks, top, session, pages):
    """Prints each table's name and path."""
    places = [stack.name for stack in stacks] + ["beside_plain"] * any(s.name == "beside" for s in stacks)
    lines = [rf"\! install -d -m 700 -o $owner {' '.join(f'{top}/{place}/{session}' for place in places)}"]
    lines += [f"CREATE TABLESPACE t_{place} LOCATION '{top}/{place}/{session}';" for place in places]
    for name in (stack.name for stack in stacks):
        lines += [
            f"CREATE TABLE t_{name} (n int, pad text) WITH (fillfactor = 10) TABLESPACE t_{name};",
            f"INSERT INTO t_{name} SELECT 0, repeat('x', 700) FROM generate_series(1, {pages});",
            f"SELECT '{name}', pg_relation_filepath('t_{name}');",
        ]
    return "\n".join([*lines, "CHECKPOINT;", ""])


def buffered(stacks, data, in_guest):
    followed = tuple(stack for stack in stacks if stack.seen != "nowhere")
    rounds = [_sparse(stack, data) for stack in stacks]
    rounds += [Round("whole", (stack,), PAGES, _update_all([stack])) for stack in stacks]
    if in_guest:
        squeezed = tuple(stack for stack in stacks if stack.name in SQUEEZED)
        limit = "\\! echo {} >/proc/sys/vm/dirty_{}\n".format
        sql = limit(256 << 10, "bytes") + _update_all(squeezed) + limit(20, "ratio")
        rounds.append(Round("squeezed", squeezed, PAGES, sql))
    range_syncs = "ALTER SYSTEM SET checkpoint_flush_after = 32; SELECT pg_reload_conf(), pg_sleep(0.2);\n"
    return [*rounds, Round("hinted", followed, PAGES, range_syncs + _update_all(followed))]


def direct(stacks):
    followed = tuple(stack for stack in stacks if stack.seen != "nowhere")
    return [Round("direct", followed, DIRECT_PAGES, _update_all(followed))]


def _update_all(stacks):
    return "".join(f"UPDATE t_{stack.name} SET n = n + 1;\n" for stack in stacks) + "CHECKPOINT;\n"


def _sparse(stack, data):
    """It must come first, while each row is still the first on its page."""
    rows = ", ".join(f"'({page},1)'" for page in SPARSE)
    # Reading ahead makes large folios. Pages that are made one after another tend to be neighbours in
    # memory, and old btrfs then puts pages from all over the file into one vector of a bio.
    drop = "dd if=$FILE iflag=nocache count=0 status=none && "
    read = f"{drop}cat $FILE >/dev/null && " if stack.read_ahead else drop * (stack.filesystem == "btrfs")
    place = f"bs={PAGE} skip={OUTSIDER.start} seek={OUTSIDER.start} count={len(OUTSIDER)}"
    sql = (
        f"SELECT '{data}/' || pg_relation_filepath('t_{stack.name}') AS file \\gset\n"
        "\\setenv FILE :file\n"
        f"\\! {read}exec dd if=$FILE of=$FILE {place} conv=notrunc status=none\n"
        f"UPDATE t_{stack.name} SET n = n + 1 WHERE ctid IN ({rows});\n"
        "CHECKPOINT;\n"
    )
    return Round("sparse", (stack,), len(SPARSE), sql)
