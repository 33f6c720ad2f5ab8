"""A query gets only the columns that it reads, and the result that whole tables would give."""

import pytest

from ckpttrace.export.database import open_database
from ckpttrace.export.needs import columns_read
from ckpttrace.export.query import run_query
from ckpttrace.export.tables.load import load_table
from ckpttrace.export.tables.schema import SCHEMAS
from ckpttrace.export.traces import open_traces
from tests.support.paths import TRACES

PATHS = [str(TRACES / "waits.data"), str(TRACES / "format-1.data")]


@pytest.fixture(scope="module")
def sources():
    with open_traces(PATHS) as found:
        yield found


@pytest.fixture(scope="module")
def whole(sources):
    with open_database() as database:
        for table in SCHEMAS:
            for source in sources:
                load_table(database, table, source, str)
        yield database


@pytest.mark.parametrize(
    ("sql", "read"),
    [
        ("SELECT count(*) FROM calls", {"calls": []}),
        ("SELECT count(*) AS requests FROM calls WHERE role <> 'extents'", {"calls": ["role"]}),
        ("WITH a AS (FROM calls) SELECT tid FROM a", {"calls": ["tid"]}),
        ("SELECT pid FROM calls JOIN tasks USING (tid)", {"calls": ["tid"], "tasks": ["tid", "pid"]}),
        ("FROM tasks", {"tasks": list(SCHEMAS["tasks"])}),
        ("DESCRIBE calls", {}),
        ("PIVOT calls ON role USING count(*)", None),
    ],
)
def test_the_plan_says_what_is_read(sql, read):
    with open_database() as database:
        assert columns_read(database, sql) == read


@pytest.mark.parametrize(
    "sql",
    [
        "FROM calls",
        "SELECT count(*) FROM calls",
        "SELECT trace, count(*) FROM requests GROUP BY ALL ORDER BY ALL",
        "SELECT count(*) FROM settings, traces",
        "SELECT #8, #3 FROM calls",
        "SELECT c FROM tasks c",
        "SELECT max(COLUMNS('.*bytes')) FROM requests",
        "SELECT count(*) FROM (SELECT DISTINCT * FROM extents)",
        "SELECT count(*) FROM (FROM calls UNION ALL FROM calls)",
        "SELECT count(*) FROM calls NATURAL JOIN tasks",
        "WITH a AS MATERIALIZED (FROM calls) SELECT max(x.tid), min(y.path) FROM a x JOIN a y USING (start)",
        "SELECT (SELECT count(*) FROM calls c WHERE c.tid = t.tid) FROM tasks t ORDER BY ALL",
        "SELECT relation FROM calls QUALIFY rank() OVER (ORDER BY duration_s DESC) = 1",
        "SELECT max(tid) FROM query_table('calls'), range(2)",
        "SELECT max(tid) FROM memory.main.calls",
        "SELECT max(rowid) AS last FROM calls",
        "SELECT column_name, min, max, count FROM (SUMMARIZE calls)",
        "SELECT column_name, column_type, (SELECT count(*) FROM calls) FROM (DESCRIBE calls)",
        "SELECT estimated_size FROM duckdb_tables() WHERE table_name = 'calls'",
        "PIVOT calls ON role USING count(*) GROUP BY call ORDER BY ALL",
        "SELECT 1 FROM tasks; SELECT sum(bytes) FROM calls",
        "CREATE TEMP VIEW v AS FROM calls; SELECT sum(bytes) FROM v",
        "DESCRIBE calls",
        "SHOW TABLES",
    ],
)
def test_the_result_is_that_of_whole_tables(sources, whole, sql):
    with whole.cursor() as cursor, run_query(sql, sources, str, as_csv=False) as result:
        expected = cursor.sql(sql)
        assert (result.columns, result.types) == (expected.columns, expected.types)
        assert list(result.rows) == expected.fetchall() != []


@pytest.mark.parametrize("table", ["calls", "requests", "writeback", "process_waits", "checkpoints"])
def test_each_column_can_be_read_alone(sources, whole, table):
    for name in SCHEMAS[table]:
        with run_query(sql := f'SELECT "{name}" FROM {table}', sources, str, as_csv=False) as result:
            assert list(result.rows) == whole.sql(sql).fetchall() != []
