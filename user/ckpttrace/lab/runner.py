"""Run an experiment's variants in turn, and keep each run as it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import starting_data
from ckpttrace.lab.cluster import server_user
from ckpttrace.lab.experiment import Experiment, VariantRecipe
from ckpttrace.lab.places import Place, RunFiles
from ckpttrace.lab.results import Results
from ckpttrace.lab.signals import uninterrupted
from ckpttrace.lab.workspace import workspace

# Called with the number of runs finished, the current variant's name, and its stage.
Progress = Callable[[int, str, str], object]


@dataclass(frozen=True)
class Runner:
    experiment: Experiment
    place: Place
    results: Results
    bindirs: dict[str, Path]

    @classmethod
    def checked(cls, experiment: Experiment, place: Place, results: Results) -> "Runner":
        """Fetch or build all that the runs will need, so that a failure comes before the first run."""
        recipes = [variant.recipe for variant in experiment.variants]
        place.check(recipes)
        bindirs = {name: starting_data.bindir(name) for name in {recipe.postgres for recipe in recipes}}
        for bindir in bindirs.values():
            server_user(bindir)
        return cls(experiment, place, results, bindirs)

    def run(self, progress: Progress) -> None:
        self.results.create()
        with workspace() as scratch:
            sources = starting_data.StartingData(scratch)
            for done, variant in enumerate(self.experiment.schedule()):
                self._run_once(variant, sources, partial(progress, done, variant.name))

    def _run_once(
        self, variant: VariantRecipe, sources: starting_data.StartingData, stage: Callable[[str], object]
    ) -> None:
        recipe, repeat = variant.recipe, self.results.next_repeat(variant)
        bindir = self.bindirs[recipe.postgres]
        stage("preparing")
        source = sources.get(recipe, bindir)
        with workspace() as scratch:
            output = scratch / "output"
            output.mkdir()
            stage("copying")
            try:
                self.place.run(RunFiles(recipe, repeat, bindir, source, scratch, output, stage))
                notes = [*filter(None, [self.experiment.remark]), *self.place.notes(recipe)]
                with uninterrupted():
                    self.results.add(variant, output, notes, self._conditions(variant))
            except Problem as problem:
                hint = problem.hint
                if any(output.iterdir()):
                    kept = self.results.keep(output, f"{variant.name}.{repeat}.failed")
                    hint = "; ".join(filter(None, [hint, f"the run's logs are in {kept}"]))
                raise Problem(f"{variant.name}, run {repeat}: {problem.message}", hint) from None

    def _conditions(self, variant: VariantRecipe) -> dict[str, str]:
        recipe = variant.recipe
        made = {"postgres": recipe.postgres, "initdb": " ".join(recipe.initdb) or "defaults"}
        return made | recipe.environment | self.place.conditions(recipe)
