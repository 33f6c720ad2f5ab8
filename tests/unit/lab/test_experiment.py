import re
from collections import Counter
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.lab import experiment
from ckpttrace.lab.guest.spec import Bus, CloudVolume, HardDisk
from ckpttrace.lab.recipe import size_in_bytes
from tests.support.paths import TOP

LAYERED = """
workload = "true"
settings = { a = 1, b = 1, c = 1, d = 1, e = 1 }
guest.disk = { type = "hard-disk", rpm = 5400 }
in_guest.settings = { b = 2, c = 2, d = 2, e = 2 }
variants.x.settings = { c = 3, d = 3, e = 3 }
variants.y = {}
sweep.settings.d = [4, 40]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "mine.toml").write_text(text)
        return experiment.load(tmp_path / "mine.toml", **options)

    return load


def names(variants):
    return [variant.name for variant in variants]


def test_later_layers_win(load):
    first = load(LAYERED, guest=True, assignments=["settings.e=5"]).variants[0]
    assert first.recipe.settings == {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}
    assert load(LAYERED).variants[0].recipe.settings["b"] == 1


def test_an_experiment_takes_the_recipe_of_its_basis_but_not_the_variants(load):
    basis = experiment.load(experiment.locate("flush")).variants[0].recipe
    (own,) = load('based_on = "flush"\nvariables.scale = 7', assignments=["variables.clients=9"]).variants
    assert (own.recipe.prepare, own.recipe.workload) == (basis.prepare, basis.workload)
    assert own.recipe.variables == basis.variables | {"scale": 7, "clients": 9}
    assert "checkpoint_flush_after" in basis.settings.keys() - own.recipe.settings.keys()


@pytest.mark.parametrize("bus", get_args(Bus))
def test_an_experiment_can_ask_for_any_bus_that_a_guest_has(load, bus):
    assert load(f"workload = 'true'\nguest.bus = '{bus}'").variants[0].recipe.guest.bus == bus


def test_a_sweep_multiplies_the_variants_and_only_picks_by_any_label(load):
    loaded = load(LAYERED)
    assert names(loaded.variants) == ["x 4", "y 4", "x 40", "y 40"]
    assert names(loaded.only(["y"]).variants) == ["y 4", "y 40"]
    assert names(loaded.only(["40", "x 4"]).variants) == ["x 4", "x 40", "y 40"]
    with pytest.raises(Problem, match="no variant 'z'"):
        loaded.only(["x", "z"])


def test_rounds_are_interleaved_and_alternate(load):
    loaded = load('workload = "true"\nrepeats = 3\nvariants = { a = {}, b = {}, c = {} }')
    assert "".join(names(loaded.schedule())) == "abccbaabc"


def test_a_disk_model_merges_unless_its_type_changes(load):
    def model(*assignments):
        return load(LAYERED, assignments=assignments).variants[0].recipe.guest.disk

    assert model("guest.disk.cache_mb=0") == HardDisk(rpm=5400, cache_mb=0)
    assert model("guest.disk.iops=9", "guest.disk.type=cloud-volume") == CloudVolume(iops=9)


@pytest.mark.parametrize(
    "line",
    [
        "guest.setup = 'true'",
        "sweep.guest.setup = ['true']",
        "variants.a.guest.memory = '1GB'",
        "guest.required = true",
    ],
)
def test_what_needs_a_guest_never_runs_on_the_host(load, line):
    assert not load("workload = 'true'\nguest.memory = '1GB'").in_guest
    assert load(f"workload = 'true'\n{line}").in_guest


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "a.sql").touch()
    recipe = load("workload = 'true'\nfiles = ['a.sql']\npostgres = 'pg/bin'").variants[0].recipe
    assert (recipe.files, recipe.postgres) == ((str(tmp_path / "a.sql"),), str(tmp_path / "pg/bin"))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("workloda = 'x'", "there is no key `workloda`; did you mean `workload`?"),
        (
            "variant.a.skip = 1\nsweep.skip = [1, 2]",
            ".toml: there is no key `variant`; did you mean `variants`?",
        ),
        ("sweep.shared_buffers = [1]", "variant 1: there is no key `shared_buffers`"),
        ("variants.b.repeats = 1", "variant b: `repeats` is for the whole experiment"),
        ("disk.size = 512", "Expected `str`, got `int` - at `disk.size`"),
        ("initdb = '-k'", "Expected `array`, got `str` - at `initdb`"),
        ("settings.auto_explain.log_analyze = true", "got `object` - at `settings[...]`"),
        (
            "variants.b.disk.limit = '1MB'",
            "variant b: there is no key `disk.limit`; did you mean `disk.dirty_limit`",
        ),
        ("disk.dirty_limit = '32'", "'32' is not a size"),
        ("repeats = 0", "`repeats`"),
        ("variables.PATH = 'x'", "at `key` in `variables`"),
        ('settings."a\\nb" = 1', "`settings`"),
        ("sweep.settings.a = []", "`sweep.settings.a` must be a list"),
        ("sweep.settings.a = [1, 1]", "two variants are called '1'"),
        ("files = ['absent.sql']", "absent.sql, which is not a file"),
        ("skip = 'a while'", "'a while' - at `skip`"),
        ("based_on = 'srot'", "`based_on` must be a built-in experiment"),
        ("oops", "is not a TOML file"),
    ],
)
def test_a_mistake_is_named(load, line, said):
    with pytest.raises(Problem, match=re.escape(said)):
        load(f"workload = 'true'\n{line}")


def test_a_key_that_slipped_under_a_table_is_missed(load):
    with pytest.raises(Problem, match="missing required field `workload`") as raised:
        load("[variables]\nworkload = 'true'")
    assert "top-level keys go above" in raised.value.hint


def test_setting_a_variable_that_nothing_uses_is_refused(load):
    text = "workload = 'sleep $seconds'"
    assert load(text, assignments=["variables.seconds=1", "before=echo $n", "variables.n=1"])
    with pytest.raises(Problem, match="no variable 'second'"):
        load(text, assignments=["variables.second=1"])


@pytest.mark.parametrize("guest", [False, True])
@pytest.mark.parametrize("name", experiment.built_in())
def test_built_in_experiments_load_and_their_variants_differ(name, guest):
    loaded = experiment.load(experiment.locate(name), guest=guest)
    assert loaded.description
    assert set(Counter(repr(variant.recipe) for variant in loaded.variants).values()) == {1}


@pytest.mark.parametrize("name", experiment.built_in())
def test_a_copy_of_a_built_in_experiment_has_the_same_recipes(load, name):
    original = experiment.load(experiment.locate(name))
    assert [v.recipe for v in load(original.text).variants] == [v.recipe for v in original.variants]


def test_the_manuals_example_loads(load):
    manual = (TOP / "docs/lab.md").read_text()
    example = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    assert names(load(example).variants) == ["master 0", "patched 0", "master 32", "patched 32"]


@given(st.integers(1, 10**9), st.integers(0, 3))
def test_sizes_count_in_powers_of_1024(number, unit):
    assert size_in_bytes(f"{number}{'kMGT'[unit]}B") == number * 1024 ** (unit + 1)


@given(st.text(st.characters(codec="ascii", min_codepoint=32, max_codepoint=126)))
def test_set_takes_any_command_unquoted(text):
    loaded = experiment.load(experiment.locate("demo"), assignments=[f"workload=echo {text}"])
    assert loaded.variants[0].recipe.workload == f"echo {text}"
