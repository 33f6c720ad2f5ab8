"""Draw a scenario from a seed: its faults, their length and timing, the load, and a decoy checkpoint."""

from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from ckpttrace.lab import experiment
from ckpttrace.lab.guest.spec import CloudVolume, Plain
from ckpttrace.lab.recipe import DiskRecipe, GuestRecipe, Recipe, Settings, Value
from ckpttrace.lab.scenarios.faults import BUILT_IN, FAULTS, GUEST_SETUP, HARMLESS, IN_GUEST, ON_HOST, SECOND

# Each run of as many seeds as this has entries covers all of them. An entry is a fault, and whether it is
# left out to make a healthy twin.
DECK = [
    *((name, False) for name in [*ON_HOST, *HARMLESS] * 2),
    *((name, True) for name in list(ON_HOST)[::2]),
    *((name, True) for name in ("standby-stops", "neighbour", "many-files", "frequent-checkpoints")),
    *((name, False) for name in [*BUILT_IN, *IN_GUEST]),
    *((name, True) for name in ("dirty-backlog", "wal-contention", "full-page-writes")),
]
_FILES = ("steps.sh", "tables.sql", "commit.sql", "faults.sh", "faults.sql", "sell.sql", "invoice.sql")
_TABLES = "psql -X -f tables.sql"
_TAIL_S = 3


@dataclass(frozen=True)
class Scenario:
    """`faults` are those planted. A healthy twin has none, and is otherwise as its name says."""

    seed: int
    name: str
    faults: list[str]
    recipe: Recipe
    in_guest: bool


def draw(seed: int) -> Scenario:
    (first, twin), random = DECK[seed % len(DECK)], Random(seed)
    faults = [first]
    if first in BUILT_IN:
        loaded = experiment.load(experiment.locate(f"cause-{first}"))
        recipe, in_guest = loaded.variants[twin].recipe, loaded.in_guest
        drawn = {"sessions": random.choice([4, 6, 10, 16]), "lead": random.randint(0, 2)}
        recipe = replace(recipe, variables=recipe.variables | drawn)
    elif in_guest := first in IN_GUEST:
        recipe = _in_guest(first, random)
    else:
        if first in ON_HOST and first != "outage" and not twin and random.random() < 0.2:
            faults.append(random.choice([name for name in SECOND if name != first]))
        recipe = _on_host(faults, twin, random)
    return Scenario(seed, "+".join(faults) + ".twin" * twin, [] if twin else faults, recipe, in_guest)


def _on_host(faults: list[str], twin: bool, random: Random) -> Recipe:
    first = faults[0]
    variables: dict[str, Value] = {
        "sessions": round(4 * 75 ** random.random()),
        "rate": random.choice(["", "", "", 50, 200, 800]),
        "hot": int(random.random() < 0.3),
    } | FAULTS[first].needs
    settings = _settings(paced_s=random.uniform(2, 4))
    at, plants, roots = random.uniform(3, 5), [], []
    for name in faults:
        seconds = random.uniform(1.5, 3.5)
        if name == "outage":
            at, seconds = 0, 8
        if not twin and name != "less-demand":
            plants += [] if FAULTS[name].root else [f"plant {at:.2f} {name} {seconds:.2f}"]
            roots += [_as_root(name, at, seconds)] if FAULTS[name].root else []
        at += seconds + _TAIL_S
    length = round(at)
    if first != "backup-holds-lock" and random.random() < 0.6:
        plants.append(f"plant {random.uniform(1, 4):.2f} decoy 0")
    opening, load, closing = ". ./faults.sh", [f"shop {length}"], ""
    if first == "outage" and not twin:
        load = ["sleep 0.3; shop 5"]
    elif first == "small-application":
        load.append(f"billing {length}")
    elif first == "less-demand":
        share = random.uniform(0.3, 0.7)
        fewer = random.choice(["sessions=2", "rate=20"])
        load = [f"shop {round(length * share)}; {fewer} shop {round(length * (1 - share))}"]
    elif first == "standby-stops":
        opening, closing = f"{opening}; start_standby", "kill $standby"
        settings["synchronous_standby_names"] = "replica1"
    return Recipe(
        files=_files(),
        prepare=f"pgbench -i -q -s 2 -F 90; {_TABLES} -f faults.sql",
        prepare_settings={"min_wal_size": "256MB"},
        settings=settings | {"max_connections": 500, "min_wal_size": "256MB"},
        variables=variables,
        workload=_together(opening, [*load, *plants], closing),
        root_background=tuple(roots),
        disk=DiskRecipe(size="4GB"),
    )


def _in_guest(name: str, random: Random) -> Recipe:
    """An emulated CPU runs only a few clients."""
    at, seconds = random.uniform(4, 6), random.uniform(3, 5)
    guest = GuestRecipe(required=True, memory="1GB", disk=Plain(), setup=GUEST_SETUP)
    length, before, beside = round(at + seconds) + _TAIL_S, None, []
    load = f"clients {length}"
    if name == "wal-flood-on-slow-disk":
        guest = replace(guest, disk=CloudVolume(iops=2000, megabytes_per_s=random.uniform(3, 6)))
    elif name == "slow-write-phase":
        speed, seconds = random.uniform(3, 5), random.uniform(7, 9)
        guest = replace(guest, disk=CloudVolume(iops=2000, megabytes_per_s=speed))
        before = f". ./steps.sh; dirty {round(0.8 * speed * 128 * seconds)}"
        load = f"clients {round(at + seconds) + _TAIL_S} -D sessions=0 -f commit.sql"
    elif name == "memory":
        before = "echo \"SELECT length(repeat('x', 300000));\" | cat - commit.sql >greedy.sql"
        load += " -f greedy.sql"
        hog = "echo $BASHPID >/sys/fs/cgroup/postgres/cgroup.procs; dd if=/dev/zero bs=200M count=1"
        beside = [f"({hog} | sleep {length}) || true"]
    root = FAULTS[name].root
    beside += [] if root else [f"plant {at:.2f} {name} {seconds:.2f}"]
    return Recipe(
        files=_files(),
        initdb=("--wal-segsize=1",) * (name == "slow-write-phase"),
        prepare=_TABLES,
        settings=_settings(paced_s=seconds),
        variables={"sessions": random.choice([4, 6, 10])},
        before=before,
        workload=_together(". ./faults.sh", [load, *beside]),
        root_background=(_as_root(name, at, seconds),) if root else (),
        disk=DiskRecipe(size="512MB"),
        guest=guest,
    )


def _files() -> tuple[str, ...]:
    return tuple(str(experiment.BUILT_IN / "causes" / name) for name in _FILES)


def _settings(paced_s: float) -> Settings:
    """A paced checkpoint then takes `paced_s`."""
    return {
        "autovacuum": False,
        "compute_query_id": True,
        "checkpoint_timeout": "10min",
        "checkpoint_completion_target": round(paced_s / 600, 5),
    }


def _as_root(name: str, at: float, seconds: float) -> str:
    said = f"echo planted {name} $began $EPOCHREALTIME"
    return f"sleep {at:.2f}; seconds={seconds:.2f} began=$EPOCHREALTIME; {FAULTS[name].root}; {said}"


def _together(opening: str, commands: list[str], closing: str = "") -> str:
    """A script that runs the commands side by side, and fails if one of them does."""
    started = "".join(f"({command}) & running+=($!)\n" for command in commands)
    return f'{opening}\n{started}for pid in "${{running[@]}}"; do wait $pid; done\n{closing}'
