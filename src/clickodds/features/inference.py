"""Guessing a column's kind from its first rows. Only spelled values count, never the file's type."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from clickodds.compiled import Flags, Floats, Keys
from clickodds.features import cells
from clickodds.features.columns import Column
from clickodds.features.spelling import show
from clickodds.features.times import time_formats
from clickodds.spec import Kind

Guess: TypeAlias = Kind | Literal["row id", "query id", "nested"]

_FEW = 32  # distinct whole numbers are best kept apart, even if they are counts
_QUOTED = 300  # values that are looked at as text
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|code|zip|hash|key|ip)s?$|^id[\W_])|[a-z]I[dD]$")
_TIME_NAME = re.compile(r"(?i)time|date|hour|day|stamp|epoch|when|(^|[\W_])(ts|dt|at)$")
_COUNT_NAME = re.compile(
    r"(?i)(^|[\W_])(n|num|count|cnt|total|views|clicks|price|bid|amount|length|size|seconds)($|[\W_])"
)


class Profile:
    """What the first rows of one column look like."""

    def __init__(self, parts: Sequence[Column], clicked: Flags) -> None:
        """`clicked` is the label of each row of `parts`."""
        self.name, self._parts, self._clicked = parts[0].name, parts, clicked

    def guess(self) -> Guess:
        forms = [part.array.type for part in self._parts]
        if any(pa.types.is_nested(form) for form in forms):
            return "nested" if any(pa.types.is_struct(form) for form in forms) else "list"
        if not self.texts:
            return "category"
        if self.time_formats and (_TIME_NAME.search(self.name) or not self._numeric or self._rising):
            return "time"
        if self._numeric and not self._whole:
            return "number"
        if self._share(r"^\[.*\]$|\|") > 0.2:
            return "list"
        if self._share(r"\S\s+\S") > 0.5 and self._distinct > 100:
            return "words"
        named_id = bool(_ID_NAME.search(self.name))
        amount = (
            self._numeric
            and not named_id
            and not self._share(r"^0\d")
            and np.median(np.abs(self._known)) < 1e9
        )
        if self._runs * 0.999 <= self._distinct >= max(20 if named_id else 100, len(self._keys) / 100):
            # No value comes back once it has passed, so nothing learned about one would be used.
            if amount and not self._rising and self._distinct > 0.9 * len(self._keys):
                return "number"
            return "query id" if self._distinct < 0.9 * len(self._keys) and self.coverage == 1 else "row id"
        return "number" if amount and self._distinct > _FEW and self._is_count() else "category"

    @cached_property
    def time_formats(self) -> list[str]:
        return time_formats(self.texts)

    @property
    def coverage(self) -> float:
        return float(self.present.mean())

    @cached_property
    def present(self) -> Flags:
        return np.not_equal(self._all_keys, self._parts[0].missing_key)

    def _is_count(self) -> bool:
        """Nearby counts act alike and are about as common as each other. Nearby ids need be neither."""
        if self._lift_of_exact_values() > 3:
            return False
        values, counts = np.unique(self._known, return_counts=True)
        if _COUNT_NAME.search(self.name) or counts.max() < 5:
            return True
        common = np.argsort(-counts, kind="stable")[:20]
        frequency = dict(zip(values.tolist(), counts.tolist(), strict=True))
        beside = [max(frequency.get(values[i] + step, 0) for step in (-1, 1)) / counts[i] for i in common]
        low, middle, high = np.quantile(self._known, [0.05, 0.5, 0.95])
        return bool(np.median(beside) > 0.4 and high - middle > 1.5 * (middle - low))

    def _lift_of_exact_values(self) -> float:
        """In standard deviations: how much more rows of one value click alike than rows of one bucket."""
        keys = np.empty(len(self._known), np.uint64)
        cells.hash_buckets(np.uint64(0), self._known, keys)
        bucket, value = (np.unique(array, return_inverse=True)[1] for array in (keys, self._known))
        clicked = self._clicked[np.isfinite(self._numbers)]
        rate = (np.bincount(bucket, clicked) / np.bincount(bucket))[bucket]

        def over_pairs(terms: Floats) -> float:
            return float((np.bincount(value, terms) ** 2).sum() - (terms**2).sum())

        return float(over_pairs(clicked - rate) / np.sqrt(2 * abs(over_pairs(rate * (1 - rate))) + 1e-9))

    def _share(self, pattern: str) -> float:
        return sum(bool(re.search(pattern, text)) for text in self.texts) / len(self.texts)

    @cached_property
    def _all_keys(self) -> Keys:
        return np.concatenate([part.categories() for part in self._parts])

    @cached_property
    def _keys(self) -> Keys:
        return self._all_keys[self.present]

    @cached_property
    def _distinct(self) -> int:
        return int(np.count_nonzero(np.diff(np.sort(self._keys)))) + 1

    @property
    def _runs(self) -> int:
        return int(np.count_nonzero(np.diff(self._keys))) + 1

    @cached_property
    def _numbers(self) -> Floats:
        return np.concatenate([part.numbers() for part in self._parts])

    @cached_property
    def _known(self) -> Floats:
        return self._numbers[np.isfinite(self._numbers)]

    @cached_property
    def _numeric(self) -> bool:
        """A few unreadable cells are bad rows, not a reason to make a feature of every number."""
        if not self._share(r"^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$") > 0.05:
            return False
        unreadable = np.count_nonzero(np.isinf(self._numbers))
        return bool(len(self._known) and unreadable <= (0.01 if self._whole else 0.1) * len(self._known))

    @cached_property
    def _whole(self) -> bool:
        return bool((self._known == np.floor(self._known)).all())

    @property
    def _rising(self) -> bool:
        steps = np.diff(self._known)
        return bool(np.count_nonzero(steps > 0) > 20 * np.count_nonzero(steps < 0))

    @cached_property
    def texts(self) -> list[str]:
        """Evenly spaced values that are not missing."""
        rows = np.flatnonzero(self.present)
        rows, texts = rows[:: max(1, len(rows) // _QUOTED)], []
        for part in self._parts:
            own, rows = rows[rows < len(part.array)], rows[rows >= len(part.array)] - len(part.array)
            texts += [show(cell).strip() for cell in part.objects(own)]
        return texts


def kind_of_cell(cell: object) -> Kind:
    """The guess from a single value, which is all that `learn_one` has."""
    if isinstance(cell, list | tuple | set | dict | np.ndarray):
        return "list"
    if isinstance(cell, date | np.datetime64):
        return "time"
    return (
        "number" if isinstance(cell, float | np.floating) and np.isfinite(cell) and cell % 1 else "category"
    )
