import decimal
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import reference
from tests.logged import encode, encode_dicts, features_of, rows_of


def from_dicts(cells, kind, **spec):
    return [encode_dicts([{"c": cell}], features={"c": kind}, **spec)[0] for cell in cells]


def indicators(*texts):
    return [{reference.key("c", text): 1} for text in texts]


texts = st.text(max_size=40) | st.from_regex(r" ?-?0?\d{0,12}(\.00?)? ?|(?i:true|false)x?", fullmatch=True)


@given(st.lists(texts, min_size=1, max_size=20))
def test_any_text_is_one_value_with_the_stated_hash(cells):
    assert features_of(cells, "category") == from_dicts(cells, "category") == indicators(*cells)


def test_integers_of_every_length_and_sign_are_their_text():
    random = np.random.default_rng(0)
    edges = [10**digits + step for digits in range(20) for step in (-1, 0, 1)]
    drawn = [int(random.random() * 10**digits) for digits in range(1, 20) for _ in range(20)]
    unsigned = [*edges, *drawn, 2**53 + 1, 2**63, 2**64 - 1]
    signed = [sign * n for n in unsigned for sign in (1, -1) if -(2**63) <= sign * n < 2**63]
    for numbers, form in ((unsigned, pa.uint64()), (signed, pa.int64())):
        expected = indicators(*map(str, numbers))
        assert features_of(pa.array(numbers, form), "category") == from_dicts(numbers, "category") == expected
    for digits in (1, 4, 8, 9, 16, 17):  # a column is spelled to the width of its longest
        for form, numbers in ((pa.int64(), signed), (pa.uint64(), unsigned), (pa.int32(), signed)):
            numbers = [n for n in numbers if abs(n) < min(10**digits, 2 ** (form.bit_width - 1))]
            assert features_of(pa.array(numbers, form), "category") == indicators(*map(str, numbers))
    for number in (-17, -16, 0, 4079, 4080, 4095, 4096):  # around those whose keys are listed
        assert features_of(pa.array([number]), "category") == indicators(str(number))
        assert features_of(pa.array([abs(number)], pa.uint64()), "category") == indicators(str(abs(number)))
    assert from_dicts([10**30], "category") == indicators(str(10**30))


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("3", [3, 3.0, "3", "3.0", " 3", b"3", np.int8(3), np.float32(3), decimal.Decimal("3.00")]),
        ("true", [True, "True", "TRUE", np.True_]),
        ("0.1", [0.1, np.float32(0.1), "0.1"]),
        ("", [None, math.nan, "", " ", np.float32("nan")]),
    ],
)
def test_the_type_does_not_change_the_feature(text, cells):
    assert from_dicts(cells, "category") == indicators(text) * len(cells)
    assert [features_of([cell], "category")[0] for cell in cells] == indicators(text) * len(cells)


def test_no_other_text_is_read_as_a_number_or_as_missing():
    cells = ["3", "003", "3.00", "3e0", "7e091613", "7e091614", "NA", "null", "", "a", "A"]
    assert len({key for row in features_of(cells, "category") for key in row}) == len(cells)


def test_pandas_missing_values_and_codes():
    columns = [
        pd.Series([3, None, 4]),
        pd.array([3, pd.NA, 4], "Int64"),
        pd.Series(["3", pd.NA, 4], dtype=object),
        pd.Categorical([3, None, 4], categories=[3, 4]),
        pd.Categorical(["3", None, "4"], categories=["4", "3"]),
    ]
    for column in columns:
        encoded = encode(pd.DataFrame({"y": 0, "c": column}), label="y", features={"c": "category"})
        assert rows_of(encoded.examples.features) == indicators("3", "", "4")
    assert from_dicts([pd.NA, pd.NaT], "category") == indicators("", "")


