"""Columns that give the label away, such as a click time that only clicked rows have.

No honest signal tells clicked rows from the rest by itself, so a few one-column rules are tried. A glance at some
of the first rows clears nearly every column, and only a suspect is tried on them all.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clickodds.compiled import Flags
from clickodds.features.texts import TAG
from clickodds.pipeline.leak_cells import tested_cells
from clickodds.pipeline.leak_rules import PRESENT, RULES, UNUSUAL, Cells, try_rules
from clickodds.pipeline.sample import SAMPLE_ROWS, Sample
from clickodds.spec import Spec, find_column, literal_glob

LEAK_ROWS = 20_000  # to look at, where nothing else needs a sample
PROOF = 50  # clicks that a column must separate to be left out

_SUSPECTED = "seems to give the label away"
_MAY_MARK_SOME = np.array([rule in (PRESENT, UNUSUAL) for rule in range(len(RULES))])


class Leak(NamedTuple):
    how: str
    clicks: int  # that it separates


class _Look(NamedTuple):
    rows: int  # of each label
    columns: int  # of a table, at once
    almost_all: float
    # A column may mark only a part of the clicks, as a conversion does. So may a strong signal in a log with
    # few unclicked rows kept, so this takes more purity.
    some_clicks: int
    only_clicks: float


_GLANCE, _CLOSE = _Look(400, 64, 0.85, 2, 0.85), _Look(SAMPLE_ROWS, 1, 0.95, 20, 0.99)


def screen_leaks(spec: Spec, sample: Sample, offered: Sequence[str], note: Callable[[str], None]) -> Spec:
    """Name each column that gives the label away. If it was only inferred, and there is proof, leave it out."""
    known = dict.fromkeys(offered)
    taken = {find_column(name, known) for name in (TAG, *spec.roles.values(), *spec.features)}
    inferred = [name for name in offered if name not in taken] if spec.infers else []
    columns = [name for name in (*spec.features, *inferred) if not spec.ignores(name)]
    for name, leak in find_leaks(spec, sample, columns).items():
        alone = not sample.tables and len(columns) == 1  # as in LIBSVM, it holds the honest features too
        if name in inferred and leak.clicks >= PROOF and not alone:
            note(
                f"{name!r} is left out, since it gives the label away: {leak.how}. "
                f"If it is truly known before the click, give it a kind with --set features.{name}=KIND."
            )
            spec = replace(spec, ignore=(*spec.ignore, literal_glob(name)))
        else:
            note(
                f"{name!r} {_SUSPECTED}: {leak.how}. If it is known only after the click, these "
                f"metrics are false and the model will fail in use: leave it out with --set features.{name}=none."
            )
    return spec


def standing_warnings(spec: Spec, notes: Sequence[str]) -> list[str]:
    """Those of a run's notes that name a leak which its model still reads."""
    starts = tuple(f"{name!r} {_SUSPECTED}" for name in spec.kinds)
    return [note for note in notes if note.startswith(starts)]


def find_leaks(spec: Spec, sample: Sample, columns: Sequence[str]) -> dict[str, Leak]:
    leaks: dict[str, Leak] = {}
    for look in (_GLANCE, _CLOSE):
        if columns:
            groups = tested_cells(sample, spec.label or "", columns, look.rows, look.columns)
            leaks = {name: leak for group in groups for name, leak in _leaks_in(*group, look)}
            columns = list(leaks)
    return leaks


def _leaks_in(names: Sequence[str], cells: Cells, clicked: Flags, look: _Look) -> Iterator[tuple[str, Leak]]:
    flagged, bounds = try_rules(cells, clicked, look.almost_all)
    clicks = int(np.count_nonzero(clicked))
    others, misses, hits = len(clicked) - clicks, flagged[..., 0], flagged[..., 1]
    purity = hits / np.maximum(hits + misses, 1)
    whole = np.minimum(purity, np.minimum(hits / clicks, 1 - misses / others)) >= look.almost_all
    part = (hits >= look.some_clicks) & (purity >= look.only_clicks) & (clicks < 2 * others)
    separated = hits * (whole | (part & _MAY_MARK_SOME))
    for column in separated.any(1).nonzero()[0]:
        rule = separated[column].argmax()
        missed, hit = flagged[column, rule].tolist()
        counts = f"{hit:,} of {clicks:,} clicked rows and {missed:,} of {others:,} others"
        yield names[column], Leak(f"it {RULES[rule].format(*bounds[column])} on {counts}", hit)
