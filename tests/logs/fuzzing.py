"""Damaged Parquet pages through the reader, under `tests.guarded`, and beside PyArrow's reading of them.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=FOLDER python -m tests.logs.fuzzing FOLDER CASES SEED

After a failure, the log in the folder is the one at fault.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.guarded import guard_allocations
from tests.logs.drawing import drawn_table, joined

FORMS = [pa.int8(), pa.int32(), pa.int64(), pa.binary(), pa.binary()]
BYTES = [0, 1, 2, 3, 28, 29, 32, 33, 0x15, 0x18, 0x1C, 0x7F, 0x80, 0xFE, 0xFF]


def damaged(draw, log):
    sink, form = pa.BufferOutputStream(), FORMS[draw.integers(len(FORMS))]
    pq.write_table(
        drawn_table(draw, draw.choice([9, 70, 300]), [form]),
        sink,
        compression=draw.choice(["none", "none", "none", "snappy", "gzip"]),
        data_page_version=draw.choice(["1.0", "2.0"]),
        use_dictionary=bool(draw.random() < 0.7),
        dictionary_pagesize_limit=draw.choice([200, 2**20]),
        write_batch_size=50,
        max_rows_per_page=draw.choice([50, 1000]),
    )
    content = bytearray(sink.getvalue())
    pages_end = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for _ in range(draw.integers(1, 3)):
        start = draw.integers(4, pages_end)
        end = min(start + draw.choice([1, 1, 1, 2, 5, 12]), pages_end)
        byte = draw.choice([draw.choice(BYTES), content[start] ^ 1 << draw.integers(8)])
        content[start:end] = [byte] * (end - start)
    log.write_bytes(content)


def main(folder, cases, seed):
    guard = guard_allocations()
    from clickodds import InputError
    from clickodds.logs import parquet, parquet_pages
    from tests.logs.reading import chunks_of

    pa.allocate_buffer = lambda size: pa.py_buffer(guard.empty(size, np.uint8))
    decompressed = parquet_pages._decompressed
    parquet_pages._decompressed = lambda *page: pa.py_buffer(guard.copy(decompressed(*page)))
    parquet_pages._WINDOW_BYTES, parquet_pages._HEADER_BYTES, parquet_pages._WINDOW_PAGES = 500, 20, 2
    parquet._FEWEST_ROWS, parquet.rows_per_batch = 0, lambda columns: 128

    def ours():
        try:
            batches = [chunk.decode().table for chunk in reversed(chunks_of(log))][::-1]
        except InputError:
            return None
        for batch in batches:
            batch.validate(full=True)
        return joined(batches, batches[0].schema)

    def theirs():
        try:
            table = pq.ParquetFile(log).read(use_threads=False)
        except OSError, pa.ArrowException:
            return None
        whole = len(table) == pq.read_metadata(log).num_rows  # it passes over pages of an unknown type
        return joined(table.to_batches(), table.schema) if whole else None

    draw, log, seen = np.random.default_rng(seed), folder / "log.parquet", Counter()
    for _ in range(cases):
        damaged(draw, log)
        tables = []
        for guard.at_end in (True, False):  # what lies in spare memory must not matter
            guard.filler = draw.bytes(3)
            tables.append(ours())
        assert tables[0] == tables[1]
        reference = theirs()
        assert reference is None or tables[0] == reference  # it also refuses damage to statistics
        seen["refused" if tables[0] is None else "read", "refused" if reference is None else "read"] += 1
    for (we, they), count in seen.items():
        print(f"{we}/{they}", count)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
