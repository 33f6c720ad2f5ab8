"""What `ckpttrace lab` says before it starts any work."""

import json
import os
import re
import sys

import pytest

from ckpttrace.cli.main import main
from ckpttrace.lab import experiment


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_alone_it_lists_the_experiments_in_80_columns(capsys):
    assert main(["lab"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {line.split()[0] for line in lines if line} >= {"demo", "sort", "sort-dense", "dirty-window"}
    assert max(map(len, lines)) <= 80


def test_a_shown_experiment_is_a_working_copy(capsys, tmp_path):
    assert main(["lab", "--show", "sort"]) == 0
    (tmp_path / "copy.toml").write_text(capsys.readouterr().out)
    copy, original = (experiment.load(path) for path in (tmp_path / "copy.toml", experiment.locate("sort")))
    assert copy.variants == original.variants
    assert [variant.name for variant in copy.variants] == ["unsorted", "sorted", "sorted-flush"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("srot", "did you mean sort?"),
        ("--show", "--show needs an experiment"),
        ("sort --only sorte", "it has: unsorted, sorted, sorted-flush"),
        ("sort --repeats 0", "at least 1"),
        ("sort --set scale", "is not KEY=VALUE"),
        ("sort --wal-dir .", "--wal-dir needs --dir"),
        ("sort --guest --dir .", "leave out --dir"),
        ("sort --append", "-o FOLDER"),
        ("sort --append -o .", "is not a lab's folder"),
    ],
)
def test_wrong_usage(capsys, tmp_path, words, said):
    assert main(["lab", *words.split()]) == 2
    assert said in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("program", "typed"),
    [("/usr/bin/ckpttrace", "ckpttrace"), ("/opt/ckpttrace/__main__.py", f"{sys.executable} -m ckpttrace")],
    ids=["installed", "as a module"],
)
def test_without_root_it_gives_the_command_to_type(capsys, monkeypatch, program, typed):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr("sys.argv", [program, "lab", "sort"])
    assert main(["lab", "sort"]) == 1
    assert re.search(f"run: sudo .*{re.escape(typed)} lab sort", capsys.readouterr().err)


def test_a_folder_in_use_is_left_alone(capsys, tmp_path):
    (tmp_path / "precious").write_text("mine")
    assert main(["lab", "sort", "-o", "."]) == 1
    assert "already exists" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["precious"]


def test_runs_made_in_another_way_are_not_mixed(capsys, tmp_path):
    index = {"notes": [], "runs": [{"name": "sorted", "recipe": {"workload": "true"}}]}
    (tmp_path / "lab.json").write_text(json.dumps(index))
    assert main(["lab", "sort", "--append", "-o", "."]) == 1
    assert "the runs of sorted in . were made in another way" in capsys.readouterr().err
