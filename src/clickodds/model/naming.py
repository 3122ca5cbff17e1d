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
    places = [Path(path).resolve() for path in paths]
    short = [
        place.parent.name if place.name == MODEL_FILE else place.name.removesuffix(".odds")
        for place in places
    ]
    named: dict[str, str] = {}
    for name, path in zip(short, paths, strict=True):
        name = name if short.count(name) == 1 else path
        named[f"{name} ({len(named) + 1})" if name in named else name] = path
    return named
