import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import reference
from tests.logged import encode, rows_of

NAMESPACES = dict.fromkeys(["_", "a", "user", "a_namespace_with_a_long_name", "0", "12"], "list")


def joined(*parts):
    return st.tuples(*parts).map("".join)


def repeated(part, most, fewest=0):
    return st.lists(part, min_size=fewest, max_size=most).map("".join)


def one_of(*texts):
    return st.sampled_from(texts)


gap = one_of(" ", " ", "  ", "\t")
number = one_of("1", "2", "-1.5", "0", ".25", "4e0", "+3")
name = st.text("ab3.0=é#", min_size=1, max_size=20)
feature = (
    name | joined(name, one_of(":"), number | one_of("red", "12:30", "3g")) | joined(one_of(":"), number)
)
block = joined(
    one_of("|", "|a", "|user", "|a_namespace_with_a_long_name", "|a:0.5", "|user:2"),
    repeated(joined(gap, feature), 12),
    one_of("", " "),
)
head = joined(
    one_of("1 ", "-1 ", "1 2.5 ", "-1 0 ", "1 1 -0.25 ", " 1\t", ""), one_of("", "t1", "'t2 ", "'3")
)
vw_line = joined(head, repeated(block, 4, 1))
index = st.integers(0, 2**40).map(str) | one_of("0", "1")


def indexed_line(field, extra):
    features = repeated(joined(gap, field, index, one_of(":"), number), 30, 1)
    return joined(one_of("+1", "1", "1.0", "0", "-1"), extra, features, one_of("", " ", " # 1:2"))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(lines, suffix="vw", ending="\n", features=NAMESPACES):
        (log := tmp_path_factory.getbasetemp() / f"grammar.{suffix}").write_bytes(ending.join(lines).encode())
        return encode(log, features=features, keep=["_tag"])

    return read


def non_zero(rows):
    return [pytest.approx({key: value for key, value in row.items() if value}) for row in rows]


@given(st.lists(vw_line, min_size=1, max_size=5), one_of("\n", "\r\n", "\n\n"))
def test_vw_lines(read, lines, ending):
    encoded = read(lines, "vw", ending)
    labels, importances, bases, tags, features = zip(*map(reference.read_vw, lines), strict=True)
    rows = encoded.examples.rows
    assert rows.label.tolist() == [label == 1 for label in labels]
    assert rows.weight.tolist() == [w if y else 0 for y, w in zip(labels, importances, strict=True)]
    assert rows.base.tolist() == list(bases)
    assert encoded.kept[0].cast("string").to_pylist() == list(tags)
    assert non_zero(rows_of(encoded.examples.features)) == [
        {k: v for k, v in row.items() if v} for row in features
    ]


@pytest.mark.parametrize(
    ("suffix", "line"),
    [
        ("libsvm", indexed_line(one_of(""), one_of("", " qid:7"))),
        ("libffm", indexed_line(one_of("0:", "12:"), one_of(""))),
    ],
    ids=["libsvm", "libffm"],
)
@given(data=st.data())
def test_libsvm_and_libffm_lines(read, suffix, line, data):
    lines = data.draw(st.lists(line, min_size=1, max_size=3))
    encoded, (labels, features) = read(lines, suffix), zip(*map(reference.read_indexed, lines), strict=True)
    assert encoded.examples.rows.label.tolist() == [label == 1 for label in labels]
    assert non_zero(rows_of(encoded.examples.features)) == [
        {k: v for k, v in row.items() if v} for row in features
    ]


@pytest.mark.parametrize(
    "name", ["outbrain.vw", "houses.vw", "rcv1.vw.gz", "a9a.libsvm.gz", "lightctr.ffm.gz"]
)
def test_real_files(read, real_logs, name):
    with (gzip.open if name.endswith("gz") else open)(real_logs / name, "rt", encoding="utf-8-sig") as file:
        lines, suffix = file.read().splitlines()[:100], name.split(".")[1]
    namespaces = dict.fromkeys(read(lines, suffix, features={}).unused, "list")
    parse = reference.read_vw if suffix == "vw" else reference.read_indexed
    expected = [{key: value for key, value in parse(line)[-1].items() if value} for line in lines]
    assert non_zero(rows_of(read(lines, suffix, features=namespaces).examples.features)) == expected


def test_what_vw_misreads_is_read_as_it_was_meant(read):
    encoded = read(["\ufeff1|a x", "0 |a x:3g t:12:30 x:info y"])
    assert encoded.examples.rows.label.tolist() == [1, 0] and encoded.examples.rows.weight.tolist() == [1, 1]
    names = ("x:3g", "t:12:30", "x:info", "y")
    assert rows_of(encoded.examples.features)[1] == {reference.key("a", name): 1 for name in names}


@pytest.mark.parametrize(
    ("suffix", "line", "cause"),
    [
        ("vw", "1 a x", "no |"),
        ("vw", "1 1 0 4 |a x", "a start"),
        ("vw", "2 |a x", "a label above 1"),
        ("vw", "spam |a x", "a label"),
        ("vw", "1 |a:big x", "scale"),
        ("vw", "1 |a x:1e20", "beyond"),
        ("vw", "1 |a:1e6 x:1e6", "beyond"),
        ("vw", "1 |a x:nan", "finite"),
        ("vw", "1 1 1e9 |a x", "base"),
        *(("vw", f"1 {weight} |a x", "weight") for weight in ("-1", "nan", "1e-40", "1e30")),
        ("libsvm", "1 3", "index:value"),
        ("libsvm", "1 3:x", "index:value"),
        ("libsvm", "1 3:inf", "finite"),
        ("libffm", "1 0:3", "index:value"),
    ],
)
def test_a_bad_line_is_rejected_alone(read, suffix, line, cause):
    good = {"vw": "1 |a x", "libsvm": "1 1:1", "libffm": "1 0:1:1"}[suffix]
    encoded = read([good, "", line, good], suffix)
    ((place, why, text, _),) = encoded.rejects
    assert (place, text) == (2, line) and cause in why
    first, second = rows_of(encoded.examples.features)
    assert first == second != {}
