"""Reword msgspec's complaints about an experiment file for the person who wrote it."""

import difflib
import re
from collections.abc import Iterable

from ckpttrace.lab.recipe import DiskRecipe, GuestRecipe, Recipe

_KEYS = {"disk": DiskRecipe.__struct_fields__, "guest": GuestRecipe.__struct_fields__}
_TYPES = {
    "str": "a string in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}
_NAMES = {
    "variables": "may hold only lower-case letters, digits and _",
    "variants": "may hold no comma",
}


def explain(complaint: str, outline_keys: Iterable[str]) -> str:
    """`outline_keys` are those that a file has beside a recipe's. An unforeseen complaint is kept."""
    what, _, where = complaint.replace("`$.", "`").partition(" - at ")
    key = where.split("`")[-2] if where else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", what):
        known = _KEYS.get(key, ()) if key else (*Recipe.__struct_fields__, *outline_keys)
        return _unknown(f"{key}." * bool(key), unknown[1], list(known))
    if missing := re.fullmatch(r"Object missing required field `(.*)`", what):
        return f"`{f'{key}.' * bool(key)}{missing[1]}` is missing; top-level keys go above the first [table]"
    if where.startswith("`key` in"):
        return f"the names in `{key}` {_NAMES.get(key, 'may hold only letters, digits, _ and dots')}"
    if key == "skip":
        return '`skip` must be a number of seconds, or "to-first-checkpoint"'
    if key.endswith("settings[...]") and what.endswith("got `object`"):
        return f'a name with a dot in `{key[:-5]}` needs quotes, as in "auto_explain.log_analyze" = true'
    if wrong := re.fullmatch(r"Expected `([a-z |]+)`, got `(\w+)`", what):
        wanted = " or ".join(_TYPES.get(name, name) for name in wrong[1].split(" | ") if name != "null")
        return f"`{key}` must be {wanted}"
    return f"`{key}`: {what}" if key else what


def _unknown(table: str, name: str, known: list[str]) -> str:
    if name in known:
        return f"`{name}` is for the whole experiment, and goes at the top of the file"
    close = difflib.get_close_matches(name, known, 1)
    if close:
        return f"there is no key `{table}{name}`; did you mean `{table}{close[0]}`?"
    return f"there is no key `{table}{name}`" + ("" if table else "; the server's go under `settings`")
