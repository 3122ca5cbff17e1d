"""Choosing the columns to report metrics by, where the spec names none."""

import re

import numpy as np

from clickodds.compiled import Ints, Keys, brief
from clickodds.features.examples import Features
from clickodds.features.times import ISO
from clickodds.pipeline.sample import Sample
from clickodds.spec import Spec

SLICE_ROWS = 2_000  # are enough to choose from

_SLICES, _MOST_VALUES, _MOST_COLUMNS = 3, 60, 200
_TELLING = re.compile(
    r"(?i)country|region|device|platform|topic|categor|position|pos$|advertiser|publisher|type"
)


def choose_slices(spec: Spec, sample: Sample) -> tuple[str, ...]:
    """A few columns with one value a row and a handful of values: the best known names, then the most even."""
    kinds, rows = spec.kinds, 0
    names = list(kinds)[:_MOST_COLUMNS]
    keys = np.zeros((1 + len(names), _MOST_VALUES + 1), np.uint64)
    counts = np.zeros(keys.shape, np.int64)
    for _, features in sample.first_examples(_plain(spec, sample)):
        taken = min(len(features.offsets) - 1, SLICE_ROWS - rows)
        _count_values(features.between(0, taken), keys, counts)
        if (rows := rows + taken) >= SLICE_ROWS:
            break
    values, total, merit = np.count_nonzero(counts, axis=1), counts.sum(1), {}
    fits = (values >= 2) & (values <= min(_MOST_VALUES, rows / 10)) & (rows / 2 <= total) & (total <= rows)
    for number in fits.nonzero()[0]:
        name = names[number - 1]
        if kinds[name] == "category" or (kinds[name] == "list" and not sample.tables):  # as namespaces are
            shares = counts[number, keys[number, : values[number]].argsort()] / rows
            merit[name] = bool(_TELLING.search(name)), min(-(shares * np.log(shares)).sum(), 2)
    return tuple(sorted(merit, key=merit.__getitem__, reverse=True)[:_SLICES])


def _plain(spec: Spec, sample: Sample) -> Spec:
    """The columns to choose from, and the others that can rule a row out."""
    if not sample.tables:
        return Spec(features=spec.kinds, infer=False)  # as the check for leaks has read them
    numbered = enumerate(spec.kinds.items())
    return Spec(
        label=spec.label,
        impressions=spec.impressions,
        assume=spec.assume,
        features={
            name: kind
            for at, (name, kind) in numbered
            if at < _MOST_COLUMNS or kind != "category" or name in spec.assume
        },
        time_formats={name: spec.format_of(name) or ISO for name in spec.features},
    )


@brief
def _count_values(features: Features, keys: Keys, counts: Ints) -> None:
    """Count by [column, value], until a column has no room for more values."""
    for at in range(features.offsets[0], features.offsets[-1]):
        column, key, value = features.columns[at], features.keys[at], 0
        if column < len(keys) and not counts[column, _MOST_VALUES]:
            while counts[column, value] and keys[column, value] != key:
                value += 1
            keys[column, value] = key
            counts[column, value] += 1