def test_a_float_id_that_has_lost_digits_is_refused():
    (reject,) = encode({"c": [2.0**53, 2.0**53 + 2]}, features={"c": "category"}).rejects
    assert reject.line == 1 and "digits" in reject.cause
    with pytest.raises(ValueError, match="digits"):
        from_dicts([1e19], "category")


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("category", pa.array(["a", None, "bb", "3.0"] * 9, pa.large_string())),
        ("category", pa.array(["a", None, "bb", "3.0"] * 9, pa.string_view())),
        ("category", pa.array(["a", None, "bb"] * 12).dictionary_encode()),
        ("category", pa.array([1, None, -7] * 12, pa.int8())),
        ("category", pa.array([True, None, False] * 12)),
        ("number", pa.array([1.5, None, -7] * 12, pa.float32())),
        ("value", pa.array(["1.5", None, "0"] * 12)),
        ("words", pa.array(["a b", None, "c"] * 12)),
        ("list", pa.array([["a", "b"], None, [], ["c", None]] * 9)),
        ("list", pa.array([{"a": 2}, None, {"b": 1, "c": 3}] * 12, pa.map_(pa.string(), pa.int64()))),
        ("time", pa.array([0, None, 10**9] * 12, pa.timestamp("s"))),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value.type),
)
def test_sliced_and_chunked_arrays_are_their_cells(kind, array):
    expected = from_dicts(array.to_pylist(maps_as_pydicts="strict"), kind)
    assert features_of(array[11:30], kind) == expected[11:30]
    assert features_of(pa.chunked_array([array[5:9], array[:0], array[9:]]), kind) == expected[5:]


@given(st.lists(st.floats(-1e30, 1e30) | st.integers(-1000, 10**15).map(float), min_size=1, max_size=20))
def test_a_number_is_its_bucket_from_a_float_or_from_text(numbers):
    expected = [{reference.bucket_key("c", number): 1} for number in numbers]
    assert features_of(numbers, "number") == from_dicts(numbers, "number") == expected
    assert features_of([repr(number) for number in numbers], "number") == expected


def test_buckets_are_four_to_a_doubling_and_keep_sign_and_zero_apart():
    buckets = [next(iter(row)) for row in features_of([*range(64, 128), 0, -64, 0.5, None], "number")]
    assert len(set(buckets[:64])) == 4 and len(set(buckets)) == 8


@pytest.mark.parametrize("text", ["1", "+1.", " .5 ", "-2.50", "1e3", "1E-3", "0." + "0" * 25 + "7", "007"])
def test_a_value_is_its_number(text):
    assert features_of([text], "value") == [{reference.seed("c"): np.float32(text)}]


@pytest.mark.parametrize("kind", ["number", "value"])
@pytest.mark.parametrize("text", ["1,5", "1.2.3", "e5", "1e", "-", "0x10", "inf", "1e999", "5 kg", "#DIV/0!"])
def test_an_unreadable_number_is_a_bad_row(kind, text):
    assert [bad.line for bad in encode({"c": ["1", text]}, features={"c": kind}).rejects] == [1]


def test_missing_is_a_value_only_in_categories_and_numbers():
    for kind in ("category", "number", "value", "words", "list", "time"):
        expected = indicators("", "") if kind in ("category", "number") else [{}, {}]
        assert features_of([None, ""], kind) == from_dicts([None, ""], kind) == expected
    assert features_of(["NA", "n/a", "NULL", "nan"], "number") == indicators("") * 4


def test_words_are_counted_in_lower_case_without_punctuation():
    expected = [
        {reference.key("c", "red"): 2, reference.key("c", "men's"): 1, reference.key("c", "extraordinary"): 1}
    ]
    cells = ['Red,  (red)\tMEN\'S "EXTRAORDINARY"!']
    assert features_of(cells, "words") == from_dicts(cells, "words") == expected


@pytest.mark.parametrize("cell", ["a|3", "a, 3.0", "3;a;", '["a", 3]', "['a', '3']", ["a", "3"]])
def test_a_list_in_any_spelling(cell):
    expected = [{reference.key("c", "a"): 1, reference.key("c", "3"): 1}]
    assert features_of([cell], "list") == from_dicts([cell], "list") == expected


def test_a_name_and_a_value_cannot_run_together():
    first = encode({"a": ["b=c"]}, features={"a": "category"}).examples.features
    second = encode({"a=b": ["c"]}, features={"a=b": "category"}).examples.features
    assert rows_of(first) != rows_of(second)
