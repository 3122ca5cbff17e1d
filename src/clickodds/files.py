"""Files: writing one so that a crash leaves the old one whole, and telling the absent from the unreadable."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden name beside `path`, which takes its place once the block has written it.

    A `durable` file is also on the disk, not just in the system's cache, when the block ends.
    """
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}.tmp"
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    except OSError as error:
        if error.filename == str(draft):  # a name that the user has never seen
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            draft.unlink()


def exists(path: str | os.PathLike[str]) -> bool:
    """`Path.exists` would also say no if it were not allowed to look, or if the disk failed."""
    try:
        Path(path).stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def is_file(path: str | os.PathLike[str]) -> bool:
    return exists(path) and Path(path).is_file()


def entries(folder: Path) -> list[Path]:
    """In order, and none if there is no such folder. `Path.glob` would pass over one that it cannot read."""
    return sorted(folder.iterdir()) if exists(folder) and folder.is_dir() else []


def is_among(path: str | os.PathLike[str], others: Iterable[str | os.PathLike[str]]) -> bool:
    """Whether a file exists and is one of the others, under whatever name."""
    return Path(path).is_file() and any(
        Path(other).is_file() and Path(other).samefile(path) for other in others
    )


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
