import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from clickodds import Model
from clickodds.errors import InputError
from clickodds.logs import ReadOptions, find_sources
from clickodds.logs.frames import table_source
from clickodds.logs.strings import strings_of
from tests.logs.reading import read

ROWS = [{"click": 1, "site": "a", "tags": ["x", "y"]}, {"click": 0, "site": None, "tags": []}]
TABLE = pa.Table.from_pylist(ROWS)
MAKERS = {
    "dicts": lambda: ROWS,
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": TABLE.to_reader,
    "pandas": lambda: pd.DataFrame(ROWS, index=[5, 5]),
    "polars": lambda: pl.DataFrame(ROWS),
    "lazy": lambda: pl.LazyFrame(ROWS),
    "list of tables": lambda: [TABLE[:1], TABLE[:0], TABLE[1:]],
}


@pytest.mark.parametrize("kind", MAKERS)
def test_every_kind_of_table(kind):
    assert read(MAKERS[kind]()).rows == ROWS
    assert read(MAKERS[kind](), wanted="click".__eq__).rows == [{"click": 1}, {"click": 0}]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (pd.Series([3, "a", pd.NA, True, np.nan, 2.5], dtype=object), ["3", "a", None, "true", None, "2.5"]),
        (pd.Series([2**70, None], dtype=object), [str(2**70), None]),
        (pd.Series([2**53 + 1, np.nan, np.int8(3)], dtype=object), [2**53 + 1, None, 3]),
        (pd.Series([3, None], dtype="Int64"), [3, None]),
        (pd.Series(["b", 1, None], dtype="category"), ["b", "1", None]),
        (pd.Series(pd.Categorical(["a", "b"], ["b", "a"])), ["a", "b"]),
        (pd.Series([np.array([1, 2]), (3,), None]), [[1, 2], [3], None]),
        (pd.Series([{"x": np.float32(0.5)}, None]), [[("x", 0.5)], None]),
        (pd.Series(pd.arrays.SparseArray([0, 2])), [0, 2]),
        (pd.Series(pd.cut([1], [0, 2])), ["(0, 2]"]),
        (pd.Series(pd.period_range("2024-01", periods=1, freq="M")), ["2024-01"]),
    ],
)
def test_pandas_columns(column, cells):
    assert [row["0"] for row in read(column.to_frame(0)).rows] == cells


@pytest.mark.parametrize("form", [pa.uuid(), pa.string_view()])
def test_pandas_columns_that_arrow_holds_are_the_table_s(form):
    table = pa.table({"click": [0, 1] * 50, "id": pa.array([b"a" * 16, b"b" * 16] * 50, form)})
    frame, model = (
        table.to_pandas(types_mapper=pd.ArrowDtype),
        Model(label="click", features={"id": "category"}),
    )
    model.learn(frame)
    assert model.predict(table)[0] < 0.4
    np.testing.assert_array_equal(model.predict(frame), model.predict(table))


def test_large_pieces_are_not_copied_and_small_ones_are_joined():
    sizes = [50_000, 10, 10, 10, 9000, 5]
    pieces = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    log = read(pa.table({"id": pa.chunked_array(pieces)}))
    assert [len(batch.table) for batch in log.batches] == [25_000, 25_000, 9030, 5]
    assert log.batches[1].table["id"].buffers()[1].address == pieces[0].ctypes.data
    assert [row["id"] for row in log.rows] == list(range(sum(sizes)))


def test_columns_in_different_pieces_are_read_across_them():
    ids = np.arange(100_000)
    cuts = np.sort(
        np.random.default_rng(0).integers(len(ids), size=(2, 40)).repeat(2, axis=1)
    )  # some are empty
    table = pa.table([pa.chunked_array(np.split(ids, own)) for own in cuts], ["a", "b"])
    log = read(table := pa.RecordBatchReader.from_stream(table).read_all())
    assert len(log.batches) > 2
    assert log.rows == [{"a": each, "b": each} for each in ids.tolist()]
    [first, *_] = table_source(table, {}, ids[::-1]).chunks()
    assert first.decode().table["b"][0].as_py() == ids[-1]


def test_fingerprints_follow_content():
    def fingerprint(data):
        return find_sources(data, ReadOptions())[0].fingerprint

    frame = pd.DataFrame({"id": range(1000), "at": pd.date_range("2024", periods=1000, freq="ns")})
    assert fingerprint(frame) == fingerprint(frame.copy())
    assert len({fingerprint(other) for other in (frame, frame[1:], frame[::-1], frame[:0])}) == 4
    assert fingerprint(TABLE.to_reader()) is None


def test_what_is_no_log():
    loop = {}
    loop["a"] = loop
    for data, message in [
        (3, "type int is no log"),
        ([{}, 3], "row 2 is of type int"),
        ([loop], "nested more than 32"),
    ]:
        with pytest.raises(InputError, match=message):
            read(data)


@pytest.mark.parametrize("step", [1, -3])
def test_strings_are_copied_as_arrow_copies_them(step):
    cells = np.array(["", "a", None, "café ☃", np.nan, "x\0y", "long " * 99] * 9, object)[::step]
    assert strings_of(cells).equals(pa.array(cells, pa.string(), from_pandas=True))
    assert strings_of(cells[:0]).equals(pa.array([], pa.string()))
    for other in (1, 1.5, b"a", "\ud800", ["a"]):
        cells[5] = other
        assert strings_of(cells) is None
