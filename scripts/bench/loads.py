"""The loads on which predictions and replays are checked against the real thing."""

from dataclasses import dataclass

from ckpttrace.lab.cluster import ScratchCluster, Setting

QUIET: dict[str, Setting] = {
    "autovacuum": False,
    "checkpoint_timeout": "1h",
    "max_wal_size": "8GB",
    "shared_buffers": "512MB",
}
_ACCOUNTS = """
CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler char(84)) WITH (fillfactor = 90);
INSERT INTO accounts SELECT n, 0, '' FROM generate_series(1, {rows}) n"""
_EVENTS = """
CREATE TABLE events (id uuid, body char(60));
INSERT INTO events SELECT gen_random_uuid(), '' FROM generate_series(1, {rows} * 2);
ALTER TABLE events ADD PRIMARY KEY (id)"""
_UPDATE = "UPDATE accounts SET balance = balance + 1 WHERE id = (SELECT 1 + floor({rows} * %s)::int)"


@dataclass(frozen=True)
class Load:
    """`statement` is one transaction. With `small_pool`, shared_buffers holds half of one cycle's pages."""

    tables: str
    statement: str
    small_pool: bool = False

    def prepare(self, cluster: ScratchCluster, rows: int) -> None:
        cluster.sql(self.tables.format(rows=rows), "VACUUM FREEZE ANALYZE", "CHECKPOINT")

    def settings(self, transactions: int) -> dict[str, Setting]:
        return QUIET | ({"shared_buffers": transactions // 2} if self.small_pool else {})


LOADS = {
    "uniform": Load(_ACCOUNTS, _UPDATE % "random()"),
    "skewed": Load(_ACCOUNTS, _UPDATE % "random() ^ 5"),
    "random-keys": Load(_EVENTS, "INSERT INTO events VALUES (gen_random_uuid(), '')"),
    "small-pool": Load(_ACCOUNTS, _UPDATE % "random()", small_pool=True),
    "hot-and-cold": Load(_ACCOUNTS, _UPDATE % "random() ^ 3", small_pool=True),
}
