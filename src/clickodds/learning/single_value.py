"""The single value structure: variants share one FTRL coefficient for each feature.

Each variant predicts from the features that it uses, and so proposes its own step. The mean of the
proposals is taken: z moves by their mean gradient and n by their mean squared gradient.
A row is plain FTRL state and then the feature's column, which says who uses it.
"""

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, kernel
from clickodds.compiled.memory import address_of, poke, signed
from clickodds.compiled.vectors import fill, load, store, total
from clickodds.learning.ftrl import SCRATCH, WIDTH, rates_of, update_features, weigh_features
from clickodds.learning.index import ABSENT
from clickodds.learning.rule import LANES, Lesson, fetch_ahead, sigmoid

_COLUMN_AT = WIDTH


@kernel
def learn_shared(
    state: Bytes,
    lesson: Lesson,
    settings: Floats,
    uses: Floats,
    shares: Floats,
    scratch: Floats,
    work: Floats,
    p: Array,
) -> None:
    """`shares` is `uses` with each column's row scaled to add up to 1. `work` has three long rows."""
    offsets, columns, rates = lesson.features.offsets, lesson.features.columns, rates_of(settings, 0)
    by_feature, squares, by_variant, width = work[0], work[1], work[2], 8 * uses.shape[1]
    for example in range(len(p)):
        start, end = offsets[example], offsets[example + 1]
        fetch_ahead(state, lesson.rows, start, end, offsets[len(p)])
        for i in range(0, end - start, LANES):
            products = weigh_features(
                address_of(state),
                state.shape[1],
                lesson,
                start + i,
                end,
                rates,
                address_of(scratch) + i * SCRATCH,
            )
            store(address_of(by_feature) + 8 * i, products)

        for first in range(0, width, 8 * LANES):
            margins = fill(np.float64, LANES, lesson.base[example])
            for i in range(end - start):
                used = load(np.float64, LANES, address_of(uses) + width * signed(columns[start + i]) + first)
                margins = margins + used * by_feature[i]
            store(address_of(by_variant) + first, margins)
        for variant in range(p.shape[1]):
            p[example, variant] = sigmoid(by_variant[variant])
            by_variant[variant] = lesson.weight[example] * (p[example, variant] - lesson.label[example])

        for i in range(end - start):
            mean = mean_square = fill(np.float64, LANES, 0)
            for first in range(0, width, 8 * LANES):
                errors = load(np.float64, LANES, address_of(by_variant) + first)
                share = load(
                    np.float64, LANES, address_of(shares) + width * signed(columns[start + i]) + first
                )
                mean, mean_square = mean + share * errors, mean_square + share * errors * errors
            by_feature[i], squares[i] = total(mean), total(mean_square)
            row = signed(lesson.rows[start + i])
            if row != ABSENT:
                poke(np.uint16, address_of(state) + state.shape[1] * row + _COLUMN_AT, columns[start + i])
        for i in range(0, end - start, LANES):
            error = load(np.float64, LANES, address_of(by_feature) + 8 * i)
            squared_error = load(np.float64, LANES, address_of(squares) + 8 * i)
            update_features(
                address_of(state),
                state.shape[1],
                error,
                squared_error,
                rates,
                address_of(scratch) + i * SCRATCH,
            )
