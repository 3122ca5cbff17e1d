"""Writing batches to a file or to standard output."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from clickodds.errors import InputError
from clickodds.escaping import harmless
from clickodds.files import exists, replacing
from clickodds.logs.sources import Source, read_suffixes

_FOREIGN = (".xlsx", ".xls", ".ods", ".zip", ".xz", ".orc", ".avro", ".npy", ".pkl", ".html")  # never CSV
_GROUP_ROWS = 2**16  # Parquet row groups of this size can be read back in parallel, in little memory
_SAMPLE_ROWS = 2**12


class Prepared(NamedTuple):
    """A batch that is ready to be written."""

    schema: pa.Schema
    content: Any


class Writer:
    """Writes batches in order. `prepare` does the costly part, and any thread may call it."""

    def __init__(self, sink: Any, format: str, codec: str | None) -> None:
        self._sink, self._format, self._codec = sink, format, codec
        self._schema: pa.Schema | None = None
        self._columnar: Any = None
        self._waiting: list[pa.RecordBatch] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process can only prepare."""
        return Writer, (None, self._format, self._codec)

    def prepare(self, batch: pa.RecordBatch) -> Prepared:
        from clickodds.logs import formatting

        if self._format in ("parquet", "arrow"):
            batch = formatting.readable(batch)
            return Prepared(batch.schema, batch)
        return Prepared(batch.schema, self._compressed(formatting.lines(batch, self._format)))

    def write(self, batch: pa.RecordBatch | Prepared) -> None:
        schema, content = batch if isinstance(batch, Prepared) else self.prepare(batch)
        if self._schema is None:
            self._begin(schema, content)
        elif schema.names != self._schema.names and self._format != "jsonl":
            raise InputError(f"The columns to write changed from {self._schema.names} to {schema.names}.")
        if self._columnar is None:
            self._send(content)
            self._sink.flush()
            return
        self._waiting.append(self._conformed(content))
        if self._format == "arrow" or sum(map(len, self._waiting)) >= _GROUP_ROWS:
            self._write_waiting()

    def finish(self) -> None:
        if self._schema is None:
            self._begin(pa.schema([]))
        if self._columnar is not None:
            self._write_waiting()
            self._columnar.close()
        self._sink.flush()

    def abandon(self) -> None:
        """Let go of the sink after an error, or Arrow would write to it when it is collected."""
        if self._columnar is not None:
            with suppress(OSError, ValueError):
                self._columnar.close()

    def _begin(self, schema: pa.Schema, first: Any = None) -> None:
        self._schema = schema
        if self._format == "parquet":
            import pyarrow.parquet as pq

            self._columnar = pq.ParquetWriter(self._sink, schema, use_dictionary=_repetitive(first))
        elif self._format == "arrow":
            self._columnar = pa.ipc.new_file(self._sink, schema)
        elif self._format != "jsonl" and schema.names:
            names = pa.RecordBatch.from_arrays([pa.array([name]) for name in schema.names], schema.names)
            self._send(self.prepare(names).content)

    def _send(self, text: Any) -> None:
        self._sink.write(
            harmless(bytes(text).decode(errors="replace")).encode() if self._sink.isatty() else text
        )

    def _compressed(self, text: Any) -> Any:
        # Compressed pieces may simply follow each other, so each thread can make its own.
        return pa.Codec(self._codec, 3).compress(text) if self._codec else text

    def _conformed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        assert self._schema is not None
        columns = []
        for field, column in zip(self._schema, batch.columns, strict=True):
            if (cast := _cast_exactly(column, field.type)) is None:
                raise InputError(
                    f"Column {field.name!r} began as {field.type} and goes on as {column.type}, but a "
                    f"{self._format.title()} column has one type. Write CSV or JSON Lines instead."
                )
            columns.append(cast)
        return pa.RecordBatch.from_arrays(columns, schema=self._schema)

    def _write_waiting(self) -> None:
        if self._waiting:
            self._columnar.write_table(pa.Table.from_batches(self._waiting))
            self._waiting.clear()


def _repetitive(first: pa.RecordBatch | None) -> list[str] | bool:
    """The columns that suit a dictionary. Trying one on ids and times is most of the cost of writing them."""
    import pyarrow.compute as pc

    if first is None or len(first) < _SAMPLE_ROWS or any(map(pa.types.is_nested, first.schema.types)):
        return True
    return [
        name
        for name, column in zip(first.schema.names, first.slice(0, _SAMPLE_ROWS).columns, strict=True)
        if pa.types.is_decimal(column.type)  # Arrow cannot count the narrow ones
        or len(pc.unique(column)) < 0.75 * _SAMPLE_ROWS
    ]


def _cast_exactly(column: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The column as another type, unless that would change a cell, as from "007" to 7."""
    if column.type == to or column.null_count == len(column):
        return column if column.type == to else pa.nulls(len(column), to)
    with suppress(pa.ArrowException):
        cast = column.cast(to)
        if to == pa.string() or cast.cast(column.type).equals(column):
            return cast
    return None


def refuse_replacing(out: str | os.PathLike[str], sources: Iterable[Source]) -> None:
    """An output that took the place of one of its inputs would lose that log."""
    if Path(out).is_file() and any(
        Path(log.name).is_file() and Path(log.name).samefile(out) for log in sources
    ):
        raise InputError(f"The output would replace {out}, which it is made from. Give it another name.")


@contextmanager
def open_writer(path: Path | None) -> Iterator[Writer]:
    """Write in the format that the suffix names, or else CSV. A file appears only once it is whole."""
    format, codec = read_suffixes(path.name) if path else (None, None)
    format = format or "csv"
    if path and path.suffix == ".odds":
        raise InputError(f"{path} is the name of a model, which rows must not replace.")
    foreign = format in ("vw", "libsvm", "libffm") or (path and path.suffix.lower() in _FOREIGN)
    if foreign or (codec and format in ("parquet", "arrow")) or codec == "bz2":
        raise InputError(
            f"{path} cannot be written. Name it .parquet or .arrow; or .csv, .tsv or .jsonl, "
            "to which .gz or .zst may be added."
        )
    with ExitStack() as stack:
        writer = Writer(_open_sink(path, stack), format, codec)
        try:
            yield writer
            writer.finish()
        except BaseException:
            writer.abandon()
            raise


def _open_sink(path: Path | None, stack: ExitStack) -> Any:
    if path is None or str(path) in ("-", "/dev/stdout", "/dev/fd/1"):
        sys.stdout.flush()
        return sys.stdout.buffer
    try:
        if exists(path) and not path.is_file():  # a pipe or a device cannot be replaced
            return stack.enter_context(path.open("wb"))
        draft = stack.enter_context(replacing(path.resolve(), durable=False))
        return stack.enter_context(draft.open("wb"))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
