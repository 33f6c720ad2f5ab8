"""Turn a traced checkpoint into calls that can be made again on scratch files."""
