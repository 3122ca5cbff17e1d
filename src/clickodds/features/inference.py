"""Guessing a column's kind from its first rows. Only spelled values count, never the file's type."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
import pyarrow as pa

from clickodds.compiled import Flags, Floats, Ints, Keys
from clickodds.features import cells
from clickodds.features.columns import Column
from clickodds.features.spelling import show
from clickodds.features.times import CLOCKS, EXCEL, UNITS, time_formats
from clickodds.spec import Kind

type Guess = Kind | Literal["row id", "query id", "nested", "duration", "formatted number"]

_FEW = 32  # distinct whole numbers are best kept apart, even if they are counts
_QUOTED = 300  # values that are looked at as text
_YEAR = 365 * 86_400

# What a name says, once it is in snake case.
_ID_NAME = r"(^|_)(id|uid|uuid|guid|code|zip|zipcode|postcode|postal|hash|key|ip|sku|version)s?$|^id_"
_ROW_ID_NAME = r"^((row|event|impression|imp|log|record|transaction)_?)?(id|uuid|guid)$"
_THING_NAME = (
    r"(^|_)(ad|adgroup|advertiser|app|brand|campaign|category|city|creative|customer|device|domain|item"
    r"|keyword|placement|product|publisher|query|region|seller|session|site|slot|user)(id)?$"
)
_COUNT_NAME = (
    r"(^|_)(n|num|count|cnt|total|sum|per|views|clicks|impressions|price|bid|budget|cost|spend|revenue"
    r"|amount|length|size|bytes|duration|seconds)($|_)"
)
_TIME_NAME = r"time|date|hour|day|stamp|epoch|when|created|updated|(^|_)(ts|dt|at|on)$"

_DURATION = r"^-?\d+ days?,? \+?\d+:\d\d:\d\d"
_PLAIN_NUMBER = r"^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$"
_FORMATTED_NUMBER = (  # $1,234.50  (3.5)  3.5-  −2  12%  1 234,5  4.5 kg
    r"^[-+−(]?([$€£¥₹] ?)?[-−]?(\d+|\d{1,3}([,.'\s]\d{3})+)([.,]\d+)?(\s?[%$€£¥₹]|\s[^\W\d]{1,4})?[-)]?$"
)


class Profile:
    """What the first rows of one column look like."""

    def __init__(self, parts: Sequence[Column], clicked: Flags) -> None:
        """`clicked` is the label of each row of `parts`."""
        self.name, self._parts, self._clicked = parts[0].name, parts, clicked
        self._snake_name = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", self.name).lower()

    def guess(self) -> Guess:
        forms = [part.array.type for part in self._parts]
        if any(pa.types.is_nested(form) for form in forms):
            return "nested" if any(map(_holds_records, forms)) or self._holds_vectors else "list"
        if not self.texts:
            return "category"
        if any(map(pa.types.is_duration, forms)) or self._share(_DURATION) > 0.9:
            return "duration"
        if self._is_time():
            return "time"
        if not self._named(_ID_NAME):
            if self._is_formatted_number():
                return "formatted number"
            if self._numeric and not self._whole:
                return "number"
        if self._share(r"^\[.*\]$|\|") > 0.2 or (
            self._share(r"^\S+[,;]\S+$") > 0.3 and self._distinct > _FEW
        ):
            return "nested" if self._holds_vectors else "list"
        if self._share(r"\S\s+\S") > 0.5 and self._distinct > 100:
            return "words"
        if self._is_count():
            return "number"
        if not self._never_returns():
            return "category"
        return "query id" if self._distinct < 0.9 * len(self._keys) and self.coverage == 1 else "row id"

    @cached_property
    def time_formats(self) -> list[str]:
        return time_formats(self.texts)

    def doubt_about_times(self) -> str | None:
        """A clause that says why no one format can be taken for these values, if none can."""
        if not self.texts or len(formats := self.time_formats) == 1:
            return None
        doubt = f"could be {' or '.join(map(repr, formats))}" if formats else "are in no format that is known"
        return f"times in {self.name!r}, such as {self.texts[0]!r}, {doubt}"

    def oddest(self) -> str:
        """A value to quote to show why the column is not plain numbers."""
        return max(self.texts, key=lambda text: len(re.sub(r"\d", "", text)))

    @property
    def coverage(self) -> float:
        return float(self.present.mean())

    @cached_property
    def present(self) -> Flags:
        if any(pa.types.is_nested(part.array.type) for part in self._parts):
            return np.concatenate([part.array.is_valid().to_numpy(False) for part in self._parts])
        return np.not_equal(self._all_keys, self._parts[0].missing_key)

    def _named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._snake_name))

    def _is_time(self) -> bool:
        """Plain numbers that could be times need more: a telling name, an order, or a narrow span of epochs."""
        if self.time_formats and self.time_formats[0] in CLOCKS:  # or durations, which keep to a few hours
            return self._distinct > _FEW and len({text.partition(":")[0] for text in self.texts}) > 6
        if not self.time_formats or not self._numeric:
            return bool(self.time_formats)
        if self._named(_ID_NAME) or self._named(_THING_NAME) or self._named(_COUNT_NAME):
            return False
        if self._named(_TIME_NAME) or self.time_formats == [EXCEL]:
            return self._named(_TIME_NAME)
        unit = UNITS.get(self.time_formats[0])
        return self._rising or bool(unit and self._distinct > _FEW and np.ptp(self._known) < unit * _YEAR)

    def _is_formatted_number(self) -> bool:
        """As categories, these would each be a feature of its own, and 1.234 in German is not near 1."""
        return self._distinct > _FEW and self._share(_FORMATTED_NUMBER) >= 0.95 and not self._numeric

    @property
    def _holds_vectors(self) -> bool:
        return self._share(r"^\[\s*-?\d+\.\d{3}") > 0.5

    def _never_returns(self) -> bool:
        """Whether no value comes back once it has passed, so that nothing learned about one would be used."""
        fewest = max(20 if self._named(_ID_NAME) else 100, len(self._keys) / 100)
        leeway = 0.95 if self._named(_ROW_ID_NAME) else 0.999  # logs repeat a row now and then
        return self._distinct >= max(fewest, leeway * self._runs)

    def _is_count(self) -> bool:
        """Nearby counts act alike and are about as common as each other. Nearby ids need be neither."""
        if not self._numeric or self._distinct <= _FEW or self._named(_ID_NAME) or self._share(r"^0\d"):
            return False
        if self._named(_COUNT_NAME):
            return True
        low, lower, middle, upper, high = np.quantile(self._known, [0.05, 0.25, 0.5, 0.75, 0.95])
        if self._named(_THING_NAME) or self._rising or abs(middle) >= 1e9 or self._lift_of_exact_values() > 3:
            return False
        skewed = bool(high - middle > 1.5 * (middle - low))
        values, _, counts = self._values
        if counts.max() < 5:  # ids that are drawn at random lie evenly: half of them in half of the range
            return skewed or bool(upper - lower < 0.48 * (high - low))
        common = np.argsort(-counts, kind="stable")[:20]
        frequency = dict(zip(values.tolist(), counts.tolist(), strict=True))
        beside = [max(frequency.get(values[i] + step, 0) for step in (-1, 1)) / counts[i] for i in common]
        return skewed and bool(np.median(beside) > 0.4)

    def _lift_of_exact_values(self) -> float:
        """In standard deviations: how much more rows of one value click alike than rows of one bucket."""
        values, value, _ = self._values
        cells.hash_buckets(np.uint64(0), values, keys := np.empty(len(values), np.uint64))
        bucket = np.unique(keys, return_inverse=True)[1][value]
        clicked = self._clicked[np.isfinite(self._numbers)]
        rate = (np.bincount(bucket, clicked) / np.bincount(bucket))[bucket]

        def over_pairs(terms: Floats) -> float:
            return float((np.bincount(value, terms) ** 2).sum() - (terms**2).sum())

        return float(over_pairs(clicked - rate) / np.sqrt(2 * abs(over_pairs(rate * (1 - rate))) + 1e-9))

    def _share(self, pattern: str) -> float:
        counts = self._text_counts
        return sum(compress(counts.values(), map(re.compile(pattern).search, counts))) / max(
            len(self.texts), 1
        )

    @cached_property
    def _text_counts(self) -> Counter[str]:
        return Counter(self.texts)

    @cached_property
    def _all_keys(self) -> Keys:
        # Only their equality matters here, and timestamps would be spelled one by one.
        parts = [
            part.like(part.array.cast(pa.int64())) if pa.types.is_timestamp(part.array.type) else part
            for part in self._parts
        ]
        return np.concatenate([part.categories() for part in parts])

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
    def _values(self) -> tuple[Floats, Ints, Ints]:
        """The distinct numbers, which of them each known number is, and how often each is seen."""
        values, counts = np.unique(self._known, return_counts=True)
        return values, values.searchsorted(self._known), counts

    @cached_property
    def _numeric(self) -> bool:
        """A few unreadable cells are bad rows, not a reason to make a feature of every number."""
        if self._share(_PLAIN_NUMBER) <= 0.05:
            return False
        unreadable = float(np.count_nonzero(np.isinf(self._numbers) & self.present))
        unreadable -= self._share(r"(?i)^[-+]?inf(inity)?$") * len(self._keys)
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


def _holds_records(form: pa.DataType) -> bool:
    if pa.types.is_map(form) or not pa.types.is_nested(form):
        return False
    return bool(pa.types.is_struct(form) or pa.types.is_nested(form.value_type))


def kind_of_cell(cell: object) -> Kind:
    """The guess from a single value, which is all that `learn_one` has."""
    if isinstance(cell, list | tuple | set | Mapping | np.ndarray):
        return "list"
    if isinstance(cell, date | np.datetime64):
        return "time"
    return (
        "number" if isinstance(cell, float | np.floating) and np.isfinite(cell) and cell % 1 else "category"
    )
