"""One text cell to several features: the words of a phrase, or the items of a list."""

import numpy as np

from clickodds.compiled import Keys, helper
from clickodds.compiled.memory import Address, Word, peek
from clickodds.features.hashing import hash_text
from clickodds.features.spelling import SPACE, token_key, trim


def _byte_set(characters: bytes) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    return np.isin(np.arange(256), list(characters)).reshape(256)


_PUNCTUATION = _byte_set(b"\"'(),.:;!?[]{}")
_SEPARATORS = _byte_set(b"|,;")
_QUOTES = _byte_set(b"\"'")
_OPEN, _CLOSE = b"[]"


@helper
def split_words(seed: Word, at: Address, end: Address, limit: Address, keys: Keys, count: int) -> int:
    """Append a key for each word, in lower case and without the punctuation around it."""
    while at < end:
        first = at
        while at < end and peek(np.uint8, at) > SPACE:
            at += 1
        last = at
        while first < last and _PUNCTUATION[peek(np.uint8, first)]:
            first += 1
        while first < last and _PUNCTUATION[peek(np.uint8, last - 1)]:
            last -= 1
        if first < last:
            keys[count] = hash_text(seed, first, last - first, limit, True)
            count += 1
        at += 1
    return count


@helper
def split_items(seed: Word, at: Address, end: Address, limit: Address, keys: Keys, count: int) -> int:
    """Append a key for each item of `a|b`, `a,b`, `a;b` or `["a", "b"]`."""
    at, end = trim(at, end)
    bracketed = end - at >= 2 and peek(np.uint8, at) == _OPEN and peek(np.uint8, end - 1) == _CLOSE
    at, end = at + bracketed, end - bracketed
    while at < end:
        first, _ = trim(at, end)
        at, last = first, 0
        if bracketed and at < end and _QUOTES[peek(np.uint8, at)]:
            quote = peek(np.uint8, at)
            first = at = at + 1
            while at < end and peek(np.uint8, at) != quote:
                at += 1
            last = at
        while at < end and not _SEPARATORS[peek(np.uint8, at)]:
            at += 1
        first, last = trim(first, last or at)
        if first < last:
            keys[count] = token_key(seed, first, last, limit)
            count += 1
        at += 1
    return count
