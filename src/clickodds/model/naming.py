"""Telling models from logs in a list of paths, and giving the models short names."""

from collections.abc import Sequence
from pathlib import Path

from clickodds.errors import InputError
from clickodds.store import MODEL_FILE


def split_models(paths: Sequence[str], *, any_models: bool) -> tuple[list[str], list[str]]:
    """Models come first: runs' folders and files named .odds. With `any_models`, the first path is one."""
    count = int(any_models)
    while count < len(paths) and (paths[count].endswith(".odds") or Path(paths[count], MODEL_FILE).is_file()):
        count += 1
    if count == len(paths):
        raise InputError("After the models, name a log of labelled rows to score.")
    return list(paths[:count]), list(paths[count:])


def name_models(paths: Sequence[str]) -> dict[str, str]:
    """By the last part of each path or, where those are alike, by the whole."""
    short = [_short_name(Path(path).resolve()) for path in paths]
    named: dict[str, str] = {}
    for name, path in zip(short, paths, strict=True):
        name = name if short.count(name) == 1 else path
        named[f"{name} ({len(named) + 1})" if name in named else name] = path
    return named


def _short_name(place: Path) -> str:
    """A published version is named as the registry names it, such as ctr@3."""
    place = place.parent if place.name == MODEL_FILE else place
    if place.name.isdecimal() and (place / "version.json").is_file():
        return f"{place.parent.name}@{place.name}"
    return place.name.removesuffix(".odds")
