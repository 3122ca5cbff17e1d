"""Which pairs of columns are worth a real trial as a cross, at a few nanoseconds for a pair and a row.

A cross helps if the model's errors in one of its cells go on as they began. So each cell keeps the sums G
and H of the gradients and curvatures so far, and bets δ = G/(H + prior) on the next row's gradient g. Then
z = Σδg/√Σ(δg)² is about standard normal where there is nothing to find, and z²/2 is the loss to be gained.
Where the pairs are many, all get a few rows and only the best get more.
"""

from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clickodds.compiled import Array, Floats, Ints, kernel
from clickodds.features.examples import Features
from clickodds.features.numbers import MAX_VALUE
from clickodds.spec import Layout, Variant
from clickodds.spec.layout import Members
from clickodds.tuning.judge import Judge
from clickodds.tuning.picks import members_of

MOST_COLUMNS = 500  # that are paired
MOST_MEMBERS = 3
_MEAN_SIZE, _LARGEST_SIZE = 256, 2_500  # features that one cross may add to a row
_WORK = 300_000_000  # cells visited in a round
_FEWEST_ROWS = 8_000
_FINALISTS = 64
_LUCK = 0.05  # the chance that any pair with nothing to gain passes, since its trial will reuse these rows
_OWED = 1.25  # a pair must gain this many times what either column gains alone
_PRIOR = 5.0
_MOST_CELLS = 20_000_000  # rows × columns
_CELL_BITS = 16


class _ByColumn(NamedTuple):
    """Column c of row r is at `starts[c, r]:starts[c, r + 1]`. Column 0 is the intercept."""

    starts: Ints
    codes: Array  # uint32
    values: Array  # float32
    gradient: Floats  # by row
    curvature: Floats


def promising_crosses(judge: Judge, model: Variant, columns: Set[str], threads: int) -> list[Members]:
    """Crosses of `columns`, or of one with a cross that `model` has, that might help it. The best first."""
    layout = Layout(judge.spec_of([model]))
    usable = [columns >= set(own) for own in members_of(layout)]
    members = list(compress(members_of(layout), usable))
    table = _by_column(judge, model, np.where(usable, np.cumsum(usable) - 1, -1))

    crosses: dict[Members, tuple[int, int]] = {}
    for a, b in _affordable(table, 1 + np.column_stack(np.triu_indices(len(members) - 1))).tolist():
        cross = tuple(sorted(members[a] + members[b]))
        if len(cross) == 2 or len(cross) == len(set(cross)) <= MOST_MEMBERS:
            crosses.setdefault(cross, (a, b))
    fresh = [cross for cross in crosses if cross not in layout.crosses]
    return [fresh[at] for at in _race(table, np.array([crosses[cross] for cross in fresh]), threads)]


