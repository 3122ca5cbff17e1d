"""The short ways through plain text give the keys that the long ways give."""

import random
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import clickodds
from clickodds.compiled import kernel
from clickodds.compiled.memory import address_of
from clickodds.features.columns import Column
from clickodds.features.encoder import Encoder
from clickodds.features.outcomes import Faults
from clickodds.features.short_numbers import short_decimal
from clickodds.logs import ReadOptions, find_sources

AWKWARD = ["", "3.0", "-12.0", "1234567.0", "123456.0", "003.0", "True", "FALSE", "true", "house", "é", "0"]


def word(rng):
    if rng.random() < 0.1:
        return rng.choice(AWKWARD)
    return "".join(rng.choices("abE0.1", k=rng.choice([1, 2, 7, 8, 9, 16, 17, 48, 49, 70])))


def keys_of(cells):
    return Column("c", pa.array(cells, pa.string()), Faults()).categories()


@pytest.mark.parametrize("seed", range(3))
def test_a_cell_has_one_key_alone_and_in_a_long_column(seed):
    rng = random.Random(seed)
    cells = [rng.choice(["{}"] * 8 + [" {}", "{}\t"]).format(word(rng)) for _ in range(700)]
    assert keys_of(cells).tolist() == [keys_of([cell])[0] for cell in cells]


@pytest.mark.parametrize("seed", range(3))
def test_cells_hashed_in_a_csv_have_the_keys_of_a_table_s(seed, tmp_path):
    rng, names = random.Random(seed), ["click", "short", "any", "long"]
    rows = [
        [rng.choice("01"), word(rng)[:8], f" {word(rng)}"[rng.random() < 0.9 :], word(rng) * 5]
        for _ in range(700)
    ]
    lines = [",".join(map(rng.choice(["{}"] * 9 + ['"{}"']).format, row)) for row in [names, *rows]]
    (log := tmp_path / "log.csv").write_text(rng.choice(["\n", "\r\n"]).join(lines))
    spec = clickodds.Model(label="click", features=dict.fromkeys(names[1:], "category")).spec
    [chunk] = find_sources(log, ReadOptions())[0].chunks()
    in_place = chunk.decode()
    in_columns = replace(in_place, cells=pa.record_batch(list(map(list, zip(*rows, strict=True))), names))
    first, second = (Encoder(spec, labelled=True).encode(batch) for batch in (in_place, in_columns))
    assert "table" not in vars(in_place)  # no cell was copied
    np.testing.assert_array_equal(first.examples.features.keys, second.examples.features.keys)
    np.testing.assert_array_equal(first.present, second.present)


@pytest.mark.parametrize("mark", ".,")
def test_numbers_and_slices_read_in_a_csv_are_a_table_s(mark, tmp_path):
    rng, names = random.Random(0), ["click", "size", "price", "site"]
    odd = ["", "", "NA", " 7", "1e3", "true", "-", "x", "123456789", "1e39", "-0"]

    def number():
        usual = f"{rng.uniform(-99, 99):.{rng.randrange(7)}f}".replace(".", mark)
        return rng.choice(odd) if rng.random() < 0.2 else usual

    rows = [[rng.choice(["0", "1", "yes", "-1"]), number(), number(), word(rng)] for _ in range(700)]
    (log := tmp_path / "log.csv").write_text("\n".join(map(";".join, [names, *rows])))
    kinds = {"size": "number", "price": "value", "site": "category"}
    spec = clickodds.Model(label="click", features=kinds, slices=["size", "site"]).spec
    [chunk] = find_sources(log, ReadOptions())[0].chunks()
    in_place = chunk.decode()
    assert in_place.decimal_comma == (mark == ",")
    in_columns = replace(in_place, cells=pa.record_batch(list(map(list, zip(*rows, strict=True))), names))

    def read(batch):
        encoded = Encoder(spec, labelled=True).encode(batch)
        rows, features = encoded.examples
        slices = [(own.keys, list(map(own.name, range(len(rows))))) for own in rows.slices.values()]
        return encoded.rejects, rows.label, [part[: features.offsets[-1]] for part in features], slices

    assert 20 < len(read(in_place)[0]) < 200
    sound = [row for line, row in enumerate(rows, 1) if line not in {bad.line for bad in read(in_place)[0]}]
    named = {row[1]: name for row, name in zip(sound, read(in_place)[3][0][1], strict=True)}
    assert [named[cell] for cell in ("true", "-0", "NA", " 7")] == ["1 to 1.25", "0", "(missing)", "7 to 8"]
    np.testing.assert_equal(read(in_place), read(in_columns))


@pytest.mark.parametrize("seed", range(3))
def test_plain_vw_lines_are_read_as_those_with_a_colon_are(seed, tmp_path):
    rng = random.Random(seed)
    names = [
        "",
        "a",
        "b",
        "sixchr",
        "sevench",
        "eightchr",
        "a_long_namespace",
        *(f"n{at}" for at in range(150)),
    ]

    def gap():
        return rng.choice([" "] * 20 + ["  ", "\t"])

    def block():
        words = (word(rng)[: rng.choice([8, 8, 9, 70])] for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 9])))
        return f"|{rng.choice(names[: rng.choice([7, 200])])}" + "".join(gap() + each for each in words)

    def line():
        blocks = (rng.choice([" "] * 9 + ["", "  "]) + block() for _ in range(rng.randrange(6)))
        return f"{rng.choice(['1', '-1', '0'])} {block()}{''.join(blocks)}\n"

    text, results = "".join(line() for _ in range(1500)), []
    for name, content in (("plain.vw", text), ("colon.vw", text.replace("\n", " |b x:1\n"))):
        (tmp_path / name).write_text(content)
        model = clickodds.Model(ignore=["b"], learner={"alpha": 0.5, "beta": 1, "l1": 0, "l2": 0})
        result = model.learn(tmp_path / name)
        results.append((result.features, result.models["control"].logloss, model.predict(tmp_path / name)))
    np.testing.assert_equal(*results)


def test_short_numbers_are_read_as_python_reads_them():
    @kernel
    def read(text, size):
        return short_decimal(address_of(text), size)

    rng = random.Random(0)
    for _ in range(20_000):
        text = bytes(rng.choices(b"0123456789" * 3 + b"....--/:e\xff", k=rng.randrange(11)))
        plain = len(text) <= 8 and re.fullmatch(rb"-?(\d+\.?\d*|\.\d+)", text)
        found = read(np.frombuffer(text + b"12345678", np.uint8), len(text))
        assert found == float(text) if plain else np.isnan(found), text
