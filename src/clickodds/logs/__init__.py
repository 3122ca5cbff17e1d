"""Files, streams and frames to batches."""
