"""Finding the values that nearly every row has.

Such a feature is a second intercept, and would take as large a share of the click rate. A later row with another
value would lack that share: at a click rate of 5%, its score about doubles. As a baseline it takes none.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import compress

import numpy as np
from msgspec.structs import replace

from clickodds.compiled import Keys
from clickodds.errors import listing
from clickodds.features.columns import Column
from clickodds.features.outcomes import Faults
from clickodds.features.spelling import show
from clickodds.learning.baselines import keys_of
from clickodds.logs import TableBatch
from clickodds.pipeline.sample import Sample
from clickodds.scoring.naming import tokens
from clickodds.spec import Spec, find_column

_GLANCE, _ALIKE = 20, 18  # only a value that so many of the very first rows have is counted in the rest
_FEWEST_ROWS, _NEARLY_ALL = 100, 0.99


def choose_baselines(spec: Spec, sample: Sample, note: Callable[[str], None]) -> Spec:
    """The intercept would be slow to reach the click rate without their help, so it then starts there."""
    kinds, suspects = spec.kinds, defaultdict(list)
    for (name, text), count in Counter(_first_values(spec, sample)).items():
        if count >= _ALIKE and name in kinds:
            suspects[name].append(text)
    if not suspects:
        return spec
    keys = {name: keys_of(name, kinds[name], texts) for name, texts in suspects.items()}
    usual, click_rate = _count(spec, sample, keys)
    found = {name: list(compress(suspects[name], np.isin(keys[name], usual))) for name in keys}
    if not (baseline := {name: texts for name, texts in found.items() if texts}):
        return spec
    named = (f"{name} = {text or '(missing)'}" for name, texts in baseline.items() for text in texts)
    note(f"Nearly every row has {listing(named, 5)}. As a baseline, such a value gets no weight.")
    if spec.start_rate == 0.5 and click_rate:
        spec = replace(spec, start_rate=float(f"{min(click_rate, 0.99):.2g}"))
    return replace(spec, baseline=baseline)


def _count(spec: Spec, sample: Sample, keys: dict[str, Keys]) -> tuple[Keys, float | None]:
    """Which of these columns' keys nearly every row has, and the click rate unless the rows have a base."""
    alone = Spec(
        label=spec.label,
        weight=spec.weight,
        impressions=spec.impressions,
        base=spec.base,
        negatives_kept=spec.negatives_kept,
        assume={name: value for name, value in spec.assume.items() if name in keys},
        features={name: spec.features[name] for name in keys},
    )
    wanted = np.unique(np.concatenate(list(keys.values())))
    counts, total, clicks, weight = np.zeros(len(wanted), np.int64), 0, 0.5, 1.0
    based = False
    for examples in sample.examples(alone):
        rows, features = examples.rows, examples.features
        used = slice(*features.offsets[[0, -1]])
        found = features.keys[used][features.values[used] == 1]  # a real value varies under one key
        places = wanted.searchsorted(found).clip(max=len(wanted) - 1)
        counts += np.bincount(places[wanted[places] == found], minlength=len(wanted))
        total, weight = total + len(rows), weight + rows.weight.sum()
        clicks += (rows.weight * rows.label).sum()
        based |= bool(rows.base.any())
    return wanted[counts >= _NEARLY_ALL * max(total, _FEWEST_ROWS)], None if based else clicks / weight


def _first_values(spec: Spec, sample: Sample) -> Iterator[tuple[str, str]]:
    """Each column or namespace with each of its values, once for each row that has it."""
    for batch in sample.first(_GLANCE):
        if not isinstance(batch, TableBatch):
            for line in batch.padded[: batch.size].tobytes().decode(errors="replace").split("\n"):
                yield from dict.fromkeys(pair for pair in tokens(batch.dialect, line) if pair[1])
            continue
        names = dict.fromkeys(batch.table.schema.names)
        for name, kind in spec.features.items():
            if kind in ("category", "number") and (found := find_column(name, names)):
                column = Column(name, batch.table[found], Faults(), batch.decimal_comma)
                cells = column.numbers().tolist() if kind == "number" else column.objects()
                yield from ((name, show(cell).strip()) for cell in cells)
