"""Seeded fuzzing of the reader of dicts and of the model loader: `python -m tests.store.fuzzing ROUNDS [SEED]`."""

import datetime
import decimal
import enum
import random
import re
import sys
import tempfile
import warnings
import zlib
from collections import Counter, OrderedDict
from pathlib import Path

from tests.guarded import guard_allocations

GUARD = guard_allocations()

import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402

from clickodds import ClickoddsError, Model, ModelFileError, load  # noqa: E402
from clickodds.store import Contents, read_file, write_file  # noqa: E402

KINDS = {"c": "category", "n": "number", "v": "value", "w": "words", "l": "list"}
SPEC = {"label": "y", "features": KINDS, "slices": ["c"], "crosses": [["c", "l"], ["w", "w"]]}
SPEC |= {
    "learner": {"alpha": 0.5, "beta": 1, "l1": 0, "l2": 0},
    "calibration": {"method": "isotonic", "by": "c"},
}
LOG = [{"y": n % 3 == 0, "c": n % 7, "n": n, "v": 1, "w": f"a b{n % 5}", "l": "x|y"} for n in range(2000)]
PIECES = [
    *"a |,;[]\"'.-0189eE\0\t\né😀\ud800",
    ".0",
    "true",
    "nan",
    "1e400",
    "abcdefgh",
    "2024-03-01T00:00:00",
]


class Text(str):
    pass


