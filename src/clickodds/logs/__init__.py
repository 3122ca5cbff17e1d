"""Files, streams and frames to batches, and batches back to files."""

from clickodds.logs.batches import Batch, Dialect, Reject, TableBatch, TextBatch
from clickodds.logs.finding import find_sources
from clickodds.logs.sources import FORMATS, Chunk, ReadOptions, Source
from clickodds.logs.split_rows import PADDING
from clickodds.logs.writers import Writer, open_writer

__all__ = [
    "FORMATS",
    "PADDING",
    "Batch",
    "Chunk",
    "Dialect",
    "ReadOptions",
    "Reject",
    "Source",
    "TableBatch",
    "TextBatch",
    "Writer",
    "find_sources",
    "open_writer",
]
