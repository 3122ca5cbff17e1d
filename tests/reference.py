"""Algorithm 1, the hash, the spelling and the text formats in plain Python. Nothing here imports the package."""

import itertools
import math
import re
import struct
from collections import Counter, defaultdict

INTERCEPT = 1
_MASK = 2**64 - 1


class Ftrl:
    """Algorithm 1 of McMahan et al. (2013). A row maps any names to values."""

    def __init__(self, alpha, beta, l1, l2):
        self.alpha, self.beta, self.l1, self.l2 = alpha, beta, l1, l2
        self.z, self.n = defaultdict(float), defaultdict(float)

    def weight(self, i):
        if abs(self.z[i]) <= self.l1:
            return 0.0
        shrunk = self.z[i] - math.copysign(self.l1, self.z[i])
        return -shrunk / ((self.beta + math.sqrt(self.n[i])) / self.alpha + self.l2)

    def predict(self, row, base=0.0):
        margin = base + self.weight(None) + sum(self.weight(i) * x for i, x in row.items())
        return (1 + math.tanh(margin / 2)) / 2

    def learn(self, row, y, weight=1.0, base=0.0):
        p = self.predict(row, base)
        for i, x in {None: 1.0, **row}.items():
            g = weight * (p - y) * x
            sigma = (math.sqrt(self.n[i] + g * g) - math.sqrt(self.n[i])) / self.alpha
            self.z[i] += g - sigma * self.weight(i)
            self.n[i] += g * g
        return p


def fold(word):
    product = word * 0x9E3779B97F4A7C15
    return product >> 64 ^ product & _MASK


def pair(first, second):
    return fold(fold(first) ^ second)


def hash_bytes(state, data):
    state = state + len(data) * 0xD6E8FEB86659FD93 & _MASK
    for start in range(0, len(data) or 1, 8):
        state = fold(state ^ int.from_bytes(data[start : start + 8], "little"))
    return state


def seed(column):
    return hash_bytes(0x243F6A8885A308D3, column.encode())


def key(column, text):
    data = text.encode().strip(bytes(range(33)))
    if data.lower() in (b"true", b"false"):
        data = data.lower()
    if re.fullmatch(rb"-?(0|[1-9][0-9]*)\.0", data):
        data = data[:-2]
    return hash_bytes(seed(column), data)


def bucket_key(column, number):
    (bits,) = struct.unpack("<I", struct.pack("<f", number))
    return pair(seed(column), 0 if bits == 1 << 31 else bits >> 21)  # -0 is 0


def crossed(row, members):
    """`row` maps a column to its features. A column that is named again gives each unordered choice once."""
    choices = [
        itertools.combinations_with_replacement(sorted(row[column].items()), times)
        for column, times in sorted(Counter(members).items())
    ]
    for choice in itertools.product(*choices):
        (crossed_key, value), *others = itertools.chain(*choice)
        for other_key, other_value in others:
            crossed_key, value = pair(crossed_key, other_key), value * other_value
        yield crossed_key, value


def read_vw(line):
    """Label, importance, base, tag, and the value of each key."""
    head, *blocks = line.split("|")
    words, tag, features = head.split(), "", Counter()
    if words and (words[-1].startswith("'") or not head[-1].isspace()):
        tag = words.pop().removeprefix("'")
    label, importance, base = [*map(float, words), *(None, 1.0, 0.0)[len(words) :]]
    for block in blocks:
        start, *words = re.split(r"[ \t]+", block)
        namespace, _, scale = start.partition(":")
        places = itertools.count()
        for word in filter(None, words):
            name, _, value = word.partition(":")
            if not re.fullmatch(r"([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?", value):
                name, value = word, ""
            features[key(namespace or "_", name or str(next(places)))] += float(value or 1) * float(
                scale or 1
            )
    return label, importance, base, tag, features


def read_indexed(line):
    """A LIBSVM or libffm line's label, and the value of each key."""
    label, *words = line.partition("#")[0].split()
    features = Counter()
    for word in words:
        *field, index, value = word.split(":")
        if index != "qid":
            features[key(field[0] if field else "_", index)] += float(value)
    return float(label), features
