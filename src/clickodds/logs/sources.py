"""A log is read in two steps: it is cut into chunks in order, and the chunks are decoded in any order."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath

import pyarrow as pa
from isal import isal_zlib

from clickodds.errors import InputError, suggest
from clickodds.logs.batches import Batch

FORMATS = ("csv", "tsv", "parquet", "arrow", "jsonl", "vw", "libsvm", "libffm")

_SUFFIXES = {f".{name}": name for name in FORMATS} | {
    ".pq": "parquet",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".arrows": "arrow",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".svm": "libsvm",
    ".ffm": "libffm",
}
_CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}
_BRIEF_BYTES, _CELL_BYTES, _PACKING = 2**21, 4, 8

type Wanted = Callable[[str], bool] | None  # which columns to decode; None is all


def read_suffixes(name: str) -> tuple[str | None, str | None]:
    """The format and the compression that a file's name suggests.

    >>> read_suffixes("logs/day.1.TSV.gz")
    ('tsv', 'gzip')
    """
    path = PurePath(name.lower())
    codec = _CODECS.get(path.suffix)
    return _SUFFIXES.get(PurePath(path.stem).suffix if codec else path.suffix), codec


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about their files. Anything left out comes from each file's name and start."""

    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] = ()  # names for a file with no header
    label: str | None = None  # marks the header under a title; a file with no header may lack this column

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise InputError(f"There is no format {self.format!r}.{suggest(self.format, FORMATS)}")
        if self.delimiter in ("\\t", "tab"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"The delimiter must be one ASCII character other than a quote, not {mark!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no text encoding {self.encoding!r}.") from None


@dataclass(frozen=True)
class Chunk:
    """A piece of a source, not yet decoded. A file's chunks can be pickled, to be decoded elsewhere."""

    source: str
    progress: float | None  # the share of the source that is consumed after this chunk
    work: Callable[[Wanted], Batch]

    def decode(self, wanted: Wanted = None) -> Batch:
        """Do the heavy part of reading. Any thread may call this."""
        with Naming(self.source):
            return self.work(wanted)


class Sequel(partial[Batch]):
    """A chunk's work that is cheap only in the process that decoded the chunk before it."""


type Cut = tuple[float | None, Callable[[Wanted], Batch]]  # a chunk's progress and work


@dataclass(frozen=True)
class Source:
    """One file, stream or table."""

    name: str
    size: int | None  # in bytes
    cut: Callable[[], Iterator[Cut]]
    digest: Callable[[], str] | None = None
    cells: int | None = None  # of a table in memory

    def chunks(self) -> Iterator[Chunk]:
        """Cut the source from its start. A stream can be cut only once."""
        with Naming(self.name):
            for progress, work in self.cut():
                yield Chunk(self.name, progress, work)

    @property
    def rough_size(self) -> int | None:
        """A table's is that of a file with as many cells."""
        return self.size if self.cells is None else _CELL_BYTES * self.cells

    @cached_property
    def fingerprint(self) -> str | None:
        """Recognises the same content under any name, from samples of it. A stream has none."""
        with Naming(self.name):
            return self.digest() if self.digest else None


def is_brief(sources: Iterable[Source]) -> bool:
    """Whether all of these together are about one batch, which threads would only delay."""
    size = 0
    for source in sources:
        if source.cells is not None:
            size += _CELL_BYTES * source.cells
        elif source.size is not None:
            format, codec = read_suffixes(source.name)
            size += source.size * (_PACKING if codec or format == "parquet" else 1)
        if size > _BRIEF_BYTES or (source.size is None and source.cells is None):
            return False
    return True


class Naming:
    """Turns whatever goes wrong in reading into an `InputError` that starts with the source's name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            raise InputError(f"{self._name}: {error}") from None
        if isinstance(error, OSError | EOFError | UnicodeError | pa.ArrowException | isal_zlib.error):
            raise InputError(f"{self._name} cannot be read: {error}") from error
