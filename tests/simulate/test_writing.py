import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import load_svmlight_file
from vowpalwabbit import Workspace

from clickodds import simulate
from clickodds.errors import InputError


def test_vowpal_wabbit_reads_each_present_cell_as_a_feature(tmp_path):
    simulate.write(simulate.criteo(200), tmp_path / "log.vw")
    rows = simulate.criteo(200).read_all().to_pylist()
    workspace = Workspace("--quiet --noconstant")
    for line, row in zip((tmp_path / "log.vw").read_text().splitlines(), rows, strict=True):
        example = workspace.parse(line)
        assert example.get_simplelabel_label() == (1 if row.pop("click") else -1)
        assert len(list(example.iter_features())) == sum(cell is not None for cell in row.values())
        workspace.finish_example(example)


def test_vw_text_has_words_values_and_a_tag(tmp_path):
    simulate.write(simulate.search_ads(1), tmp_path / "log.vw.gz")
    [row] = simulate.search_ads(1).read_all().to_pylist()
    head, *namespaces = gzip.decompress((tmp_path / "log.vw.gz").read_bytes()).decode().strip().split(" |")
    assert head.split()[1] == f"'{row['request_id']}"
    assert {f"query_text {row['query_text']}", f"bid bid:{row['bid']:g}", "time 0"} <= set(namespaces)


def test_libsvm_gives_a_value_one_index_whatever_batch_it_is_in(tmp_path):
    log = simulate.search_ads(600).read_all()
    simulate.write(log.to_batches(), tmp_path / "whole.libsvm")
    simulate.write(log.to_batches(7), tmp_path / "cut.libsvm")
    assert (tmp_path / "whole.libsvm").read_text() == (tmp_path / "cut.libsvm").read_text()

    matrix, labels, queries = load_svmlight_file(tmp_path / "whole.libsvm", query_id=True)
    assert labels.tolist() == log["click"].to_pylist()
    assert queries.tolist() == log["request_id"].to_pylist()
    assert matrix.data.reshape(600, -1)[:, -1].tolist() == log["bid"].to_pylist()
    assert len(np.unique(matrix.indices.reshape(600, -1)[:, 1])) == len(log["query_text"].unique())


def test_libffm_has_a_field_for_each_present_cell(tmp_path):
    simulate.write(simulate.criteo(50), tmp_path / "log.libffm.zst")
    lines = pa.input_stream(tmp_path / "log.libffm.zst").read().decode().splitlines()
    for line, row in zip(lines, simulate.criteo(50).read_all().to_pylist(), strict=True):
        label, *features = line.split()
        assert int(label) == row.pop("click")
        present = [field for field, cell in enumerate(row.values()) if cell is not None]
        assert [int(feature.split(":")[0]) for feature in features] == present


def test_the_truth_never_becomes_a_feature(tmp_path):
    with pytest.raises(InputError, match="true_p"):
        simulate.write(simulate.criteo(5, truth=True), tmp_path / "log.vw")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("log.csv.gz", pd.read_csv),
        ("log.tsv", pd.read_table),
        ("log.parquet", pd.read_parquet),
        ("log.arrow", pd.read_feather),
        ("log.jsonl", lambda path: pd.read_json(path, lines=True, precise_float=True)),
    ],
)
@pytest.mark.parametrize("shape", [simulate.search_ads, simulate.criteo])
def test_a_table_reads_back_as_it_was(tmp_path, name, read, shape):
    simulate.write(shape(300, truth=True).read_all().to_batches(70), tmp_path / name)
    found, expected = read(tmp_path / name), shape(300, truth=True).read_pandas()
    if "time" in expected:
        assert (pd.to_datetime(found.pop("time"), utc=True) == expected.pop("time")).all()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_like=True)


@pytest.mark.parametrize("name", ["log.vw", "log.csv"])
def test_a_missing_folder_is_told_in_a_sentence(tmp_path, name):
    with pytest.raises(InputError, match="cannot be written: No such file"):
        simulate.write(simulate.criteo(5), tmp_path / "absent" / name)
