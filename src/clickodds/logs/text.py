"""Reading a text file or stream: which format it is, and where its rows start."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, cast, get_args

from clickodds.errors import InputError
from clickodds.logs.batches import Dialect
from clickodds.logs.blocks import MAX_LINE_BYTES, SparseText, TextFormat, cut_file, cut_stream
from clickodds.logs.bundles import TextWork
from clickodds.logs.jsonlines import JsonLines
from clickodds.logs.layout import SAMPLE_LINES, find_layout
from clickodds.logs.loading import Block
from clickodds.logs.locations import Location
from clickodds.logs.sources import ReadOptions
from clickodds.logs.streams import pieces_of

_HEAD_BYTES = 2**16

_LABEL = rb"[-+]?[\d.]+"
_LOOKS = {
    "jsonl": re.compile(rb'\s*\{\s*["}]'),
    "libffm": re.compile(_LABEL + rb"([ \t]+\w+:\w+:[-+\d.eE]+)+\s*$"),
    "libsvm": re.compile(_LABEL + rb"([ \t]+(\d+|qid):[-+\d.eE]+)+\s*(#.*)?$"),
    # A label and a space, or no label, before the first bar; a row of bar-separated values has neither.
    "vw": re.compile(rb"\s*(" + _LABEL + rb"( +[^\s|,;]+){0,3} +[^\s|,;]*|'[^\s|]* ?)?\|[^ \t]*[ \t]+\S"),
}


def cut_text(
    handle: Any, plain: Location | None, format: str | None, options: ReadOptions
) -> Iterator[tuple[Block, TextWork]]:
    """Blocks of the text in `handle`, each with the work that decodes it.

    A `plain` file holds that very text, so its blocks are ranges and are not read here.
    """
    encoding = options.encoding
    if encoding and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        encoding = None
    if encoding:
        plain = None
    pieces = iter(lambda: handle.read(_HEAD_BYTES), b"") if plain else pieces_of(handle, encoding)
    head = _read_head(pieces)
    returns = head.count(b"\r", 0, _HEAD_BYTES) if b"\r" in head else 0
    if returns and returns > 3 * head.count(b"\n", 0, _HEAD_BYTES):  # as Excel for Mac saves
        if plain:
            plain, pieces = None, pieces_of(handle, None)
        head, pieces = head.replace(b"\r", b"\n"), (piece.replace(b"\r", b"\n") for piece in pieces)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    *lines, rest = head[start:].split(b"\n", SAMPLE_LINES)
    if len(lines) < 2 or (plain and len(head) == plain.size and len(lines) < SAMPLE_LINES):
        lines.append(rest)
    form, skipped = _choose(lines, format, options)
    start += sum(len(line) + 1 for line in lines[:skipped])
    blocks: Iterable[Block] = (
        cut_file(plain, handle, start, form) if plain else cut_stream(chain([head[start:]], pieces), form)
    )
    for block in blocks:
        yield block, TextWork(form, block, skipped)
        skipped = 0


def _read_head(pieces: Iterator[bytes]) -> bytes:
    """Enough of the start to judge by, which from a slow pipe is two lines."""
    head, ends = bytearray(), 0
    for piece in pieces:
        head += piece
        ends += piece.count(b"\n") or piece.count(b"\r")
        enough = 2 if len(piece) < _HEAD_BYTES or len(head) > 2**21 else SAMPLE_LINES
        if ends >= enough or len(head) > MAX_LINE_BYTES:
            break
    return bytes(head)


def _choose(lines: list[bytes], format: str | None, options: ReadOptions) -> tuple[TextFormat, int]:
    """The format's reader, and the count of lines before the first row."""
    start = lines[0][:1024]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("it is not UTF-8 text. Its start suggests --encoding utf-16.")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ")):
        raise InputError("it is an archive or a workbook. Unpack it, or save it as CSV.")
    if b"\0" in start:
        raise InputError(
            "it is neither UTF-8 text nor a known binary format. For other text, give --encoding."
        )
    if len(lines[0]) >= MAX_LINE_BYTES:
        raise InputError(f"its first line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
    if format is None and not options.delimiter:
        format = _recognise(lines)
    if format == "jsonl":
        if re.match(rb"\s*(\[\s*(\{|$)|\{\s*$)", start):
            raise InputError("it is one JSON document. JSON Lines has one whole object on each line.")
        return JsonLines(lines), 0
    if format in get_args(Dialect.__value__):
        return SparseText(cast(Dialect, format), lines), 0
    return find_layout(lines, format, options)


def _recognise(lines: list[bytes]) -> str | None:
    """The format that most of the lines look like."""
    lines = [line for line in lines if line.strip() and not line.startswith(b"#")][:10]
    for format, look in _LOOKS.items():
        if lines and 2 * sum(bool(look.match(line)) for line in lines) > len(lines):
            return format
    return None
