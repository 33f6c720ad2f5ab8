"""What `watch` refuses, and what its own process loads."""

import subprocess
import sys

import pytest

from ckpttrace.cli import watch
from ckpttrace.cli.main import main


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--all -D data", "takes no -D"),
        ("--all -p 1", "takes no -p"),
        ("--all --dir data", "takes no --dir"),
        ("--all --dsn dbname=shop", "--dsn is for one server"),
        ("--max-clusters 2", "--max-clusters is only for --all"),
        ("--forget-after 1m", "--forget-after is only for --all"),
    ],
)
def test_options_that_conflict(words, said, capsys, monkeypatch, tmp_path):
    # If the check were missing, this must not go on to connect to the machine's servers.
    for name in ("watch", "watch_all"):
        monkeypatch.delattr(watch, name)
    assert main(["watch", "-o", str(tmp_path / "traces"), *words.split()]) == 2
    assert said in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_command_leaves_the_large_libraries_to_its_children():
    script = "import sys, ckpttrace.cli.main, ckpttrace.cli.watch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "psycopg", "prometheus_client", "rich"}.isdisjoint(loaded)
