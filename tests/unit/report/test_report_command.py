"""`ckpttrace report` as it is typed."""

import json
from pathlib import Path

import jsonschema
import pytest

from ckpttrace.cli.main import main
from tests.support.logs import LOG
from tests.support.paths import TOP

SCHEMA = json.loads((TOP / "docs" / "report.schema.json").read_text())


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    (tmp_path / "server.log").write_text(LOG)
    monkeypatch.chdir(tmp_path)


def test_json_follows_the_published_schema(capsys):
    assert main(["report", "server.log", "--json", "--since", "10:04"]) == 0
    report = json.loads(capsys.readouterr().out)
    jsonschema.validate(report, SCHEMA)
    assert [each["buffers"] for each in report["checkpoints"]] == [2345, 7]
    assert (report["quality"]["events"], report["checkpoints"][0]["io"]) == (None, None)


def test_one_checkpoint(capsys):
    assert main(["report", "server.log", "--checkpoint", "3"]) == 0
    assert capsys.readouterr().out.startswith("Checkpoint 3 ")
    assert main(["report", "server.log", "--checkpoint", "3", "--json"]) == 0
    assert [each["number"] for each in json.loads(capsys.readouterr().out)["checkpoints"]] == [3]
    assert main(["report", "server.log", "--checkpoint", "4"]) == 2
    assert "from 1 to 3" in capsys.readouterr().err


def test_the_default_input(capsys):
    assert main(["report"]) == 1
    assert "sudo ckpttrace record" in capsys.readouterr().err
    Path("server.log").rename("ckpttrace.data")
    assert main(["report"]) == 0
    assert "3 checkpoints wrote 2,452 buffers" in capsys.readouterr().out


@pytest.mark.parametrize("option", ["--since", "--until", "--bench-start", "--log-timezone", "--log-year"])
def test_a_bad_value_is_wrong_usage(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["report", "server.log", option, "soon"])
    assert f"argument {option}" in capsys.readouterr().err
