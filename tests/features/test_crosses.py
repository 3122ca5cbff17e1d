import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickodds import InputError, Model, SpecError
from tests import reference
from tests.logged import RATES, encode, encode_dicts, rows_of

COLUMNS = ["a", "ad", "advertiser"]
cells = st.dictionaries(st.sampled_from("wxyz"), st.sampled_from([1.0, 2.0, -0.5]), max_size=3)
rows = st.lists(st.fixed_dictionaries(dict.fromkeys(COLUMNS, cells)), max_size=4)
crosses = st.lists(st.lists(st.sampled_from(COLUMNS), min_size=2, max_size=4), min_size=1, max_size=3)


@given(rows, crosses, st.lists(st.sampled_from(COLUMNS), max_size=2))
def test_crosses_are_the_products_of_their_members(rows, crosses, cross_only):
    rows = [{column: {"w": 1.0} for column in COLUMNS}, *rows]
    spec = {"features": dict.fromkeys(COLUMNS, "list"), "crosses": crosses, "cross_only": cross_only}
    expected = []
    for row in rows:
        keyed = {
            column: {reference.key(column, name): x for name, x in row[column].items()} for column in row
        }
        alone = [item for column in keyed if column not in cross_only for item in keyed[column].items()]
        expected.append(dict(alone + [item for cross in crosses for item in reference.crossed(keyed, cross)]))
    assert rows_of(encode(rows, **spec).examples.features) == expected
    assert encode_dicts(rows, **spec) == expected


def test_swapped_values_differ_and_swapped_words_do_not():
    spec = {"crosses": [["a", "b"], ["a", "a"]], "cross_only": ["a", "b"]}
    table = {"a": ["1", "2", "x y", "y x"], "b": ["2", "1", "z", "z"]}
    rows = rows_of(encode(table, features={"a": "words", "b": "category"}, **spec).examples.features)
    assert rows[0].keys().isdisjoint(rows[1]) and rows[2] == rows[3] and len(rows[2]) == 2 + 3


def test_every_kind_can_be_crossed():
    table = {"n": [5], "v": [2.5], "t": ["2024-03-01 10:00"], "c": [None]}
    kinds = {"n": "number", "v": "value", "t": "time", "c": "category"}
    (row,) = rows_of(encode(table, features=kinds, crosses=[[*kinds]], cross_only=["*"]).examples.features)
    assert list(row.values()) == [2.5, 2.5]  # the hour and the weekday


def test_a_row_that_would_cross_to_10_to_the_24_features_is_refused_without_building_them():
    long = " ".join(map(str, range(4000)))
    spec = {"features": {"c": "words"}, "crosses": [["c"] * 8]}
    encoded = encode({"c": ["a b", long]}, **spec)
    assert [(bad.line, "100,000 features" in bad.cause) for bad in encoded.rejects] == [(1, True)]
    assert len(rows_of(encoded.examples.features)[0]) == 2 + 9
    with pytest.raises(InputError, match="100,000 features"):
        Model(spec, learner=RATES).learn_one({"c": long}, 1)


def test_the_limit_on_features_holds_without_crosses_too():
    words = [" ".join(map(str, range(count))) for count in (99_999, 100_000)]
    assert [bad.line for bad in encode({"c": words}, features={"c": "words"}).rejects] == [1]


def test_a_cross_of_large_values_is_a_bad_row():
    encoded = encode({"c": [10.0, 1e6]}, features={"c": "value"}, crosses=[["c", "c"]])
    assert [bad.line for bad in encoded.rejects] == [1]


def test_globs_that_make_too_many_crosses_are_refused():
    with pytest.raises(SpecError, match="more crosses than the limit"):
        Model(features={f"c{n}": "category" for n in range(100)}, crosses=[["*"] * 8]).learn_one({}, 1)


def test_wide_crosses_are_learned_in_parts_with_the_same_result():
    rows = [{"y": n % 2, "c": " ".join(str(n % 7 + word) for word in range(100))} for n in range(500)]
    spec = {"label": "y", "features": {"c": "words"}, "crosses": [["c", "c"]], "learner": RATES}
    assert Model(spec).learn(rows).models == Model(spec).learn(rows, batch_rows=50).models
