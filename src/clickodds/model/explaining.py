"""Passes that explain the rows of a log, and so keep each batch's text beside its features."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from clickodds.compiled import Keys
from clickodds.errors import InputError
from clickodds.features.columns import Column
from clickodds.features.encoder import Encoded
from clickodds.features.outcomes import Faults
from clickodds.logs import TableBatch
from clickodds.model.passes import Reading, Watcher
from clickodds.pipeline.keeping import KeepingEncoder, batch_of
from clickodds.pipeline.output import aligned
from clickodds.pipeline.reading import Piece, Reader, Visit
from clickodds.pipeline.threads import Workers
from clickodds.scoring import Explanation, Importance, Scorer
from clickodds.scoring.explanation import explain_row
from clickodds.scoring.importance import Leaders
from clickodds.scoring.naming import Namer, Names
from clickodds.spec import Spec, find_column


def importance(
    scorer: Scorer, keys: Keys, data: Any, top: int, reading: Reading, watcher: Watcher
) -> Importance:
    leaders, namer, rejected = Leaders(scorer, keys, top), Namer(scorer.spec), 0
    for piece, encoded in _pieces(scorer.spec, data, reading):
        leaders.add(encoded.examples.features, partial(_names, scorer.spec, namer, piece))
        watcher.rejected(bad := piece.rejected_rows())
        rejected += len(bad)
    if not (found := leaders.importance()).rows:
        raise InputError("There are no rows that can be scored.")
    if rejected:
        watcher.noted(f"{rejected:,} rows could not be scored, and are left out.")
    return found


def explain_nth(scorer: Scorer, data: Any, number: int, reading: Reading) -> Explanation:
    """Rows count from 1, as `predict` writes them."""
    before = 0
    for piece, encoded in _pieces(scorer.spec, data, reading):
        places = aligned(encoded, np.arange(len(encoded.examples.rows), dtype=float))
        if not 0 <= (at := number - 1 - before) < len(places):
            before += len(places)
            continue
        if np.isnan(places[at]):
            bad = piece.rejected_rows()[np.count_nonzero(np.isnan(places[:at]))]
            raise InputError(f"{bad.place} cannot be scored: {bad.cause}.")
        rows, features = encoded.examples.take(np.array([place := int(places[at])]))
        parts = rows.slices[scorer.by].keys if scorer.by else None
        return explain_row(
            scorer, features, rows.base, parts, _names(scorer.spec, Namer(scorer.spec), piece, place)
        )
    raise InputError(f"There is no row {number:,}: they are numbered from 1 to {before:,}.")


def _pieces(spec: Spec, data: Any, reading: Reading) -> Iterator[tuple[Piece, Encoded]]:
    with Workers(reading.threads) as workers:
        reader = Reader(
            [Visit(source) for source in reading.sources(data, spec)], workers, 0, reading.batch_rows
        )
        for piece in reader.pieces(KeepingEncoder(spec, labelled=False)):
            if piece.encoded:
                yield piece, piece.encoded


def _names(spec: Spec, namer: Namer, piece: Piece, row: int) -> Names:
    assert piece.encoded
    batch, line = batch_of(piece), piece.encoded.examples.rows.line[row]
    if not isinstance(batch, TableBatch):
        text = batch.padded[batch.starts[line] : batch.starts[line + 1]].tobytes()
        return namer.of_line(batch.dialect, text.decode(errors="backslashreplace"))
    table, first = batch.table, batch.lines.searchsorted([line])
    found = {name: find_column(name, table.schema.names) for name in spec.kinds}
    return namer.of_cells(
        {
            name: spec.assume.get(name)
            if column is None
            else Column(name, table[column], Faults()).objects(first)[0]
            for name, column in found.items()
        }
    )
