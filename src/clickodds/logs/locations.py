"""Where files are: paths, folders, globs and object-store URIs."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from stat import S_ISDIR, S_ISFIFO, S_ISSOCK
from typing import Any, BinaryIO

from isal import isal_zlib

from clickodds.errors import InputError
from clickodds.files import exists

_URI = re.compile(r"[a-zA-Z][\w+]+://")
_WILDCARD = re.compile(r"[*?\[]")
_NOT_DATA = re.compile(r"^[._]|^~\$|(~|\.(tmp|temp|part|partial|crc|swp|crdownload|inprogress)|_COPYING_)$")

_SAMPLES, _SAMPLE_BYTES = 16, 2**16


@dataclass(frozen=True)
class Location:
    """A file that can be read at any position."""

    name: str  # as the user knows it
    path: str
    size: int
    store: Any = None  # a PyArrow file system, unless the file is local

    def open(self) -> BinaryIO:
        handle: BinaryIO = self.store.open_input_file(self.path) if self.store else open(self.path, "rb")  # noqa: PTH123, SIM115
        return handle

    def read(self, start: int, end: int) -> bytes:
        with self.open() as handle:
            handle.seek(start)
            if len(text := handle.read(end - start)) < end - start:
                raise InputError("the file shrank while it was being read.")
        return text

    def fingerprint(self) -> str:
        """A digest of the size and of evenly spaced samples, which cover all of a small file.

        All but the first sample enter as their checksums: hashing a file costs a tenth of learning it.
        """
        count = min(-(-self.size // _SAMPLE_BYTES), _SAMPLES)
        with self.open() as handle:
            digest = hashlib.sha256(b"%d " % self.size + handle.read(min(self.size, _SAMPLE_BYTES)))
            for sample in range(1, count):
                handle.seek((self.size - _SAMPLE_BYTES) * sample // (count - 1))
                digest.update(b"%08x" % isal_zlib.crc32(handle.read(_SAMPLE_BYTES)))
        return digest.hexdigest()[:32]


def names_a_pipe(name: str) -> bool:
    return name == "-" or (path := Path(name)).is_fifo() or path.is_char_device()


def locate(name: str) -> list[Location]:
    """The files that a name stands for, with day2 before day10."""
    found = sorted(_remote(name) if _URI.match(name) else _local(name), key=_natural)
    if not found:
        raise InputError("no log file is there.")
    return found


def _natural(location: Location) -> list[Any]:
    parts = re.split(r"([0-9]+)", location.name)
    return [[int(part) if at % 2 else part for at, part in enumerate(parts)], location.name]


def _is_data(relative: str) -> bool:
    return not any(map(_NOT_DATA.search, relative.split("/")))


def _fixed_folder(pattern: str) -> str:
    """The folders before a pattern's first wildcard, with their last slash."""
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    return fixed[: fixed.rfind("/") + 1]


def _local(name: str) -> Iterator[Location]:
    name = os.path.expanduser(name)  # noqa: PTH111 (Path would make "." of an empty name)
    if not name:
        return
    if exists(name):
        matches = [name]
    else:
        start = len(_fixed_folder(name))
        matches = [match for match in glob.glob(name, recursive=True) if _is_data(match[start:])]  # noqa: PTH207
    for file, size in {found for match in matches for found in _files_under(Path(match), Path(match).stat())}:
        if re.search("[\udc80-\udcff]", path := str(file.absolute())):  # a run could not record it
            raise InputError(f"the path {os.fsencode(path)!r} is not UTF-8. Rename the file.")
        yield Location(str(file), path, size)


def _files_under(path: Path, status: os.stat_result) -> Iterator[tuple[Path, int]]:
    """With their sizes."""
    if not S_ISDIR(status.st_mode):
        yield path, status.st_size
        return
    for entry in path.iterdir():
        if _is_data(entry.name):
            mode = (status := entry.stat()).st_mode
            loops = S_ISDIR(mode) and path.resolve().is_relative_to(entry.resolve())
            if not (loops or S_ISFIFO(mode) or S_ISSOCK(mode)):
                yield from _files_under(entry, status)


def _remote(uri: str) -> Iterator[Location]:
    from pyarrow import fs

    address, mark, query = uri.rpartition("?")
    if not mark or "=" not in query:  # a wildcard, not the store's options
        address, mark, query = uri, "", ""
    root = _fixed_folder(address) if _WILDCARD.search(address) else address
    full = root + mark + query
    try:
        store, path = fs.FileSystem.from_uri(full)
    except ValueError as error:
        raise InputError(str(error).replace(full, without_secrets(full))) from None
    path = path.rstrip("/")
    pattern = address[len(root) :].split("/") if root != address else []
    shown = without_secrets(root).rstrip("/")
    if not pattern and (info := store.get_file_info(path)).is_file:
        yield Location(shown, path, info.size, store)
        return
    for info in store.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True)):
        relative = info.path[len(path) + 1 :]
        if info.is_file and _is_data(relative) and _matches(relative.split("/"), pattern):
            yield Location(f"{shown}/{relative}", info.path, info.size, store)


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether a path, or a folder above it, fits a glob."""
    if not any(pattern):
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def without_secrets(name: str) -> str:
    """A URI with no keys or options, since names go into messages and run folders."""
    return re.sub(r"(?<=://)[^/]*:.*@|\?[^?]*=.*", "", name) if _URI.match(name) else name
