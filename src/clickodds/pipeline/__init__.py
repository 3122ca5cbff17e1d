"""Threads and queues that carry batches from the logs to the metrics, and resolving a spec."""