def _race(table: _ByColumn, pairs: Ints, threads: int) -> Ints:
    """The places in `pairs` of those that show a gain, the best first."""
    rows, left = len(table.gradient), np.arange(len(pairs))
    mean_sizes = (table.starts[:, -1] - table.starts[:, 0]) / rows
    alone = np.column_stack([np.zeros(len(mean_sizes), np.int64), np.arange(len(mean_sizes))])
    while len(left):
        work = np.maximum(mean_sizes[pairs[left]].prod(axis=1), 1).sum()
        count = rows if len(left) <= _FINALISTS else max(int(_WORK / work), _FEWEST_ROWS)
        # What a pair owes to one of its columns, such as drift, is no reason to cross it.
        owed = _gains(table, alone, count, threads)[pairs[left]].max(axis=1)
        gains = _gains(table, pairs[left], count, threads) - _OWED * owed
        order = np.argsort(-gains, kind="stable")
        if count >= rows:
            least = NormalDist().inv_cdf(_LUCK / max(len(pairs), 10)) ** 2 / 2
            left = left[order[gains[order] > least]]
            break
        left = left[order[: max(len(left) // 6, _FINALISTS)]]
    return left


def _by_column(judge: Judge, model: Variant, places: Ints) -> _ByColumn:
    """The last judged rows, with `model`'s errors. `places` renumbers the columns, and is -1 to skip one."""
    columns, spec = int(places.max()) + 1, replace(judge.spec_of([model]), cross_only=())
    first = max(judge.judged_from, judge.end - _MOST_CELLS // columns)
    pieces = list(judge.held.examples(spec, first, judge.end))
    label = np.concatenate([rows.label for rows, _ in pieces])
    weight = np.concatenate([rows.weight for rows, _ in pieces])
    p = judge.predictions(model)[-len(label) :]

    starts, row = np.zeros((columns, len(p) + 1), np.int64), 0
    for rows, features in pieces:
        _count(features, places, row, starts)
        row += len(rows)
    np.cumsum(starts.ravel(), out=starts.ravel())
    codes, values = np.empty(starts[-1, -1], np.uint32), np.empty(starts[-1, -1], np.float32)
    table = _ByColumn(starts, codes, values, weight * (label - p), weight * p * (1 - p))
    free = starts[:, 0].copy()
    for _, features in pieces:
        _deal(features, places, free, table)
    return table


def _affordable(table: _ByColumn, pairs: Ints) -> Ints:
    """Those that make no row too long or its values too large. A lone feature is not crossed with itself."""
    mean, most = np.array([(sizes.mean(), sizes.max()) for sizes in map(np.diff, table.starts)]).T
    peak = np.array([np.abs(table.values[own[0] : own[-1]]).max(initial=0) for own in table.starts], float)
    same = pairs[:, 0] == pairs[:, 1]
    fits = (mean[pairs].prod(axis=1) / (1 + same) <= _MEAN_SIZE) & (most[pairs].prod(axis=1) <= _LARGEST_SIZE)
    chosen: Ints = pairs[fits & (peak[pairs].prod(axis=1) <= MAX_VALUE) & ~(same & (most[pairs[:, 0]] < 2))]
    return chosen


def _gains(table: _ByColumn, pairs: Ints, rows: int, threads: int) -> Floats:
    """From the last `rows` rows."""

    def gains_of(some: Ints) -> Floats:
        first, z = max(len(table.gradient) - rows, 0), np.empty(len(some))
        _test_pairs(table, some, first, np.empty(2 << _CELL_BITS, np.float32), z)
        gains: Floats = np.maximum(z, 0) ** 2 / 2
        return gains

    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(gains_of, np.array_split(pairs, 16 * threads))))


@kernel
def _count(features: Features, places: Ints, first: int, sizes: Ints) -> None:
    for row in range(len(features.offsets) - 1):
        for i in range(features.offsets[row], features.offsets[row + 1]):
            if places[features.columns[i]] >= 0:
                sizes[places[features.columns[i]], first + row + 1] += 1


@kernel
def _deal(features: Features, places: Ints, free: Ints, table: _ByColumn) -> None:
    for i in range(features.offsets[0], features.offsets[-1]):
        column = places[features.columns[i]]
        if column >= 0:
            table.codes[free[column]] = features.keys[i] >> np.uint64(32)
            table.values[free[column]] = features.values[i]
            free[column] += 1


@kernel
def _test_pairs(table: _ByColumn, pairs: Ints, first: int, cells: Array, z: Floats) -> None:
    """Cells that collide only blur the bets."""
    starts, codes, values, gradient, curvature = table
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        for cell in range(len(cells)):
            cells[cell] = 0
        won = spread = 0.0
        for row in range(np.uint64(first), np.uint64(len(gradient))):
            bet, after = 0.0, row + np.uint64(1)
            for i in range(np.uint64(starts[a, row]), np.uint64(starts[a, after])):
                for j in range(i if a == b else np.uint64(starts[b, row]), np.uint64(starts[b, after])):
                    mixed = np.uint64(codes[i] | np.uint32(1)) * np.uint64(codes[j] | np.uint32(1))
                    at, x = mixed >> np.uint64(24) & np.uint64(len(cells) - 2), values[i] * values[j]
                    bet += x * cells[at] / (cells[at + np.uint64(1)] + _PRIOR)
                    cells[at] += gradient[row] * x
                    cells[at + np.uint64(1)] += curvature[row] * x * x
            won, spread = won + bet * gradient[row], spread + (bet * gradient[row]) ** 2
        z[pair] = won / np.sqrt(spread) if spread else 0.0
