"""Read an experiment file, and expand its variants and sweeps into recipes."""

import difflib
import itertools
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.lab.recipe import DiskRecipe, GuestRecipe, Recipe, as_text

BUILT_IN = Path(__file__).parent / "experiments"

Table = dict[str, Any]
_Variant = TypeVar("_Variant")


class _ExperimentFile(msgspec.Struct):
    """The keys that are about the experiment as a whole. The rest are the recipe that variants amend."""

    based_on: str | None = None
    description: str = ""
    remark: str | None = None
    repeats: Annotated[int, msgspec.Meta(ge=1)] = 3
    in_guest: Table = {}
    variants: dict[Annotated[str, msgspec.Meta(pattern=r"^[^,]+\Z")], Table] = {}
    sweep: Table = {}


@dataclass(frozen=True)
class VariantRecipe:
    """`labels` are its name in the file and its swept values, which together make `name`."""

    labels: tuple[str, ...]
    recipe: Recipe

    @property
    def name(self) -> str:
        return " ".join(self.labels)


@dataclass(frozen=True)
class Experiment:
    name: str
    text: str
    description: str
    remark: str | None
    repeats: int
    in_guest: bool
    variants: list[VariantRecipe]

    def only(self, names: Sequence[str]) -> "Experiment":
        """Keep the variants that have one of `names` as their name or as a label."""
        for name in names:
            if not any(name in (variant.name, *variant.labels) for variant in self.variants):
                known = ", ".join(variant.name for variant in self.variants)
                raise UsageProblem(f"{self.name} has no variant {name!r}", f"it has: {known}")
        return replace(self, variants=[v for v in self.variants if {v.name, *v.labels} & set(names)])

    def schedule(self) -> list[VariantRecipe]:
        return in_rounds(self.variants, self.repeats)


def in_rounds(variants: Sequence[_Variant], repeats: int) -> list[_Variant]:
    """The order of the runs. Every other round is reversed, so that drift in speed favours no variant."""
    return [each for turn in range(repeats) for each in variants[:: -1 if turn % 2 else 1]]


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"), key=lambda path: path.stem)}


def locate(name: str) -> Path:
    """The file of a built-in experiment, or the file `name`."""
    if name in built_in():
        return built_in()[name]
    if not Path(name).is_file():
        close = difflib.get_close_matches(name, built_in(), 1)
        raise UsageProblem(
            f"{name} is neither a built-in experiment nor a file",
            f"did you mean {close[0]}?" if close else f"the built-in ones are: {', '.join(built_in())}",
        )
    return Path(name)


def load(path: Path, *, guest: bool = False, assignments: Sequence[str] = ()) -> Experiment:
    """Later layers win: `based_on`, the top level, `in_guest`, the variant, the sweep, `assignments`."""
    hint = (
        "top-level keys go above the first [table], and the server's under `settings`, in quotes if they "
        "have a dot; docs/lab.md lists the keys, and `ckpttrace lab --show sort` prints an example"
    )
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise Problem(f"{path} is not a TOML file: {error}", hint) from None
    given = reduce(_merge, map(_assignment, assignments), Table())
    where = str(path)
    try:
        whole = msgspec.convert(_merge(document, given), _ExperimentFile)
        inherited = _inherited(whole.based_on)
        _check_variables(path, f"{text} {inherited}", given)
        base, given = _merge(inherited, _recipe_keys(document)), _recipe_keys(given)
        # Variants that differ in a `guest` key would be identical on the host, so they need a guest.
        amendments = (given, whole.sweep, *whole.variants.values())
        guest = guest or _requires_guest(base) or any("guest" in table for table in amendments)
        if guest:
            base = _merge(base, whole.in_guest)
        variants = []
        for point in itertools.product(*_axes(whole.sweep)):
            for name, changes in (whole.variants or {"" if point else path.stem: {}}).items():
                labels = tuple(filter(None, [name, *(label for label, _ in point)]))
                table = reduce(_merge, [changes, *(change for _, change in point), given], base)
                if _validation_error(table) != _validation_error(_merge(base, given)):
                    where = f"{path}, variant {' '.join(labels)}"
                else:
                    where = str(path)
                variants.append(
                    VariantRecipe(labels, _with_absolute_paths(msgspec.convert(table, Recipe), path.parent))
                )
    except (msgspec.ValidationError, ValueError) as error:
        raise Problem(f"{where}: {_explained(str(error))}", hint) from None
    names = [variant.name for variant in variants]
    if len(set(names)) < len(names):
        raise Problem(f"{path}: two variants are called {max(names, key=names.count)!r}", hint)
    return Experiment(path.stem, text, whole.description, whole.remark, whole.repeats, guest, variants)


