"""Choosing the columns to report metrics by, where the spec names none."""

import re

import numpy as np

from clickodds.features.times import ISO
from clickodds.pipeline.sample import Sample
from clickodds.spec import Layout, Spec

SLICE_ROWS = 2_000  # are enough to choose from

_SLICES, _MOST_VALUES, _MOST_COLUMNS = 3, 60, 200
_TELLING = re.compile(
    r"(?i)country|region|device|platform|topic|categor|position|pos$|advertiser|publisher|type"
)


def choose_slices(spec: Spec, sample: Sample) -> tuple[str, ...]:
    """A few columns with one value a row and a handful of values: the best known names, then the most even."""
    plain = Spec(
        label=spec.label,
        impressions=spec.impressions,
        assume=spec.assume,
        features=spec.features,
        ignore=spec.ignore,
        time_formats={name: spec.format_of(name) or ISO for name in spec.features},
    )
    keys, columns, rows = [], [], 0
    for _, features in sample.examples(plain):
        taken = min(len(features.offsets) - 1, SLICE_ROWS - rows)
        keys.append(features.keys[: features.offsets[taken]])
        columns.append(features.columns[: features.offsets[taken]])
        if (rows := rows + taken) >= SLICE_ROWS:
            break
    if not rows:
        return ()
    all_keys, all_columns, merit = np.concatenate(keys), np.concatenate(columns), {}
    for number, (name, kind) in enumerate(list(Layout(plain).kinds.items())[:_MOST_COLUMNS], 1):
        if kind == "category" or (kind == "list" and not sample.tables):  # every namespace is a list
            counts = np.unique(all_keys[all_columns == number], return_counts=True)[1]
            if 2 <= len(counts) <= min(_MOST_VALUES, rows / 10) and rows / 2 <= counts.sum() <= rows:
                entropy = -(counts / rows * np.log(counts / rows)).sum()
                merit[name] = bool(_TELLING.search(name)), min(entropy, 2)
    return tuple(sorted(merit, key=merit.__getitem__, reverse=True)[:_SLICES])
