"""A scorer of exports in plain Python, written from docs/format.md. It uses nothing of clickodds."""

import json
import math
import re
import struct
import tomllib
import zlib
from bisect import bisect_right
from collections import defaultdict
from datetime import UTC, datetime
from functools import reduce
from itertools import combinations_with_replacement, groupby, product

import pyarrow as pa

SPACE = bytes(range(33))
WORDS = {b"true": 1, b"yes": 1, b"false": 0, b"no": 0}
WORDS |= dict.fromkeys([b"", b"nan", b"na", b"n/a", b"#n/a", b"null", b"none", b"\\n"])


def fold(word):
    high, low = divmod(word * 0x9E3779B97F4A7C15, 2**64)
    return high ^ low


def pair(first, second):
    return fold(fold(first) ^ second)


def hash(seed, data):
    state = (seed + len(data) * 0xD6E8FEB86659FD93) % 2**64
    for at in range(0, max(len(data), 1), 8):
        state = fold(state ^ int.from_bytes(data[at : at + 8], "little"))
    return state


def seed(column):
    return hash(0x243F6A8885A308D3, column.encode())


def spelling(cell):
    text = b"" if cell is None or cell != cell else str(cell).encode().strip(SPACE)
    if text.lower() in (b"true", b"false"):
        return text.lower()
    return text[:-2] if re.fullmatch(rb"-?(0|[1-9][0-9]*)\.0", text) else text


def number(cell):
    text = spelling(cell).lower()
    return WORDS[text] if text in WORDS else float(text)


def items(cell, path=""):
    if isinstance(cell, dict):
        return [
            item
            for name, member in cell.items()
            for item in items(member, f"{path}.{name}" if path else name)
        ]
    if path and type(cell) in (int, float):
        return [(path, cell)]
    if path:
        return [] if cell is None else [(f"{path}:{spelling(cell).decode()}", 1)]
    if isinstance(cell, list):
        return [(member, 1) for member in cell]
    text = spelling(cell).decode()
    if text.startswith("[") and text.endswith("]"):
        return [
            ("".join(found), 1) for found in re.findall(r"""\s*(?:"(.*?)"|'(.*?)'|([^|,;]+))""", text[1:-1])
        ]
    return [(piece, 1) for piece in re.split("[|,;]", text)]


def features(column, kind, cell):
    own, text = seed(column), spelling(cell)
    if kind == "category" or (kind == "number" and number(cell) is None):
        return [(hash(own, text if kind == "category" else b""), 1)]
    if kind == "number":
        return [(pair(own, int.from_bytes(struct.pack("<f", number(cell) + 0.0), "little") >> 21), 1)]
    if kind == "value":
        return [(own, number(cell))] if number(cell) else []
    if kind == "words":
        words = (word.strip(b"\"'(),.:;!?[]{}") for word in re.split(rb"[\x00- ]", text))
        return [(hash(own, word.lower()), 1) for word in words if word]
    if kind == "list":
        return [(hash(own, spelling(item)), x) for item, x in items(cell) if spelling(item)]
    if not text:
        return []
    hours = int(datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp() // 3600)
    return [(pair(own, hours % 24), 1), (pair(own, 24 + (hours // 24 + 3) % 7), 1)]


class PlainScorer:
    def __init__(self, path):
        before, mark, after = path.read_bytes().rpartition(b"clickodds crc32 ")
        assert after[:8] == b"%08x" % zlib.crc32(before + mark + b"00000000" + after[8:])
        table = pa.ipc.open_file(path).read_all()
        assert table.schema.metadata[b"clickodds.format"] == b"1"
        self.arrays = arrays = table.to_pylist()[0]
        self.spec = tomllib.loads(bytes(arrays["text.spec"]).decode())
        self.facts = json.loads(bytes(arrays["text.export"]))
        width = json.loads(table.field("weights.values").metadata[b"shape"])[1]
        self.weights = dict(zip(arrays["weights.keys"], arrays["weights.values"][::width], strict=True))
        self.rates = dict(
            zip(arrays["weights.keys"], arrays["weights.values"][width - 1 :: width], strict=True)
        )

    def features(self, row):
        by_column = {column: defaultdict(float) for column in self.facts["columns"]}
        for column, kind in self.facts["columns"].items():
            for key, x in features(column, kind, row.get(column)):
                by_column[column][key] += x
        for column, own in by_column.items():
            yield from () if column in self.facts["cross_only"] else own.items()
        for cross in self.facts["crosses"]:
            runs = [(sorted(by_column[column].items()), len(list(run))) for column, run in groupby(cross)]
            for choice in product(*(combinations_with_replacement(*run) for run in runs)):
                keys, values = zip(*(feature for group in choice for feature in group), strict=True)
                yield reduce(pair, keys), math.prod(values)

    def score(self, row):
        """The probability, and the uncertainty if the export has it."""
        row = self.spec.get("assume", {}) | row
        margin, uncertainty, unseen = self.arrays["weights.common"]
        margin += row[self.spec["base"]] if "base" in self.spec else 0
        for key, x in self.features(row):
            margin += self.weights.get(key, 0) * x
            uncertainty += self.rates.get(key, unseen) * x * x
        p = 1 / (1 + math.exp(-min(max(margin, -30), 30)))
        return self.calibrate(p, row) if "calibrator.pairs" in self.arrays else p, uncertainty

    def calibrate(self, p, row):
        keys, starts, numbers = (self.arrays[f"calibrator.{name}"] for name in ("keys", "starts", "pairs"))
        by = bytes(self.arrays.get("calibrator.by", [])).decode()
        kind = "number" if self.facts["columns"].get(by) == "number" else "category"
        ((key, _),) = features(by, kind, row.get(by))
        curve = keys.index(key) + 1 if key in keys else 0
        xs, ys = (numbers[at::2][starts[curve] : starts[curve + 1]] for at in (0, 1))
        if len(xs) > 1:
            i = bisect_right(xs, p) - 1
            return ys[i] + (p - xs[i]) * (ys[i + 1] - ys[i]) / (xs[i + 1] - xs[i])
        gamma, kappa = xs[0], ys[0]
        return (
            gamma * p**kappa
            if gamma * p**kappa <= 0.9
            else 1 - 0.1 * (1 - p) / (1 - (0.9 / gamma) ** (1 / kappa))
        )