def _recipe_keys(document: Table) -> Table:
    return {key: value for key, value in document.items() if key not in _ExperimentFile.__struct_fields__}


def _inherited(name: str | None) -> Table:
    """The recipe at the top level of the built-in experiment `name`."""
    if name is None:
        return {}
    if name not in built_in():
        raise ValueError(f"`based_on` must be a built-in experiment: {', '.join(built_in())}")
    document = tomllib.loads(built_in()[name].read_text(encoding="utf-8"))
    return _merge(_inherited(document.get("based_on")), _recipe_keys(document))


def _validation_error(table: Table) -> str | None:
    try:
        msgspec.convert(table, Recipe)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _explained(error: str) -> str:
    """msgspec's message. For an unknown key, it also suggests the nearest one."""
    unknown = re.fullmatch(r"Object contains unknown field `(.*?)`(?: - at `\$\.(.*)`)?", error)
    if not unknown:
        return error.replace("`$.", "`")
    key = ".".join(filter(None, [unknown[2], unknown[1]]))
    if key in _ExperimentFile.__struct_fields__:
        return f"`{key}` is for the whole experiment, and goes at the top of the file"
    known = [*Recipe.__struct_fields__, *_ExperimentFile.__struct_fields__]
    known += [f"disk.{name}" for name in DiskRecipe.__struct_fields__]
    known += [f"guest.{name}" for name in GuestRecipe.__struct_fields__]
    close = difflib.get_close_matches(key, known, 1)
    return f"there is no key `{key}`" + (f"; did you mean `{close[0]}`?" if close else "")


def _check_variables(path: Path, text: str, given: Table) -> None:
    """Refuse `--set variables.NAME` if nothing uses NAME: the runs would be labelled changed, and not be."""
    variables = given.get("variables")
    commands = repr({key: value for key, value in given.items() if key != "variables"})
    for name in variables if isinstance(variables, dict) else ():
        if name not in re.findall(r"\w+", f"{text} {commands}"):
            raise UsageProblem(
                f"{path.stem} has no variable {name!r}", "--show prints the file, with its [variables]"
            )


def _merge(base: Table, changes: Table) -> Table:
    """Tables merge key by key, but a disk model of another `type` replaces the old one whole."""
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        merged[key] = value
        if isinstance(old, dict) and isinstance(value, dict):
            typed = key in ("disk", "wal_disk") and "type" in old and "type" in value
            if not typed or old["type"] == value["type"]:
                merged[key] = _merge(old, value)
    return merged


def _requires_guest(table: Table) -> bool:
    guest = table.get("guest")
    return isinstance(guest, dict) and bool(guest.get("required") or guest.get("setup"))


def _nest(keys: Sequence[str], value: object) -> Table:
    return {keys[0]: _nest(keys[1:], value) if keys[1:] else value}


def _axes(sweep: Table, keys: tuple[str, ...] = ()) -> list[list[tuple[str, Table]]]:
    """For each swept key, the label and the change for each of its values."""
    axes = []
    for key, values in sweep.items():
        if isinstance(values, dict):
            axes += _axes(values, (*keys, key))
        elif isinstance(values, list) and values and not any(isinstance(v, dict | list) for v in values):
            axes.append([(as_text(value), _nest((*keys, key), value)) for value in values])
        else:
            raise ValueError(f"`sweep.{'.'.join((*keys, key))}` must be a list of numbers or strings")
    return axes


def _assignment(text: str) -> Table:
    """`KEY=VALUE` as a line of TOML, in which a string needs no quotes."""
    key, equals, value = text.partition("=")
    if equals:
        for spelling in (value, msgspec.json.encode(value).decode()):
            try:
                return tomllib.loads(f"{key} = {spelling}")
            except tomllib.TOMLDecodeError:
                continue
    raise UsageProblem(f"--set {text} is not KEY=VALUE", "for example: --set settings.shared_buffers=2GB")


def _with_absolute_paths(recipe: Recipe, folder: Path) -> Recipe:
    """Make the recipe's paths absolute. In the file they are relative to its `folder`."""
    files = tuple(str(_file(name, folder)) for name in recipe.files)
    postgres = recipe.postgres
    if not re.fullmatch(r"stock|patched(-[0-9]+)?", postgres):
        postgres = str((folder / postgres).resolve())
    return msgspec.structs.replace(recipe, files=files, postgres=postgres)


def _file(name: str, folder: Path) -> Path:
    """Look beside the experiment, then among the built-in ones, so that a copy of one still works."""
    for file in (folder / name, BUILT_IN / name):
        if file.is_file():
            return file.absolute()
    raise ValueError(f"`files` names {(folder / name).absolute()}, which is not a file")
