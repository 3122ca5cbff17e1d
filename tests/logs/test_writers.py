import csv
import datetime
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickodds.errors import InputError
from clickodds.logs import open_writer
from clickodds.logs.formatting import lines

BATCH = pa.record_batch({"id, é": [b"=007", b'a,"b"\n\tc'], "p": [0.1, None]})
READERS = {
    "csv": pl.read_csv,
    "csv.gz": pl.read_csv,
    "tsv.zst": lambda path: pl.read_csv(path, separator="\t"),
    "jsonl": pl.read_ndjson,
    "parquet": pl.read_parquet,
    "arrow": pl.read_ipc,
}


@pytest.mark.parametrize("suffix", READERS)
def test_another_library_reads_what_is_written(tmp_path, suffix):
    other = BATCH.set_column(0, "id, é", pa.array(["x", "y"]).dictionary_encode())
    with open_writer(path := tmp_path / f"out.{suffix}") as writer, ThreadPoolExecutor() as pool:
        writer.write(BATCH[:0])
        for prepared in pool.map(writer.prepare, [BATCH, other[1:]]):
            writer.write(prepared)
        assert not path.exists()
    expected = {"id, é": ["=007", 'a,"b"\n\tc', "y"], "p": [0.1, None, None]}
    assert READERS[suffix](path).to_dict(as_series=False) == expected


@given(st.lists(st.tuples(*[st.text('a,"\r\n é')] * 2), min_size=1))
def test_cells_survive(rows):
    text = bytes(lines(pa.record_batch(list(map(list, zip(*rows, strict=True))), ["a", "b"]), "csv")).decode()
    assert list(map(tuple, csv.reader(io.StringIO(text, newline="")))) == rows


def test_standard_output_quotes_only_where_needed(capfd):
    with open_writer(None) as writer:
        writer.write(pa.record_batch({"a": ["x y", "x,y"], "n": [1, None], "tags": [["t"], None]}))
    assert capfd.readouterr().out == 'a,n,tags\nx y,1,"[""t""]"\n"x,y",,\n'


def test_a_lone_empty_cell_is_no_blank_line():
    assert bytes(lines(pa.record_batch({"p": [0.5, None]}), "csv")) == b'0.5\n""\n'


def test_floats_keep_their_ids():
    batch = pa.record_batch({"id": [12345678901.0, 1e300, float("nan"), 1e-9], "n": range(4)})
    assert bytes(lines(batch, "csv")) == b"12345678901,0\n1e+300,1\n,2\n1e-9,3\n"


def test_json_spelling():
    batch = pa.record_batch(
        {
            "p": pa.array([0.1], pa.float32()),
            "day": [datetime.date(2024, 1, 2)],
            "m": pa.array([[("x", 2.0)]], pa.map_(pa.string(), pa.float64())),
            "tags": [[b"a"]],
        }
    )
    assert json.loads(lines(batch, "jsonl")) == {
        "p": 0.1,
        "day": "2024-01-02",
        "m": {"x": 2.0},
        "tags": ["a"],
    }


def test_a_changed_type_is_cast_or_leaves_the_old_file(tmp_path):
    def write(*columns):
        with open_writer(tmp_path / "out.parquet") as writer:
            for column in columns:
                writer.write(pa.record_batch({"id": column}))

    write([1], ["2"], [None])
    for changed in ("x", "007"):
        with pytest.raises(InputError, match="'id' began as int64 and goes on as string"):
            write([1], [changed])
    assert pl.read_parquet(*tmp_path.iterdir())["id"].to_list() == [1, 2, None]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow"])
def test_a_pipe_is_written_in_place(tmp_path, suffix):
    os.mkfifo(path := tmp_path / f"pipe.{suffix}")
    with ThreadPoolExecutor() as pool:
        content = pool.submit(path.read_bytes)
        with open_writer(path) as writer:
            writer.write(BATCH)
    assert READERS[suffix](io.BytesIO(content.result()))["p"].to_list() == [0.1, None]


@pytest.mark.parametrize("name", ["out.vw", "out.parquet.gz", "none/out.csv", "."])
def test_what_cannot_be_written(tmp_path, name):
    with pytest.raises(InputError, match="cannot be written"), open_writer(tmp_path / name):
        pass


def test_a_cell_cannot_steer_a_terminal():
    reader, terminal = os.openpty()
    with open_writer(Path(os.ttyname(terminal))) as writer:
        writer.write(pa.record_batch({"\x1b[2Jname": ["\x1b]0;title\x07 é"]}))
    shown = b""
    while shown.count(b"\n") < 2:
        shown += os.read(reader, 1000)
    assert shown.decode().splitlines() == [r"\x1b[2Jname", r"\x1b]0;title\x07 é"]
    os.close(reader)
    os.close(terminal)


def test_parquet_has_dictionaries_only_for_columns_that_repeat(tmp_path):
    few = pa.array([row % 7 for row in range(5000)])
    kinds = [pa.float16(), pa.decimal32(9, 0), pa.decimal256(40, 2), pa.bool_(), pa.duration("s")]
    others = {str(kind): pa.nulls(5000, kind) for kind in kinds}
    batch = pa.record_batch({"id": range(5000), "few": few} | others)
    with open_writer(tmp_path / "out.parquet") as writer:
        writer.write(batch)
    file = pq.ParquetFile(tmp_path / "out.parquet")
    assert [file.metadata.row_group(0).column(at).has_dictionary_page for at in (0, 1)] == [False, True]
    assert file.read().to_pydict() == batch.to_pydict()
