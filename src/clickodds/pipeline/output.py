"""Scores as rows to write: one for each input row, in order, beside the columns that are kept."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from clickodds.compiled import Floats, Ints
from clickodds.errors import InputError
from clickodds.features.encoder import Encoded


def aligned(encoded: Encoded, scores: Floats) -> Floats:
    """A score for each input row, given one for each example. NaN where there is none."""
    lines = _all_lines(encoded)
    if len(lines) == len(scores):
        return scores
    spread = np.full(len(lines), np.nan)
    spread[lines.searchsorted(encoded.examples.rows.line)] = scores
    return spread


def scored_rows(encoded: Encoded, keep: Sequence[str], scores: Mapping[str, Floats]) -> pa.RecordBatch:
    if clash := set(keep) & set(scores):
        raise InputError(
            f"{clash.pop()!r} is both kept and the name of the score. Give the score another with --name."
        )
    kept, lines = encoded.kept, _all_lines(encoded)
    if kept and len(lines) > len(encoded.lines):  # a row that could not be split has no cells to keep
        picks = pa.array(encoded.lines.searchsorted(lines), mask=~np.isin(lines, encoded.lines))
        kept = [column.take(picks) for column in kept]
    columns = [pa.array(aligned(encoded, column), from_pandas=True) for column in scores.values()]
    return pa.record_batch([*kept, *columns], names=[*keep, *scores])


def _all_lines(encoded: Encoded) -> Ints:
    return (
        np.union1d(encoded.lines, [bad.line for bad in encoded.rejects]) if encoded.rejects else encoded.lines
    )
