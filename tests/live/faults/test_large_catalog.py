"""Naming the relations of a large catalog. Its rows are copies with no files, which are quick to make."""

import psycopg
import pytest

from ckpttrace.record.sql import names
from tests.support.accuracy import QUIET

pytestmark = pytest.mark.live
COUNT = 60_000


class Connector:
    """Whose statements time out if they ask for more than `most` rows."""

    def __init__(self, cluster, most):
        self.home, self.most = cluster.connect, most
        self.cluster = cluster

    def database(self, name):
        connection = self.cluster.connect(name)
        execute = connection.execute

        def limited(query, parameters=None):
            if parameters and parameters[1] > self.most:
                raise psycopg.errors.QueryCanceled("canceling statement due to statement timeout")
            return execute(query, parameters)

        connection.execute = limited
        return connection


@pytest.fixture(scope="module")
def cluster(module_bench):
    running = module_bench.cluster(settings=QUIET | {"log_temp_files": 0, "work_mem": "64kB", "fsync": False})
    running.sql("CREATE TABLE model (a int)")
    with running.connect() as connection:
        columns = [column.name for column in connection.execute("SELECT * FROM pg_class LIMIT 0").description]
    changed = {"oid": "1000000 + n", "relfilenode": "1000000 + n", "relname": "'copy' || n"}
    running.sql(
        "SET work_mem = '64MB'",
        f"INSERT INTO pg_class SELECT {', '.join(changed.get(name, name) for name in columns)} "
        f"FROM pg_class, generate_series(1, {COUNT}) n WHERE relname = 'model'",
    )
    return running


@pytest.mark.parametrize("most", [names.PAGE_ROWS, 3000], ids=["quick", "slow"])
def test_every_name_comes_once_and_nothing_spills(cluster, most):
    notes = []
    names.Namer(Connector(cluster, most), notes.append).refresh()
    found = [one["name"] for note in notes for one in note["relations"].values() if one["name"][:4] == "copy"]
    assert sorted(found) == sorted(f"copy{n + 1}" for n in range(COUNT))
    assert "temporary file" not in cluster.log()


def test_a_server_that_answers_nothing_in_time_gets_a_remark(cluster):
    notes = []
    names.Namer(Connector(cluster, 0), notes.append).refresh()
    (remark,) = notes
    assert "may be shown by path: canceling statement" in remark["text"]
