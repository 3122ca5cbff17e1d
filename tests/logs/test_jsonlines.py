import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickodds import InputError, read_spec
from clickodds.features.encoder import Encoder
from clickodds.logs.jsonlines import JsonLines, parsed, scanned
from clickodds.logs.loading import load_text
from tests.logs.reading import read


@pytest.mark.parametrize(
    ("written", "cells"),
    [
        (["1", "null", "9007199254740993"], [1, None, 2**53 + 1]),
        (["18446744073709551616", "1"], ["18446744073709551616", "1"]),
        (["1", "2.5", "NaN"], [1.0, 2.5, None]),
        (["9007199254740993", "2.5"], ["9007199254740993", "2.5"]),
        (["1", '"a"', "true", "1.50"], ["1", "a", "true", "1.5"]),
        (["true", "false"], [True, False]),
        (['"2024-01-01"', '""', r'"a\n\u00e9"'], ["2024-01-01", "", "a\né"]),
        (['["a",1]', "[]", '"b"', "null"], [["a", "1"], [], ["b"], None]),
        (['"a"', '"b"', "[1]"], ["a", "b", "[1]"]),
        (['{"x":2}', '{"y":{"z":"a"}}'], [[("x", 2.0)], [("y.z:a", 1.0)]]),
        (["Infinity"], [float("inf")]),
    ],
)
def test_types(saved, written, cells):
    log = read(saved("".join(f'{{"a": {value}}}\n' for value in written), "log"))
    assert [row["a"] for row in log.rows] == cells


def test_bad_lines_and_late_keys(saved):
    deep = b'{"a":' + b"[" * 40 + b"]" * 40 + b"}"
    lines = [b'{"a":1}', b"", b'{"x":1,"a":', b"[1]", deep, b"[" * 10**5, b'{"a":"\xff"}', b'{"b":2}\r']
    log = read(saved(b"\n".join(lines), "log.jsonl"))
    assert (log.rows, log.lines) == ([{"a": 1, "b": None}, {"a": None, "b": 2}], [1, 8])
    assert [line for line, _ in log.rejects] == [3, 4, 5, 6, 7]
    assert [cause.split()[-1] for _, cause in log.rejects] == [
        "JSON",
        "object",
        "deep",
        "deep",
        "--encoding)",
    ]
    assert log.batches[0].open_ended


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_document_is_refused(saved, indent):
    with pytest.raises(InputError, match="one whole object on each line"):
        read(saved(json.dumps([{"a": 1}], indent=indent), "log.json"))


def test_many_keys(saved):
    rows = [{f"k{row}": row} for row in range(1500)]
    log = read(saved("\n".join(map(json.dumps, rows)), "log.jsonl"), wanted="k1400".__eq__)
    assert log.rows[1400] == rows[1400]


def facts(batch):
    return (
        sorted(batch.header),
        batch.table.to_pydict(),
        batch.lines.tolist(),
        batch.rejects,
        batch.line_count,
        {name: rows.tolist() for name, rows in batch.lacking.items() if rows.any()},
    )


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=40)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.text("xy"), SCALARS, max_size=2)


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "ab", "é", "b" * 40]), VALUES), min_size=1), st.booleans()
)
def test_the_kernel_agrees_with_the_parser(rows, escaped):
    text = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows).encode()
    assert facts(scanned(load_text(text + b"\n"), None)) == facts(parsed(text, None))


def test_values_that_are_hashed_where_they_stand_get_the_keys_of_their_columns():
    written = [
        "7",
        "-7",
        "-0",
        "12345678901234567890",
        '" 7.0"',
        '""',
        "null",
        "NaN",
        "true",
        "1.50",
        r'"\u00e9"',
    ]
    draw = random.Random(0)
    mixes = [[cell] for cell in written] + [draw.sample(written, 3) for _ in range(20)]
    lines = (
        ",".join(f'"k{key}":{draw.choice(mix)}' for key, mix in enumerate(mixes) if draw.random() < 0.9)
        for _ in range(150)
    )
    text = "\n".join(f"{{{line}}}" for line in lines).encode()
    encoder = Encoder(
        read_spec(features={f"k{key}": "category" for key in range(len(mixes))}), labelled=False
    )
    quick, slow = scanned(load_text(text), None), parsed(text, None)
    assert 8 < len(quick.cells.as_written) < len(mixes)
    ours, theirs = (encoder.encode(batch.between(3, 140)).examples.features for batch in (quick, slow))
    assert ours.keys.tolist() == theirs.keys.tolist()


def test_the_kernel_agrees_with_the_parser_on_damaged_lines():
    draw = random.Random(0)
    whole = rb'{"a":-10.5e+3, "b":"x\"y","c":[1,{"d":"]"}],"e":null,"f":true,"g":120}'
    for _ in range(2000):
        line = bytearray(whole)
        for _ in range(draw.randrange(1, 3)):
            at = draw.randrange(len(line))
            line[at : at + draw.randrange(3)] = draw.choices(b'{}[]",:\\01.e-\t\n', k=draw.randrange(2))
        text = whole + b"\n" + bytes(line) + b"\n" + whole
        batch = JsonLines([whole]).decode(text, 0, None)
        assert facts(batch) == facts(parsed(text, None)), line
