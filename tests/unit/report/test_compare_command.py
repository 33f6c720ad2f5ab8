"""`ckpttrace compare` and --html as they are typed, on small server logs."""

import json
from pathlib import Path

import jsonschema
import pytest
from referencing import Registry, Resource

from ckpttrace.cli.main import main
from ckpttrace.report.json_output import comparison_schema, report_schema

# 2026-01-01 10:00:00 UTC
TEN = 1_767_261_600


def write_log(path, *syncs):
    """One checkpoint a minute from ten o'clock."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        "".join(
            f"2026-01-01 10:{minute:02}:00.000 UTC [7] LOG:  checkpoint starting: time\n"
            f"2026-01-01 10:{minute:02}:{30 + sync}.000 UTC [7] LOG:  checkpoint complete: wrote 5000 "
            f"buffers (30.5%); 0 WAL file(s) added, 0 removed, 2 recycled; write=30.000 s, "
            f"sync={sync}.000 s, total={30 + sync}.000 s; sync files=9, longest={sync}.000 s, "
            "average=0.100 s; distance=32768 kB, estimate=32768 kB\n"
            for minute, sync in enumerate(syncs)
        )
    )


def write_lab(folder):
    runs = []
    for name, repeat, sync in (("slow", 1, 8), ("fast", 1, 1), ("fast", 2, 1), ("slow", 2, 9)):
        inputs = [f"{name}.{repeat}/server.log"]
        write_log(Path(folder, inputs[0]), 20, sync)
        runs.append(
            {"name": name, "repeat": repeat, "inputs": inputs, "since": TEN + 55, "settings": {"disk": name}}
        )
    Path(folder, "lab.json").write_text(
        json.dumps({"experiment": "trial", "notes": ["A model."], "runs": runs})
    )


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, sync in {"a.log": 8, "b.log": 1, "old/pg.log": 6, "new/pg.log": 2, "x=1,2.log": 3}.items():
        write_log(path, sync)
    write_lab("lab")


@pytest.fixture
def compared(capsys):
    def run(*arguments):
        assert main(["compare", "--json", *arguments]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["a.log", "b.log"], {"a": 8, "b": 1}),
        (["old/pg.log", "new/pg.log"], {"old": 6, "new": 2}),
        (["x=1,2.log", "b.log"], {"x=1,2": 3, "b": 1}),
        (["was=a.log", "now=b.log", "was=old/pg.log"], {"was": 7, "now": 1}),
        (["lab"], {"slow": 8.5, "fast": 1}),
        (["one=lab", "a.log"], {"one slow": 8.5, "one fast": 1, "a": 8}),
        (["lab/slow.2", "lab/fast.1"], {"slow.2": 9, "fast.1": 1}),
        (["lab", "--since", "2026-01-01 09:00:00"], {"slow": 14.25, "fast": 10.5}),
    ],
)
def test_runs_are_named_and_grouped(compared, arguments, expected):
    variants = compared(*arguments)["variants"]
    assert [(v["name"], v["figures"]["sync_s"]["median"]) for v in variants] == list(expected.items())


def test_two_labs_are_kept_apart(compared):
    write_lab("again")
    names = [variant["name"] for variant in compared("lab", "again")["variants"]]
    assert names == ["lab slow", "lab fast", "again slow", "again fast"]


def test_report_does_not_take_a_labs_runs_for_one_server(capsys):
    assert main(["report", "lab"]) == 2
    assert "ckpttrace compare lab" in capsys.readouterr().err
    assert main(["report", "lab/slow.1"]) == 0


def test_json_follows_the_schema(compared):
    found = compared("lab")
    registry = Registry().with_resource("report.schema.json", Resource.from_contents(report_schema()))
    jsonschema.Draft202012Validator(comparison_schema(), registry=registry).validate(found)
    assert [run["name"] for run in found["runs"]] == ["slow", "slow", "fast", "fast"]
    assert (found["notes"], found["settings"]) == (
        ["A model."],
        [{"name": "disk", "values": ["slow", "fast"]}],
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["a.log"], 2, "two or more runs"),
        (["a.log", "./a.log"], 2, "given twice"),
        (["a.log", "b="], 2, "neither a path nor"),
        (["a.log", "b=lab,b.log"], 2, "a lab's folder"),
        (["a=-", "b=-"], 2, "only once"),
        (["a.log", "b=missing.log"], 1, "missing.log"),
        (["broken"], 1, "not a lab's index"),
        (["a.log", "b.log", "--html", "nowhere/page.html"], 1, "no folder nowhere"),
    ],
)
def test_bad_arguments(capsys, arguments, code, message):
    Path("broken").mkdir()
    Path("broken/lab.json").write_text('{"experiment": "x", "runs": [{"name": 3}]}')
    assert main(["compare", *arguments]) == code
    out, err = capsys.readouterr()
    assert message in err
    assert "hint: " in err
    assert not out


@pytest.mark.parametrize("command", [["report", "b.log"], ["compare", "lab"]])
def test_a_page_never_replaces_an_input_and_keeps_the_one_before(capsys, command):
    before = Path("a.log").read_text()
    assert main([*command, "--html", "a.log"]) == 1
    assert "left alone" in capsys.readouterr().err
    assert Path("a.log").read_text() == before

    assert main(["report", "a.log", "--html", "page.html"]) == 0
    first = Path("page.html").read_text()
    assert main([*command, "--html", "page.html"]) == 0
    assert Path("page.html.old").read_text() == first != Path("page.html").read_text()
    capsys.readouterr()
    assert main([*command, "--html", "-"]) == 0
    assert capsys.readouterr().out == Path("page.html").read_text()
