"""Read checkpoints and errors from the server log, and summarise them."""
