"""Made-up sessions, as the kernel's samples show them: a shop that commits, and what may hold it up."""

from dataclasses import dataclass, field

from ckpttrace.postgres.wait_events import event_numbered
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.kinds import Call, Kind, Op, Owner, Role, Status
from ckpttrace.trace.reader import Trace
from tests.support.made_up_server import FILES, MB, STRANGER, WAL, call, marks, request
from tests.support.made_up_traces import START, at, made_up

SHOP, BILLING, MIGRATE, PROGRAM, STANDBY, CHECKPOINTER, FROZEN, FLUSHING, THROTTLED = range(1, 10)
LABELS = [
    *(
        {"label": label, "role": Role.BACKEND, "client": True, "name": name, "user": "ann", "database": "erp"}
        for label, name in ((SHOP, "shop"), (BILLING, "billing"), (MIGRATE, "migrate"))
    ),
    {"label": PROGRAM, "role": Role.NEIGHBOUR, "name": "rsync"},
    {"label": STANDBY, "role": Role.BACKEND, "sender": True, "name": "replica1"},
    {"label": CHECKPOINTER, "role": Role.CHECKPOINTER},
    {"label": FROZEN, "stack": ["percpu_rwsem_wait", "vfs_write"]},
    {"label": FLUSHING, "stack": ["submit_bio_wait", "blkdev_issue_flush"]},
    {"label": THROTTLED, "stack": ["balance_dirty_pages"]},
]
NUMBERS = {event_numbered(n, 15): n for kind in range(11) for n in range(kind << 24, (kind << 24) + 99)}
NUMBERS["running"] = 0
HOLDER, FIRST, TABLE_OID = 50, 1000, 16384
ROUND_S = 0.05


def process(pid, who, event, status=Status.ASLEEP, **columns):
    return {"pid": pid, "who": who, "event": NUMBERS[event], "status": status} | columns


def everyone(clients, event, who=SHOP, first=FIRST, **columns):
    return [process(first + n, who, event, **{"stuck": 1} | columns) for n in range(clients)]


def locked(clients, holder_event="Client:ClientRead", who=SHOP, **holder):
    lock = {"blocker": HOLDER, "database": 5, "relation": TABLE_OID, "query": -7}
    waiting = everyone(clients, "Lock:relation", who, FIRST * who, **lock)
    return [*waiting, process(HOLDER, MIGRATE, holder_event, **{"stuck": 1, "query": 9} | holder)]


def committing(clients, event="IO:WALSync", stack=FLUSHING, stuck=1):
    flusher = process(FIRST, SHOP, event, Status.BLOCKED, stack=stack, stuck=stuck)
    return [flusher, *everyone(clients - 1, "LWLock:WALWrite", first=FIRST + 1, stuck=stuck)]


@dataclass
class Episode:
    """From `start_s` to `end_s` there are these `waits`, and the shop does `share` of its usual work.

    `usage` is what some process uses each second.
    """

    start_s: float
    end_s: float
    waits: list
    share: float = 0
    usage: dict | None = None
    work: dict = field(default_factory=dict)


@dataclass
class Sessions:
    """Flat out, all the clients but one wait for a commit. Otherwise one does now and then.

    Times are given as if `slower` were 1. `load` has (from, to, bytes, seconds each, sender).
    """

    clients: int = 8
    flat_out: bool = True
    seconds: float = 12
    slower: float = 1
    episodes: list = field(default_factory=list)
    load: list = field(default_factory=list)
    checkpoints: list = field(default_factory=list)
    billing: bool = False

    def trace(self, **more):
        tables = {name: [] for name in ("wait", "work", "usage", "call", "request")}
        for index in range(round(self.seconds / ROUND_S)):
            self._round(index, tables)
        for start, end, size, each_s, sender in self.load:
            for n in range(round((end - start) / 0.01)):
                columns = {"bytes": size, "sector": n * size // 512} | sender
                tables["request"].append(
                    request((start + n / 100) * self.slower, each_s * self.slower, **columns)
                )
        tables["mark"] = [
            row for a, b, *rest in self.checkpoints for row in marks(a * self.slower, b * self.slower, *rest)
        ]
        for kind, rows in more.items():
            tables[kind] = [*tables.get(kind, []), *rows]
        names = {"base/5/16400": {"schema": "public", "name": "orders", "oid": TABLE_OID}}
        notes = [{"type": "relations", "relations": names}]
        trace = made_up(
            self.seconds * self.slower, files=FILES, notes=notes, snapshot={"limits": {"cpus": 2}}, **tables
        )
        task = {"tid": STRANGER, "pid": STRANGER, "role": Role.NEIGHBOUR, "comm": "rsync"}
        labels = make_json_block(Kind.LABEL, [(START, label) for label in LABELS])
        return Trace([*trace.blocks, labels, make_json_block(Kind.TASK, [(START, task)])])

    def _round(self, index, tables):
        start_s, length_s = index * ROUND_S * self.slower, ROUND_S * self.slower
        when = {"time": at(start_s), "duration": at(start_s + length_s) - at(start_s)}
        usual = committing(self.clients - 1 if self.flat_out else 1, stuck=0) * (
            self.flat_out or index % 4 == 0
        )
        episode = next((e for e in self.episodes if e.start_s <= (index + 0.5) * ROUND_S < e.end_s), None)
        now = episode or Episode(0, 0, usual, 1)
        cpu_us = round(now.share * length_s * (1e6 if self.flat_out else 1e5))
        work = {"who": SHOP, "cpu_us": cpu_us, "steps": cpu_us // 20, "sessions": self.clients} | now.work
        tables["wait"] += [when | row for row in now.waits]
        tables["work"] += [when, when | work]
        if self.billing and not any(row["who"] == BILLING for row in now.waits):
            tables["work"].append(when | {"who": BILLING, "cpu_us": round(1e4 * length_s), "sessions": 2})
        tables["usage"] += [when | {"pid": FIRST + n, "who": SHOP, "cpu_us": cpu_us // 3} for n in range(3)]
        if now.usage:
            amounts = {
                name: round(now.usage[name] * length_s) for name in now.usage.keys() & {"cpu_us", "wal"}
            }
            tables["usage"].append(when | now.usage | amounts)
        slow = not now.share and any(row["status"] == Status.BLOCKED for row in now.waits)
        # Unless something loads the disk, a flush hangs for the whole episode.
        hangs = slow and not (self.load or now.usage)
        flush_s = (now.end_s - now.start_s) * self.slower if hangs else length_s * (0.9 if slow else 0.1)
        if now.share or (slow and not (hangs and index * ROUND_S > now.start_s + ROUND_S / 2)):
            size = round(now.usage.get("wal", 0) * length_s) if now.usage else 0
            wal = {
                "owner": Owner.WAL,
                "file": WAL,
                "role": Role.BACKEND,
                "call": Call.FDATASYNC,
                "op": Op.WRITE,
            }
            tables["call"].append(
                call(start_s, 0, Call.PWRITE, result=size or 8192, offset=index * (size or 8192))
            )
            tables["call"].append(call(start_s + length_s / 8, flush_s, Call.FDATASYNC))
            tables["request"].append(request(start_s + length_s / 8, flush_s, bytes=size or 8192, **wal))


def disk_hog(sender, clients=8, start_s=4, end_s=7, **options):
    """Commits queue behind 100 MB a second of someone's writes."""
    episodes = [Episode(start_s, end_s, committing(clients))]
    return Sessions(clients, episodes=episodes, load=[(start_s, end_s, MB, 0.05, sender)], **options)
