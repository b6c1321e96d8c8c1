"""Batch experiments: the run folder, its shards, the workers and the summaries."""
