"""A few drawn scenarios. `make trial` runs them all."""

import pytest

from ckpttrace.lab.scenarios.draw import draw
from ckpttrace.lab.scenarios.run import run
from ckpttrace.lab.scenarios.score import Score, score
from ckpttrace.lab.starting_data import StartingData
from ckpttrace.lab.trial import TRACE
from ckpttrace.report.build import build_report

pytestmark = [pytest.mark.live, pytest.mark.alone]


@pytest.mark.parametrize(("seed", "name"), [(6, "small-application"), (11, "cpu-query"), (15, "freeze")])
def test_the_planted_cause_and_its_holder_are_found(bench, tmp_path, seed, name):
    scenario = draw(seed)
    run(scenario, StartingData(bench.path), tmp_path / "run")
    found = score(scenario, tmp_path / "run", build_report([tmp_path / "run" / TRACE]))
    assert (scenario.name, found) == (name, Score("right", wrong_proven=False, called_healthy=False))
