"""A benchmark's throughput and latency, set against the checkpoints."""