class Unequal(str):
    """A key that cannot be compared with a column's name."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        raise ClickoddsError("It cannot be compared.")


ODD = [
    None,
    True,
    False,
    0,
    -1,
    2**53,
    -(2**63),
    2**63,
    10**400,
    0.5,
    -0.0,
    1e9,
    1e39,
    float("nan"),
    float("inf"),
]
ODD += [
    b"\xff",
    Text("a"),
    np.int8(3),
    np.float32(0.1),
    np.arange(3),
    np.zeros((2, 2)),
    np.array(1),
    object(),
]
ODD += [
    decimal.Decimal("3.00"),
    decimal.Decimal("sNaN"),
    datetime.date.max,
    enum.Enum("Kind", "A").A,
    {1},
    1j,
]


def cell(draw, depth=0):
    shape = draw.randrange(10 if depth < 2 else 6)
    size = (
        draw.choice([0, 1, 2, 3, 7, 8, 9, 17]) if depth or draw.random() < 0.97 else draw.choice([440, 1100])
    )
    if shape < 3:
        return draw.choice(ODD)
    if shape < 6:
        return "".join(draw.choices(PIECES, k=size))
    if shape < 8:
        return draw.choice([list, tuple])(draw.choice([n, cell(draw, depth + 1)]) for n in range(size))
    if shape == 8:
        return {draw.choice([n, str(n), None]): cell(draw, depth + 1) for n in range(min(size, 9))}
    return draw.choice("| ").join(map(str, range(size)))


def row(draw):
    cells = {name: cell(draw) if draw.random() < 0.3 else LOG[1][name] for name in KINDS}
    if draw.random() < 0.2:
        cells[draw.choice(["C", "extra", 7, Unequal("c")])] = cells.pop(draw.choice("cl"))
    return draw.choice([cells] * 20 + [OrderedDict(cells), list(cells.values()), None])


def fuzz_rows(draw, rounds, models):
    """A row is refused in a sentence, or else scores alike on the quick way, the slow way and in an auction."""
    outcomes = Counter()
    for _ in range(rounds):
        GUARD.at_end, (model, twin) = draw.random() < 0.5, draw.sample(models, 2)
        try:
            p = model.predict_one(cells := row(draw))
        except ClickoddsError:
            outcomes["refused"] += 1
            continue
        outcomes["scored"] += 1
        ad = {name: cells[name] for name in cells if draw.random() < 0.5}
        context = {name: cells[name] for name in cells if name not in ad}
        others = [
            twin.predict_one(OrderedDict(cells)),
            *model.rank(context, [ad] * draw.choice([1, 40])).p_click,
        ]
        assert 0 < p < 1 and np.allclose([*others, model.explain(cells).p_click], p, atol=1e-4), cells
    return outcomes


def spoil_bytes(draw, data):
    """Mostly where Arrow describes the arrays, and with the checksum made right again."""
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 4])):
        at = draw.choice([1, -1]) * draw.randrange(draw.choice([len(data), min(len(data), 4000)]))
        data[at] = draw.choice([0, 1, 127, 255, data[at] ^ 1 << draw.randrange(8)])
    before, mark, after = data.rpartition(b"clickodds crc32 ")
    return before + mark + b"%08x" % zlib.crc32(before + mark + b"00000000" + after[8:]) + after[8:]


def spoil_array(draw, array):
    array, way = array.copy(), draw.randrange(6)
    if way < 3 and array.size:
        raw = array.reshape(-1).view(np.uint8)
        used = np.flatnonzero(raw)
        raw[draw.choice(used) if len(used) and way else draw.randrange(len(raw))] = draw.choice(
            [0, 64, 127, 255]
        )
        return array
    if way == 3:
        return array.astype(draw.choice(["u1", "i4", "i8", "f8"]))
    return draw.choice(
        [array[:0], array[:-1], array[::-1], array[None], array.ravel(), array.repeat(2, axis=-1)]
    )


def spoil_text(draw, text):
    found = draw.choice(list(re.finditer(r"[\w.]+", text)))
    return (
        text[: found.start()]
        + draw.choice(["", "0", "-1", "9" * 18, "9" * 30, "c", "null"])
        + text[found.end() :]
    )


def spoil_contents(draw, contents):
    texts, arrays = dict(contents.texts), dict(contents.arrays)
    name = draw.choice([*texts, *arrays])
    if draw.random() < 0.1:
        del (texts if name in texts else arrays)[name]
    elif name in texts:
        texts[name] = spoil_text(draw, texts[name])
    elif name == "metrics.header":
        arrays[name] = np.frombuffer(spoil_text(draw, arrays[name].tobytes().decode()).encode(), np.uint8)
    elif name.startswith("metrics."):
        inside = np.frombuffer(pa.input_stream(pa.py_buffer(arrays[name]), "zstd").read(), np.uint8)
        arrays[name] = np.frombuffer(pa.compress(spoil_array(draw, inside).tobytes(), "zstd"), np.uint8)
    else:
        arrays[name] = spoil_array(draw, arrays[name])
    return name, Contents(texts, arrays)


def fuzz_files(draw, rounds, paths):
    """A file is refused as it is loaded, or else can be used."""
    outcomes = Counter()
    for number in range(rounds):
        source = draw.choice(paths)
        path, name = source.with_name(f"{number}.odds"), "bytes"
        if draw.random() < 0.3:
            path.write_bytes(spoil_bytes(draw, source.read_bytes()))
        else:
            name, contents = spoil_contents(draw, read_file(source))
            write_file(path, contents)
        print(number, source.name, name, flush=True)  # which shows where a crash was
        try:
            model = load(path)
        except ModelFileError:
            outcomes["refused"] += 1
            continue
        finally:
            path.unlink()
        outcomes["loaded"] += 1
        try:
            model.explain(LOG[0])
            model.predict(LOG[:9], threads=1)
            model.learn_one(LOG[0] | {"c": "new"}, 1)
            model.feed(LOG[:50], threads=1)
        except ClickoddsError:
            pass
    return outcomes


def main(rounds, seed=0):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        model, whole, export = (
            Model(SPEC, memory={"admission": "bloom"}),
            Path(folder, "model"),
            Path(folder, "export"),
        )
        model.feed(LOG)
        assert model.calibrate().applied
        model.save(whole)
        models = [model, model.export(export, uncertainty=True)]
        print(dict(fuzz_files(random.Random(seed), rounds, [whole, export])), file=sys.stderr)
        print(dict(fuzz_rows(random.Random(seed), 10 * rounds, models)), file=sys.stderr)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
