"""Saving a simulated log."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from clickodds.files import replacing

_CODECS = {".gz": "gzip", ".zst": "zstd"}


def write(batches: Iterable[pa.RecordBatch], path: str | Path) -> None:
    """Write the format that the suffix names: csv, tsv, parquet, arrow, jsonl, vw, libsvm or libffm.

    Text may be compressed, as in `clicks.vw.gz` or `clicks.csv.zst`. The file appears only once it is whole.
    """
    from clickodds.simulate.sparse_text import LINES_BY_SUFFIX

    path = Path(path)
    codec = _CODECS.get(path.suffix.lower())
    as_lines = LINES_BY_SUFFIX.get(Path(path.stem if codec else path).suffix.lower())
    if as_lines is None:
        from clickodds.logs import open_writer  # type: ignore[attr-defined,unused-ignore]

        with open_writer(path) as writer:
            for batch in batches:
                writer.write(batch)
        return
    with replacing(path, durable=False) as draft, pa.output_stream(draft, compression=codec) as stream:
        for batch in batches:
            _, offsets, text = as_lines(batch).buffers()
            stream.write(text[: np.frombuffer(offsets, np.int32)[len(batch)]])
