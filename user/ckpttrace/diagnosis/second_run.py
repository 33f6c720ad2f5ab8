"""Some costs show only against a recording of the same load under other settings."""

from collections.abc import Callable, Sequence

from ckpttrace import units
from ckpttrace.diagnosis.facts import Facts
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.summary import mean

_FASTER = 1.1


def faster_run(
    facts: Facts, seen: Observed, names: Sequence[str], cured: Callable[[Observed], bool]
) -> str | None:
    """A sentence about another recording that made more progress, if there is one.

    It must differ only in the settings `names`, and pass the test `cured`.
    """
    for other in facts.observed:
        changed = [name for name, value in seen.settings.items() if other.settings.get(name, value) != value]
        alike = other.samples.measure == seen.samples.measure and changed and set(changed) <= set(names)
        own, theirs = _pace(seen), _pace(other)
        if alike and cured(other) and own and theirs >= _FASTER * own:
            settings = units.listing([f"{name} = {other.settings[name]}" for name in changed])
            return f"In the recording with {settings}, clients made {units.times(theirs / own)} the progress."
    return None


def _pace(seen: Observed) -> float:
    return mean(seen.samples.progress, seen.samples.seconds * seen.busy) or 0
