"""kernel/ holds what is true of any writer, so it does not speak of PostgreSQL, even in a comment."""

import re

from tests.support.paths import TOP

WORDS = re.compile(
    r"checkpoint|postgres|tablespace|relation|buffer|cluster|database|backend|server|slru|vacuum|standby"
    r"|restartpoint|bgwriter|transaction|(?<![a-z])(wal(?!k|l)|pg_|lsn|sql)",
    re.IGNORECASE,
)


def test_kernel_has_no_postgresql_word():
    files = list((TOP / "user/ckpttrace/kernel").rglob("*.py"))
    lines = [f"{path.name}: {line}" for path in files for line in path.read_text().splitlines()]
    assert lines and list(filter(WORDS.search, lines)) == []
