"""The model file."""

from clickodds.store.container import MODEL_FILE, Contents, nest, part_of, read_file, write_file

__all__ = ["MODEL_FILE", "Contents", "nest", "part_of", "read_file", "write_file"]
