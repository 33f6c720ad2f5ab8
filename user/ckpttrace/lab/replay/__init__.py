"""Make a traced checkpoint's calls again on scratch files, and trace them."""
