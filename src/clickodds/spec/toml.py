"""Specs from TOML files, keywords and KEY=VALUE settings, and back to TOML."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin, get_type_hints

import msgspec
import tomli_w

from clickodds.errors import SpecError, suggest
from clickodds.spec.checks import check
from clickodds.spec.settings import Spec

type SpecSource = Spec | Mapping[str, Any] | str | os.PathLike[str] | None

_BY_COLUMN = ("features", "assume", "baseline", "time_formats")  # their keys are columns, which may hold dots
_NAME_LISTS = ("ignore", "slices", "cross_only", "drop")
_REMOVE = "none"
_BARE_WORD = re.compile(r"[^\s,\[\]]([^,\[\]]*[^\s,\[\]])?")


class _Names(NamedTuple):
    """The names that a type allows."""

    choices: tuple[str, ...]
    by_key: dict[str, _Names]  # for a table of settings
    for_any_key: _Names | None  # for a table whose keys are the user's


def read_spec(source: SpecSource = None, settings: Iterable[str] = (), **keys: Any) -> Spec:
    """A checked spec from `source`, with top-level `keys` replaced and then KEY=VALUE `settings` applied.

    >>> read_spec(None, ["learner.l1=2"], label="click").learner.l1
    2.0
    """
    tree = as_tree(source) | _plain({key: value for key, value in keys.items() if value is not None})
    for setting in settings:
        _apply(tree, setting)
    _check_names(tree, _names_in(Spec), "")
    _widen(tree)
    _anchor(tree, Path())
    try:
        return check(msgspec.convert(tree, Spec))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        problem = problem.replace("`", "").replace("Invalid enum value", 'Expected a number or "auto", got')
        hint = ' Each cross is a list of its own, as in [["topic", "ad"]].' if "crosses" in place else ""
        raise SpecError(f"{place.rstrip('`') or 'The spec'}: {problem}.{hint}") from None


def parse_spec(text: str) -> Spec:
    return read_spec(tomllib.loads(text))


def write_spec(spec: Spec) -> str:
    return tomli_w.dumps(as_tree(spec))


def as_tree(source: SpecSource) -> dict[str, Any]:
    """The keys that a spec sets, as nested dicts."""
    if source is None or isinstance(source, Spec | Mapping):
        return _plain(source or {})
    return _anchor(read_toml(source, "spec"), Path(source).parent)


def read_toml(path: str | os.PathLike[str], what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SpecError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SpecError(f"{path} is not TOML in UTF-8: {error}.") from None
    except RecursionError:
        raise SpecError(f"{path} is nested too deeply to be a {what}.") from None


def _anchor(tree: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A model is published and checked from other folders than the one that it was trained in."""
    if (catalogue := tree.get("catalogue")) and isinstance(catalogue, str):
        tree["catalogue"] = os.path.normpath((folder / catalogue).absolute())
    return tree


def _plain(value: Any) -> dict[str, Any]:
    def unwrap(scalar: Any) -> Any:
        return scalar.tolist() if hasattr(scalar, "tolist") else str(scalar)

    tree: dict[str, Any] = msgspec.to_builtins(value, enc_hook=unwrap)
    return tree


def _apply(tree: dict[str, Any], setting: str) -> None:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not key:
        raise SpecError(f"A setting is KEY=VALUE, such as learner.l1=2, not {setting!r}.")
    value = _value(text)
    *tables, name = key.split(".", 1 if key.partition(".")[0] in _BY_COLUMN else -1)
    name = name.strip('"')
    if name in _NAME_LISTS and value == text and not set(tables) & set(_BY_COLUMN):  # bare words, as in a,b
        value = [word.strip() for word in text.split(",")]
    _widen(tree)
    if tables == ["features"] and not tree.get("features"):
        tree.setdefault("infer", True)  # this corrects one guess, and does not end the guessing
    if tables == ["features"] and value == _REMOVE:
        tree.get("features", {}).pop(name, None)
        tree["ignore"] = [*tree.get("ignore", ()), name]
        return
    for table in tables:
        tree = tree.setdefault(table, {})
        if not isinstance(tree, dict):
            raise SpecError(f"{key}: {table} is a single setting, not a table.")
    tree[name] = value


def _value(text: str) -> Any:
    """A TOML value in which a bare word is a string, also inside a list: shells eat quotes."""
    quoted = _BARE_WORD.sub(lambda word: json.dumps(word[0]), text) if text.startswith("[") else text
    for attempt in (text, quoted):
        with suppress(tomllib.TOMLDecodeError):
            if not _has_time(value := tomllib.loads(f"value = {attempt}")["value"]):
                return value
    return float(text) if re.fullmatch(r"-?(\.\d+|\d+\.)", text) else text


def _has_time(value: Any) -> bool:
    """TOML would respell it, as 12:30 to 12:30:00, and a cell is matched by its text."""
    return any(map(_has_time, value)) if isinstance(value, list) else isinstance(value, date | time)


def _widen(tree: dict[str, Any]) -> None:
    """One name stands for a list of one, and None for a missing cell, which TOML cannot say."""
    variants, assumed = tree.get("variants"), tree.get("assume")
    for table in (tree, *(variants.values() if isinstance(variants, dict) else ())):
        if isinstance(table, dict):
            table |= {key: [table[key]] for key in _NAME_LISTS if isinstance(table.get(key), str)}
    if isinstance(assumed, dict):
        assumed |= {column: "" for column, value in assumed.items() if value is None}


def _check_names(value: Any, names: _Names, place: str) -> None:
    """Name an unknown key or choice with the nearest known one, which msgspec's own message lacks."""
    choices, by_key, for_any_key = names
    if choices and value not in choices:
        raise SpecError(f"{place} cannot be {value!r}.{suggest(str(value), choices)}")
    if isinstance(value, dict) and (by_key or for_any_key):
        for name, inner in value.items():
            path = f"{place}.{name}" if place else name
            if by_key and name not in by_key:
                raise SpecError(f"Unknown key {path!r}.{_misplaced(name) or suggest(name, by_key)}")
            _check_names(inner, for_any_key or by_key[name], path)


@cache
def _names_in(expected: Any) -> _Names:
    if isinstance(expected, TypeAliasType):
        return _names_in(expected.__value__)
    if isinstance(expected, type) and issubclass(expected, msgspec.Struct):
        hints = get_type_hints(expected)
        return _Names((), {name: _names_in(hints[name]) for name in expected.__struct_fields__}, None)
    origin, arguments = get_origin(expected), get_args(expected)
    return _Names(
        arguments if origin is Literal else (), {}, _names_in(arguments[1]) if origin is dict else None
    )


def _misplaced(name: str) -> str:
    """A hint for a key that belongs in another table, or above them all."""
    top = msgspec.structs.asdict(Spec())
    if name in top:
        return f" {name!r} belongs at the top, before any [table]."
    homes = [key for key, table in top.items() if name in getattr(table, "__struct_fields__", ())]
    return f" Did you mean '{homes[0]}.{name}'?" if homes else ""
