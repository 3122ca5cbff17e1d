"""Columns that Spark, Hive and pandas keep in the names of folders, as in country=US/part-0.parquet."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import pyarrow as pa

from clickodds.logs.batches import Batch, TableBatch
from clickodds.logs.sources import Cut, Sequel, Wanted

_FOLDER = re.compile(r"(?:^|(?<=/))([^/=]+)=([^/]*)/")
_MISSING = "__HIVE_DEFAULT_PARTITION__"


def partitioned(name: str, cut: Callable[[], Iterator[Cut]]) -> Callable[[], Iterator[Cut]]:
    """`cut`, with a constant column for each key=value folder in a file's name."""
    cells = {
        unquote(key): "" if value == _MISSING else unquote(value) for key, value in _FOLDER.findall(name)
    }
    return partial(_cut, cut, cells) if cells else cut


def _cut(cut: Callable[[], Iterator[Cut]], cells: dict[str, str]) -> Iterator[Cut]:
    for progress, work in cut():
        yield progress, (Sequel if isinstance(work, Sequel) else partial)(_decode, work, cells)


def _decode(work: Callable[[Wanted], Batch], cells: dict[str, str], wanted: Wanted) -> Batch:
    batch = work(wanted)
    if not isinstance(batch, TableBatch) or batch.header[:2] == ("c1", "c2"):  # those are known by position
        return batch
    table, own = batch.table, {name.casefold() for name in batch.header}
    added = [name for name in cells if name.casefold() not in own]
    for name in filter(wanted or bool, added):
        table = table.append_column(name, pa.repeat(cells[name], len(table)))
    return replace(batch, cells=table, header=(*batch.header, *added))
