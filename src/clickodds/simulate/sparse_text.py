"""Simulated rows as lines of VW, LIBSVM or libffm text.

Floats are real values, a time is its hour, and any other cell is a category. A missing cell is left out.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickodds.errors import InputError
from clickodds.simulate.world import LABEL, TRUTH, scramble

_REQUEST = "request_id"
_SLOTS = 1 << 24  # indices for each column


def vw_lines(batch: pa.RecordBatch) -> pa.Array:
    """A namespace for each column, and the request as the tag."""
    parts = [pc.if_else(pc.equal(batch[LABEL], 1), "1", "-1"), *_request(batch, " '")]
    for name, cells in _features(batch):
        prefix = f" |{name} {name}:" if pa.types.is_floating(cells.type) else f" |{name} "
        parts.append(_join(prefix, _text(cells)))
    return _lines(parts)


def libsvm_lines(batch: pa.RecordBatch) -> pa.Array:
    """Ascending indices, and the request as `qid`."""
    features = (_join(" ", pair) for pair in _indexed(batch))
    return _lines([_text(batch[LABEL]), *_request(batch, " qid:"), *features])


def libffm_lines(batch: pa.RecordBatch) -> pa.Array:
    """A field for each column."""
    features = (_join(f" {field}:", pair) for field, pair in enumerate(_indexed(batch)))
    return _lines([_text(batch[LABEL]), *features])


DIALECTS = {"vw": vw_lines, "libsvm": libsvm_lines, "libffm": libffm_lines}


def _features(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    if TRUTH in batch.schema.names:
        raise InputError(f"In VW, LIBSVM or libffm text, {TRUTH} would be a feature. Write CSV or Parquet.")
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        if name not in (LABEL, _REQUEST):
            yield name, pc.hour(cells) if pa.types.is_timestamp(cells.type) else cells


def _request(batch: pa.RecordBatch, prefix: str) -> list[pa.Array]:
    return [_join(prefix, _text(batch[_REQUEST]))] if _REQUEST in batch.schema.names else []


def _indexed(batch: pa.RecordBatch) -> Iterator[pa.Array]:
    """`index:value` for each column, whose categories are hashed into a range of its own."""
    for number, (_, cells) in enumerate(_features(batch)):
        first = number * _SLOTS + 1
        if pa.types.is_floating(cells.type):
            yield _join(f"{first}:", _text(cells))
        else:
            coded = cells.dictionary_encode()
            yield _join(_text(pc.add(_slots(_text(coded.dictionary)), first)), ":1").take(coded.indices)


def _slots(values: pa.Array) -> pa.Array:
    spelled = values.cast(pa.binary()).to_numpy(zero_copy_only=False).astype(np.bytes_)
    words = -(-spelled.itemsize // 4)
    hashes = np.zeros(len(values), np.uint32)
    for word in spelled.astype(f"S{4 * words}").view(np.uint32).reshape(-1, words).T:
        hashes = np.where(word, scramble("slot", hashes ^ word), hashes)  # padding must not count
    return pa.array(hashes % _SLOTS, pa.int64())


def _text(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string())


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _lines(parts: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "\n", "", null_handling="skip")
