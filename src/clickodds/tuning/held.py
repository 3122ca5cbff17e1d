"""The first rows of a log, read and encoded once and then kept for every pass of the search."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from clickodds.features.crosses import add_crosses, compile_crosses, crossed_sizes
from clickodds.features.encoder import Encoded, Encoder
from clickodds.features.examples import Examples, Features
from clickodds.features.outcomes import Faults
from clickodds.features.trials import transform
from clickodds.logs import Source
from clickodds.model import Reading, Watcher
from clickodds.pipeline.audit import Audit
from clickodds.pipeline.queries import sampled
from clickodds.pipeline.rates import with_fixed_rates
from clickodds.pipeline.reading import Reader, Visit
from clickodds.pipeline.resolve import resolve
from clickodds.pipeline.threads import Workers
from clickodds.signals import allowed_columns, enforce, read_catalogue
from clickodds.spec import Layout, Spec, literal_glob

ROWS, FEATURES = 1_000_000, 32_000_000  # held by default: whichever is reached first
_CROSSED = 1 << 19  # features that are made at once


@dataclass(frozen=True)
class Held:
    """Rows with a weight, and with no crosses yet, so that any spec of the same columns can learn them."""

    pieces: list[Examples]
    whole: bool  # whether the log ends here
    rejected: int

    def __len__(self) -> int:
        return sum(len(piece.rows) for piece in self.pieces)

    def examples(self, spec: Spec, first: int, end: int) -> Iterator[Examples]:
        """Those rows as `spec` encodes them, less any whose crosses it would reject."""
        crosses = compile_crosses(Layout(spec))
        for rows, features in self._between(first, end):
            sizes = crossed_sizes(features, crosses, faults := Faults())
            if faults:
                sound = np.delete(np.arange(len(rows)), list(faults))
                rows, features, sizes = rows.take(sound), features.take(sound), sizes[sound]
            starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _CROSSED, prepend=-1)).tolist()
            for low, high in zip(starts, [*starts[1:], len(rows)], strict=False):
                part = features.between(low, high)
                part = part if crosses is None else add_crosses(part, crosses, sizes[low:high])
                yield Examples(rows.take(np.arange(low, high)), transform(part, spec.trials))

    def query_start(self, row: int) -> int:
        """The first row from this one on that does not continue a query."""
        queries = [rows.query for rows, _ in self._between(row - 1, len(self)) if rows.query is not None]
        changes = np.flatnonzero(np.diff(np.concatenate(queries))) if queries else np.empty(0)
        return row + int(changes[0]) if len(changes) else row

    def _between(self, first: int, end: int) -> Iterator[Examples]:
        for rows, features in self.pieces:
            if (low := max(first, 0)) < (high := min(end, len(rows))):
                yield Examples(rows.take(np.arange(low, high)), features.between(low, high))
            first, end = first - len(rows), end - len(rows)


def hold(
    sources: list[Source], spec: Spec, rows: int | None, how: Reading, watcher: Watcher
) -> tuple[Spec, Spec, Held]:
    """The resolved spec, the same with any other signals of the log that its catalogue allows, and the rows."""
    with Workers(how.threads) as workers:
        reader = how.reader([Visit(source) for source in sources], workers)
        spec = _with_signals(spec, reader, watcher) if spec.catalogue and spec.infers else spec
        start = pool = resolve(spec, reader, watcher.noted)
        for warning in enforce(start):
            watcher.noted(warning)
        if start.catalogue and not mixes_columns(start):
            wide = resolve(_with_signals(start, reader, Watcher()), reader, Watcher().noted)
            formats = {name: format for name in wide.features if (format := wide.format_of(name))}
            pool = replace(start, features=start.features | wide.features, time_formats=formats)
        watcher.resolved(pool)

        empty = Spec()
        bare = replace(pool, crosses=(), cross_only=(), variants={}, slices=())
        bare = replace(bare, trials=empty.trials, calibration=empty.calibration)
        pieces = reader.pieces(Encoder(bare, labelled=True), sample=bare.subsample < 1)
        pieces = Audit(bare, watcher.rejected, learning=True).watch(pieces, hold=False)
        pieces = sampled(bare, pieces, None) if bare.subsample < 1 else pieces
        encoded = (piece.encoded for piece in pieces if piece.encoded)
        return start, pool, _first(encoded, rows or ROWS, 2**62 if rows else FEATURES)


def mixes_columns(spec: Spec) -> bool:
    """Whether a row's features depend on each other, so that a variant cannot leave some out."""
    return bool(spec.trials.hash_bits or spec.trials.normalize)


def _with_signals(spec: Spec, reader: Reader, watcher: Watcher) -> Spec:
    """`spec` with the log's other columns that its catalogue allows, each of the kind that it has there."""
    assert spec.catalogue
    found = resolve(with_fixed_rates(replace(spec, infer=True)), reader, watcher.noted)
    new = {name: kind for name, kind in found.features.items() if name not in spec.features}
    catalogue, features = read_catalogue(spec.catalogue), {}
    for name in allowed_columns(spec, new):
        signal, is_namespace = catalogue.of_column(name), new[name] == "list"
        features[name] = new[name] if is_namespace or signal is None else signal.kind
    barred = [name for name in new if name not in features]
    if barred:
        watcher.noted(f"The catalogue does not allow {', '.join(map(repr, barred))}.")
    return replace(
        found,
        features=features | spec.features,
        infer=False,
        ignore=(*found.ignore, *map(literal_glob, barred)),
        learner=spec.learner,
        slices=spec.slices,
        variants=spec.variants,
    )


def _first(pieces: Iterable[Encoded], rows_left: int, features_left: int) -> Held:
    held, rejected = [], 0
    for encoded in pieces:
        piece, rejected = encoded.examples, rejected + len(encoded.rejects)
        rows, features = piece if piece.rows.weight.all() else piece.take(np.flatnonzero(piece.rows.weight))
        offsets = features.offsets - (start := features.offsets[0])
        count = min(rows_left, int(offsets.searchsorted(features_left, "right")) - 1)
        arrays = (array[start : start + offsets[count]].copy() for array in features[1:])  # with no slack
        kept = with_fields(rows, time=None).take(np.arange(count))
        held.append(Examples(kept, Features(offsets[: count + 1], *arrays)))
        if count < len(rows):
            return Held(held, whole=False, rejected=rejected)
        rows_left, features_left = rows_left - count, features_left - offsets[count]
    return Held(held, whole=True, rejected=rejected)
