from collections import Counter

import numpy as np
import pytest

from clickodds.pipeline.leak_rules import Cells, try_rules


def flagged_rows(cells, clicked):
    """Each rule as its words say, on (row, key, number) triples."""
    cells = [cell for cell in cells if abs(cell[2]) > 0]
    seen = Counter(key for _, key, _ in cells)
    clicks = Counter(key for row, key, _ in cells if clicked[row])
    usual = min(seen, key=lambda key: (clicks[key] - seen[key], key), default=None)
    telling = [key for key in seen if seen[key] >= 5 and clicks[key] >= 0.85 * seen[key]]
    telling = sorted(telling, key=lambda key: (-seen[key], key))[:8]
    known = [(row, number) for row, _, number in cells if np.isfinite(number)]
    ordered = sorted(number for row, number in known if clicked[row]) or [np.nan]
    present = {row for row, _, _ in cells}
    return [
        present,
        set(range(len(clicked))) - present,
        present - {row for row, key, _ in cells if key == usual},
        {row for row, key, _ in cells if key in telling},
        {row for row, number in known if number >= ordered[len(ordered) // 50]},
        {row for row, number in known if number <= ordered[-1 - len(ordered) // 50]},
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_rules_flag_the_rows_that_their_words_say(seed):
    random = np.random.default_rng(seed)
    clicked, numbers = random.random(300) < 0.4, [0, np.nan, np.inf, *random.normal(size=20)]
    columns = [
        [
            (row, int(key + shift * clicked[row]), random.choice(numbers))
            for row in range(len(clicked))
            for key in random.permutation(values)[: random.integers(most + 1)]
        ]
        for values, most, shift in ((3, 1, 0), (1, 0, 0), (30, 4, 15), (2000, 2, 0), (6, 1, 3))
    ]
    rows, keys, values = zip(*(cell for column in columns for cell in column), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    cells = Cells(starts, np.array(rows, np.int32), np.array(keys, np.uint64), np.array(values))
    assert try_rules(cells, clicked, 0.85)[0].tolist() == [
        [np.bincount(clicked[list(rows)], minlength=2).tolist() for rows in flagged_rows(column, clicked)]
        for column in columns
    ]
