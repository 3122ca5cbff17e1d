"""Damaged logs through each parser and the encoder, under `tests.guarded`.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=FOLDER python -m tests.features.fuzzing FOLDER CASES SEED

After a failure, the newest log in the folder is the one at fault.
"""

import random
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from tests.guarded import guard_allocations

LINES = {
    "vw": [b"1 2.5 -0.5 'tag|a:0.5 x y:2 :3 t:12:30 |b true 3.0", b"-1 |a x |c x x | k", b"|a |b |c"],
    "libsvm": [b"+1 qid:7 0:1 4000000000:-2.5e3 7:1 # note", b"0 1:1 2:1 3:1 4:1"],
    "libffm": [b"1\t0:1:1 1:22:0.5 1:333:1", b"0 0:4:1 9:5:1"],
    "csv": [b'1,news,2.5,"Red, ""big""\nshoes","[""x"", 3]"', b"0, 3.0 ,-1e3,hats,x|y", b"0,,,,"],
    "jsonl": [
        b'{"y": 1, "a": "caf\\u00e9", "n": -2.5e3, "b": "red shoes", "c": ["x", 3]}',
        b'{"y":false,"a":12345678901234567890,"n":null,"c":{"x":2,"y":{"z":"a"}},"late":NaN}',
        b'{"y":0,"a":"news","n":7,"b":"hats"}',
    ],
}
TABLE = {"label": "y", "features": {"a": "category", "n": "number", "b": "words", "c": "list"}}
SPECS = {
    "vw": {"features": {"a": "list", "b": "category", "_": "list"}, "slices": ["b"]},
    "libsvm": {"features": {"_": "list"}},
    "libffm": {"features": {"0": "category", "1": "list"}, "slices": ["0"]},
    "csv": TABLE,
    "jsonl": TABLE,
}
PIECES = [bytes([byte]) for byte in b" \t\r\n|:,\"'#\\{}[]-+.e019ax\0\xff"]
PIECES += [b"qid:", b".0", b"true", b"nan", b"1e999", b'""', b"| ", b":1", b"1:", b'":', b"\\u", b"\xc3"]
RUNS = [1, 1, 1, 1, 2, 7, 8, 9, 31, 32, 33, 63, 64, 65, 200]  # around the widths of the loads


def damaged(draw, lines):
    text = bytearray(b"\n".join(draw.choices(lines, k=draw.randint(1, 12))))
    for _ in range(draw.randint(1, 12)):
        start = draw.choice([len(text), *(draw.randint(0, len(text)) for _ in range(4))])
        end = start + draw.choice([0, 0, 1, 3, 30])
        text[start:end] = b"".join(draw.choices(PIECES, k=draw.randint(0, 2))) * draw.choice(RUNS)
    return bytes(text)


def main(folder, cases, seed):
    guard = guard_allocations()
    from clickodds import InputError, read_spec
    from clickodds.features.encoder import Encoder
    from clickodds.logs import ReadOptions, find_sources

    def outcome(encoder, data):
        """All that a log gives, and how many of its rows were used or rejected."""
        (source,), seen, rows = find_sources(data, ReadOptions(label="y")), [], 0
        for chunk in source.chunks():
            encoded = encoder.encode(chunk.decode(None))
            used, (offsets, keys, values, _) = encoded.examples
            assert np.isfinite(values[: offsets[-1]]).all() and np.isin(used.label, (0, 1)).all()
            seen.append([encoded.rejects, *(part.tolist() for part in (offsets, keys[: offsets[-1]]))])
            rows += len(used) + len(encoded.rejects)
        return seen, rows

    def twice(encoder, make):
        """What lies in spare memory must not matter."""
        outcomes = []
        for guard.at_end in (True, False):
            guard.filler, allocations = b"".join(draw.choices(PIECES, k=3)), guard.allocations
            outcomes.append(outcome(encoder, make()))
            assert guard.allocations > allocations
        assert outcomes[0] == outcomes[1]
        return outcomes[0][1]

    draw = random.Random(seed)
    for form, lines in LINES.items():
        encoder, log, read = Encoder(read_spec(SPECS[form]), labelled=True), folder / f"log.{form}", 0
        densest = [lines[-1] + b" " + piece * 300 for piece in PIECES]
        for ending in [*densest, *(damaged(draw, lines) for _ in range(cases))]:
            text = b"\n".join([lines[-1]] * draw.choice([4, 52, 108]) + [ending])  # some end a tile of 56
            log.write_bytes(b"y,a,n,b,c\n" * (form == "csv") + text)
            try:
                rows = twice(encoder, lambda log=log: log)
            except InputError:
                continue
            read += 1
            if form != "csv" and b"\r" not in text and b"\0" not in text:  # then each line is one row
                written = (line.partition(b"#")[0] if "lib" in form else line for line in text.split(b"\n"))
                assert rows == sum(bool(line.strip()) for line in written)
        print(form, read)

    encoder = Encoder(read_spec(TABLE), labelled=True)
    for _ in range(cases):  # Arrow's own buffers have no padding to spare
        cells = damaged(draw, LINES["csv"]).split(b",")
        cells = (cells * 56)[: draw.choice([len(cells), 56, 113])]

        def table(cells=cells):
            offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32).tobytes()
            buffers = [pa.py_buffer(guard.copy(data)) for data in (offsets, b"".join(cells))]
            column = pa.Array.from_buffers(pa.binary(), len(cells), [None, *buffers])
            return pa.table({"y": [0] * len(cells)} | dict.fromkeys(TABLE["features"], column))

        assert twice(encoder, table) == len(cells)
    print("arrow", cases)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
