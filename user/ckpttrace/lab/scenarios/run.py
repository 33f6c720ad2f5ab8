"""Run a drawn scenario, and keep its trace and the clients' own logs."""

import shutil
from pathlib import Path

from ckpttrace.lab import places, starting_data
from ckpttrace.lab.scenarios.draw import Scenario
from ckpttrace.lab.workspace import workspace


def run(scenario: Scenario, sources: starting_data.StartingData, folder: Path) -> None:
    """Make `folder`, with the run's files. It is made only if the run succeeds."""
    recipe, bindir = scenario.recipe, starting_data.bindir(scenario.recipe.postgres)
    place: places.Place = places.Guests() if scenario.in_guest else places.LoopDevices()
    place.check([recipe])
    source = sources.get(recipe, bindir)
    with workspace() as scratch:
        output = scratch / "output"
        output.mkdir()
        place.run(places.RunFiles(recipe, scenario.seed, bindir, source, scratch, output, lambda stage: None))
        shutil.copytree(output, folder)
