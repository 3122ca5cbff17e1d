"""Named arrays and text in one Arrow IPC file, with a checksum over every byte. See docs/format.md."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from clickodds.compiled import Array
from clickodds.errors import ModelFileError
from clickodds.files import is_file, replacing
from clickodds.logs.sources import read_suffixes

MODEL_FILE = "model.odds"  # in a run's folder
FORMAT_VERSION = 1

_VERSION_KEY = "clickodds.format"
_MARK = b"clickodds crc32 "  # the footer holds this and then the checksum, which is summed as eight zeros
_BLANK = b"00000000"
_PIECE = 1 << 23
_TAIL = 1 << 20  # the footer, which lists the arrays, is inside this many bytes


class Contents(NamedTuple):
    texts: dict[str, str]
    arrays: dict[str, Array]  # when read, these are read-only views of the mapped file
    checksum: str = ""  # set by reading


def nest(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part_of(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }


def write_file(path: str | os.PathLike[str], contents: Contents) -> None:
    """Either the whole new file takes the place of the old one, or the old one stays."""
    if is_file(path := Path(path).expanduser()) and read_suffixes(path.name)[0]:
        raise ModelFileError(f"The model would replace {path}. Give it a name that ends in .odds.")
    if is_file(path) and not path.stat().st_mode & 0o222:  # a rename would take no notice
        raise ModelFileError(f"{path} is read-only, as a published version is. Give another name.")
    try:
        with replacing(path) as draft, draft.open("w+b") as file:
            _write(sink := _Summing(file), contents)
            start = file.seek(max(0, file.tell() - _TAIL))
            file.seek(start + file.read().rindex(_MARK) + len(_MARK))
            file.write(b"%08x" % sink.checksum)
    except OSError as error:
        raise ModelFileError(f"Cannot write {path}: {error.strerror or error}.") from None


def file_size(contents: Contents) -> int:
    _write(sink := pa.MockOutputStream(), contents)
    return int(sink.size())


def _write(sink: object, contents: Contents) -> None:
    arrays = contents.arrays | nest(
        "text", {name: np.frombuffer(text.encode(), np.uint8) for name, text in contents.texts.items()}
    )
    columns = [_as_list(array) for array in arrays.values()]
    fields = [
        pa.field(name, column.type, metadata={"shape": msgspec.json.encode(array.shape)})
        for (name, array), column in zip(arrays.items(), columns, strict=True)
    ]
    schema = pa.schema(fields, metadata={_VERSION_KEY: str(FORMAT_VERSION)})
    with pa.ipc.new_file(sink, schema, metadata={"checksum": _MARK + _BLANK}) as writer:
        writer.write_batch(pa.record_batch(columns, schema=schema))


def read_file(path: str | os.PathLike[str]) -> Contents:
    """`path` is a model file or a run's folder."""
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    if not is_file(path):
        raise ModelFileError(f"There is no model at {path}.")
    try:
        with pa.memory_map(str(path)) as file:
            data = file.read_buffer()
        checksum = _verify(path, memoryview(data))
        reader = pa.ipc.open_file(data)
        version = int((reader.schema.metadata or {})[_VERSION_KEY.encode()])
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade clickodds."
            )
        batch = reader.get_batch(0)
        batch.validate(full=True)
        arrays = {
            field.name: _as_array(field, column)
            for field, column in zip(batch.schema, batch.columns, strict=True)
        }
        texts = {name: array.tobytes().decode() for name, array in part_of("text", arrays).items()}
    except ModelFileError:
        raise
    except (OSError, ValueError, TypeError, LookupError, AttributeError, pa.ArrowException) as error:
        raise ModelFileError(f"{path} cannot be read as a model: {error}") from None
    return Contents(
        texts, {name: array for name, array in arrays.items() if not name.startswith("text.")}, checksum
    )


def checksum_of(path: Path) -> str:
    """What a file that has been verified gives as its checksum."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL))
        return file.read().rpartition(_MARK)[2][: len(_BLANK)].decode()


def _verify(path: Path, data: memoryview) -> str:
    start = max(0, len(data) - _TAIL)
    if (found := data[start:].tobytes().rfind(_MARK)) < 0:
        raise ModelFileError(f"{path} is not a clickodds model, or has been cut short.")
    at = start + found + len(_MARK)
    checksum = b"%08x" % crc32(data[at + len(_BLANK) :], crc32(_BLANK, crc32(data[:at])))
    if data[at : at + len(_BLANK)].tobytes() != checksum:
        raise ModelFileError(f"{path} is damaged: its checksum does not match its contents.")
    return checksum.decode()


class _Summing:
    """A file that adds up what is written to it."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.checksum = file, 0

    def write(self, data: bytes) -> int:
        self.checksum = crc32(data, self.checksum)
        view = memoryview(data).cast("B")
        for start in range(0, len(view), _PIECE):
            self._file.write(view[start : start + _PIECE])
            if start + _PIECE <= len(view) and sys.platform == "linux":  # the disk starts on it meanwhile
                os.posix_fadvise(
                    self._file.fileno(), self._file.tell() - _PIECE, _PIECE, os.POSIX_FADV_DONTNEED
                )
        return len(view)


def _as_list(array: Array) -> pa.Array:
    flat = np.ascontiguousarray(array).reshape(-1)
    items = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(flat)])
    offsets = pa.py_buffer(np.array([0, len(flat)], np.int64))
    return pa.Array.from_buffers(pa.large_list(items.type), 1, [None, offsets], children=[items])


def _as_array(field: pa.Field, column: pa.Array) -> Array:
    flat: Array = column.values.to_numpy()
    return flat.reshape(msgspec.json.decode(field.metadata[b"shape"], type=list[int]))
