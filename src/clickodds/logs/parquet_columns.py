"""Flat Parquet columns to Arrow arrays, several times as fast as PyArrow, and with their dictionaries kept."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from clickodds.compiled import empty
from clickodds.logs.parquet_pages import CODECS, Page, read_pages, require
from clickodds.logs.parquet_values import CODES, FIXED, MARK, SCRATCH, SLACK, TEXT, decode_jobs

_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}
_TEXTS = {
    **dict.fromkeys([pa.string().id, pa.large_string().id, pa.string_view().id], pa.string()),
    **dict.fromkeys([pa.binary().id, pa.large_binary().id, pa.binary_view().id], pa.binary()),
}


class Shape(NamedTuple):
    """How a column's values are stored, and what they are read as."""

    form: int  # of its plain pages
    width: int  # of a number, or an offset into text
    stored: pa.DataType
    type: pa.DataType
    nullable: bool


def shape_of(leaf: Any, form: pa.DataType) -> Shape | None:
    """From a column's Parquet schema and Arrow type. None if it is nested, or its values need converting."""
    nullable, width = leaf.max_definition_level > 0, _WIDTHS.get(leaf.physical_type)
    form = form.value_type if types.is_dictionary(form) else form
    if leaf.max_repetition_level or leaf.max_definition_level > 1:
        return None
    if leaf.physical_type == "BYTE_ARRAY" and form.id in _TEXTS:
        return Shape(TEXT, 4, _TEXTS[form.id], _TEXTS[form.id], nullable)
    if types.is_integer(form) and form.byte_width < 4 and leaf.physical_type == "INT32":
        return Shape(FIXED, 4, pa.int32(), form, nullable)
    plain = (
        types.is_integer(form) or types.is_floating(form) or types.is_timestamp(form) or types.is_date(form)
    )
    return Shape(FIXED, form.byte_width, form, form, nullable) if plain and form.byte_width == width else None


def is_usual(chunk: Any, rows: int) -> bool:
    """Whether a column chunk's metadata names only what is decoded here."""
    return chunk.compression in CODECS and _ENCODINGS.issuperset(chunk.encodings) and chunk.num_values == rows


def extent(chunk: Any) -> tuple[int, int]:
    """Where a column chunk starts and ends in its file."""
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + max(chunk.total_compressed_size, 0)


class Stretch(NamedTuple):
    """Rows of one column that are all in its `dictionary`, or else all plain."""

    shape: Shape
    dictionary: pa.Array | None
    pieces: list[tuple[Page, int, int]]  # each page, and where its rows begin and end
    rows: int


def stretches(
    handle: Any, skipped: int, chunk: Any, shape: Shape, batch_rows: int
) -> Iterator[list[Stretch]]:
    """What each batch takes of a column chunk. `handle` has the file without its first `skipped` bytes."""
    start, end = extent(chunk)
    pages = read_pages(handle, start - skipped, end - skipped, CODECS[chunk.compression], shape.nullable)
    page, first, dictionary = next(pages), 0, None
    if page.is_dictionary:
        require(page.rows * shape.width <= page.size)
        whole = Stretch(shape._replace(nullable=False), None, [(page, 0, page.rows)], page.rows)
        (dictionary,), first = decode([[whole]]), page.rows
    for left in range(chunk.num_values, 0, -batch_rows):
        pieces, rows = [], min(left, batch_rows)
        while rows:
            while first == page.rows:
                page, first = next(pages), 0
                require(not page.is_dictionary)
            require(dictionary is not None or not page.coded)
            taken = min(rows, page.rows - first)
            pieces.append((page, first, first + taken))
            first, rows = first + taken, rows - taken
        require(left > batch_rows or first == page.rows)
        alike = [list(run) for _, run in groupby(pieces, lambda piece: piece[0].coded)]
        yield [
            Stretch(shape, dictionary if run[0][0].coded else None, run, sum(b - a for _, a, b in run))
            for run in alike
        ]


def decode(columns: Sequence[list[Stretch]]) -> list[pa.Array]:
    """An array for each column, all from one call of the kernel."""
    flat = [stretch for column in columns for stretch in column]
    sizes = []
    for shape, dictionary, _, rows in flat:
        sizes += [rows // 8 + 1, (rows + 1) * (shape.width if dictionary is None else 4)]
    starts = [0, *accumulate(-(-size // 64) * 64 + SLACK for size in sizes)]
    texts = (each for each in flat if each.shape.form == TEXT and each.dictionary is None)
    require((room := sum(page.size for each in texts for page, _, _ in each.pieces)) < 2**31)
    # Apart, so that the block has one size in every batch, and the same pages serve again.
    block, characters = pa.py_buffer(empty(starts[-1], np.uint8)), empty(room + SLACK, np.uint8)
    buffers = list(map(block.slice, starts[:-1], sizes, strict=True))
    outputs = list(zip(buffers[0::2], buffers[1::2], strict=True))

    jobs = []
    for (shape, dictionary, pieces, _), (bitmap, cells) in zip(flat, outputs, strict=True):
        common = [shape.form, shape.width, 0] if dictionary is None else [CODES, 4, len(dictionary)]
        common += [cells.address, bitmap.address if shape.nullable else 0]
        place = 0
        for page, first, last in pieces:
            jobs += [*page.opened(first), first, last, *common, place]
            place += last - first
    table = np.array(jobs, np.int64).reshape(-1, 16)
    require((size := decode_jobs(table, characters, np.empty(SCRATCH, np.uint8))) >= 0)
    pages = (page for stretch in flat for page, _, _ in stretch.pieces)
    for page, mark in zip(pages, table[:, :MARK].tolist(), strict=True):
        if mark[0] < page.rows:
            page.note(mark)

    text = pa.py_buffer(characters[:size])
    arrays = (_array(stretch, *output, text) for stretch, output in zip(flat, outputs, strict=True))
    return [
        next(arrays) if len(column) == 1 else pa.concat_arrays([_plain(next(arrays)) for _ in column])
        for column in columns
    ]


def _array(stretch: Stretch, bitmap: pa.Buffer, cells: pa.Buffer, text: pa.Buffer) -> pa.Array:
    shape, dictionary, _, rows = stretch
    buffers = [bitmap if shape.nullable else None, cells]
    if dictionary is None:
        array = pa.Array.from_buffers(shape.stored, rows, [*buffers, text] if shape.form == TEXT else buffers)
        return array if shape.stored is shape.type else array.cast(shape.type, safe=False)
    array = pa.DictionaryArray.from_buffers(pa.dictionary(pa.int32(), shape.type), rows, buffers, dictionary)
    categories = shape.form == TEXT or types.is_integer(
        shape.type
    )  # times and floats are known by their type
    return array if categories and len(dictionary) else _plain(array)


def _plain(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array
