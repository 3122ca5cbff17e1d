"""The model file and exports."""

from clickodds.store.container import MODEL_FILE, Contents, checksum_of, nest, part_of, read_file, write_file
from clickodds.store.export import Export, room_within
from clickodds.store.soundness import blaming, sound

__all__ = [
    "MODEL_FILE",
    "Contents",
    "Export",
    "blaming",
    "checksum_of",
    "nest",
    "part_of",
    "read_file",
    "room_within",
    "sound",
    "write_file",
]
