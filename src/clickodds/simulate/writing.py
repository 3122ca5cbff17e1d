"""Saving a simulated log."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from clickodds.errors import InputError
from clickodds.files import replacing
from clickodds.logs import open_writer
from clickodds.logs.sources import read_suffixes


def write(batches: Iterable[pa.RecordBatch], path: str | Path) -> None:
    """Write the format that the suffix names: csv, tsv, parquet, arrow, jsonl, vw, libsvm or libffm.

    Text may be compressed, as in `clicks.vw.gz` or `clicks.csv.zst`. The file appears only once it is whole.
    """
    from clickodds.simulate.sparse_text import DIALECTS

    path = Path(path)
    format, codec = read_suffixes(path.name)
    if format not in DIALECTS:
        with open_writer(path) as writer:
            for batch in batches:
                writer.write(batch)
        return
    try:
        with replacing(path, durable=False) as draft, draft.open("wb") as file:
            for batch in batches:
                _, offsets, text = DIALECTS[format](batch).buffers()
                text = text[: np.frombuffer(offsets, np.int32)[len(batch)]]
                file.write(pa.Codec(codec, 3).compress(text) if codec else text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
